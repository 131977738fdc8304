//go:build unix

package kubeconfig_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
)

// helperUser has the profile helper, and returns how often its helper has run.
func helperUser(t *testing.T) (u *clitest.User, runs func() int) {
	u = awsUser(t)
	keys := u.Cloud.AddUser(devARN)
	log := u.Write("runs", "")
	helper := u.WriteExecutable("helper", fmt.Sprintf(`#!/bin/sh
echo >> '%s'
echo '{"Version": 1, "AccessKeyId": "%s", "SecretAccessKey": "%s", "Expiration": "%s"}'
`, log, keys.AccessKeyID, keys.SecretAccessKey, time.Now().Add(time.Hour).UTC().Format(time.RFC3339)))
	u.Write(".aws/config", "[profile helper]\ncredential_process = "+helper+"\n")
	return u, func() int { return len(check.ReadFile(t, log)) }
}

// The AWS CLI would take an empty AWS_CONFIG_FILE for the name of a file.
func TestAHelperDoesNotSeeAnEntrysEmptyVariables(t *testing.T) {
	u, _ := helperUser(t)
	kubeconfig(u, "add eks prod --profile helper")
	script := check.ReadFile(t, u.Path("helper"))
	u.WriteExecutable("helper", strings.Replace(script, "\n", "\n[ -z \"${AWS_CONFIG_FILE+set}\" ] || exit 1\n", 1))
	u.WantPrincipal(runEntry(u.With("AWS_CONFIG_FILE=other")), devARN)
}

func TestAddSaysWhenCacheOpaqueWouldHelp(t *testing.T) {
	u, _ := helperUser(t)
	for line, want := range map[string]bool{
		"add eks prod --profile helper":                true,
		"add eks --all --profile helper":               true,
		"add eks prod --profile helper --cache-opaque": false,
		"add eks prod --profile helper --cache none":   false,
		"add eks prod --profile dev":                   false,
	} {
		check.NoError(t, os.RemoveAll(u.Path(config)))
		if out := kubeconfig(u, line).Stdout; (strings.Contains(out, "--cache-opaque") && strings.Contains(out, "In exchange")) != want {
			t.Errorf("%s said:\n%s", line, out)
		}
	}
	kubeconfig(u, "add eks prod --profile helper --cache-opaque")
	if out := kubeconfig(u, "add eks --all --profile helper").Stdout; strings.Contains(out, "not cached") {
		t.Errorf("an entry that has the flag gave:\n%s", out)
	}
}

func TestAddAllRunsAHelperOnceAndStoresNothingOfIt(t *testing.T) {
	u, runs := helperUser(t)
	kubeconfig(u, "add eks --all --profile helper --region all")
	if stored, _ := os.ReadDir(u.CacheDir()); runs() != 1 || len(stored) != 0 {
		t.Errorf("the helper ran %d times, and the cache holds %v", runs(), stored)
	}
}

func TestConvertOffersCacheOpaqueAndThenAddsIt(t *testing.T) {
	u, runs := helperUser(t)
	u.Unsetenv("AWS_PROFILE")
	text := userConfig("aws", getToken+", --profile, helper")
	path := u.Write(config, text)
	check.Contains(t, kubeconfig(u, "convert").Stdout, `"u" are not cached`, "--cache-opaque", "In exchange")
	if out := kubeconfig(u, "convert --cache-opaque").Stdout; strings.Contains(out, "not cached") {
		t.Errorf("got:\n%s", out)
	}
	check.Contains(t, kubeconfig(u, "convert --cache-opaque").Stdout, "Nothing to convert")
	for range 2 {
		u.WantPrincipal(runEntry(u), devARN)
	}
	if runs() != 1 {
		t.Errorf("the helper ran %d times", runs())
	}
	kubeconfig(u, "convert --revert")
	check.File(t, path, text)

	// No credentials at all are no reason for the flag.
	check.NoError(t, os.RemoveAll(u.Path(".aws")))
	u.Write(config, userConfig("aws", getToken))
	if out := kubeconfig(u, "convert").Stdout; strings.Contains(out, "not cached") {
		t.Errorf("got:\n%s", out)
	}
}
