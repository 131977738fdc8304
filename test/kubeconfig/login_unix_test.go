//go:build unix

package kubeconfig_test

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

func TestAddLogsInOnATerminal(t *testing.T) {
	for _, flags := range []string{"prod --profile dev", "--all --profile dev", "--all --sso-session acme --sso-role Developer"} {
		t.Run(flags, func(t *testing.T) {
			t.Parallel()
			u := clitest.New(t)
			browser := u.InstallBrowser()
			portal := u.AddSSOPortal(fakecloud.SSOPortal{StartURL: "https://acme.awsapps.com/start", Region: "eu-west-1"})
			expired := u.AddSSOLogin(fakecloud.SSOLogin{Session: "acme", StartURL: portal.StartURL, Region: portal.Region, Lifetime: -time.Hour})
			u.Revoke(expired.RefreshToken)
			u.Write(".aws/config", expired.Config("dev"))
			check.NoError(t, expired.WriteCache(u.Home))
			u.AddEKSCluster(fakecloud.EKSCluster{ARN: prodARN})
			args := strings.Fields("kubeconfig add eks --region eu-west-1 " + flags)

			u.WantFailure(u.Run(args...), plugin.ExitLogin, "kube-cloud-auth login")
			_, wait := u.StartOnTerminal(append(args, "--login", "never")...)
			u.WantFailure(wait(), plugin.ExitLogin)
			_, wait = u.StartOnTerminal(args...)
			browser.Visit(browser.NextTab().String())
			wantAddedAfterLogin(u, wait(), "cluster/prod")
			browser.WantTabs(1)
		})
	}
}

func TestAddRunsGcloudForAnExpiredLogin(t *testing.T) {
	u := googleUser(t)
	expired := u.AddGoogleUser(devEmail)
	u.Revoke(expired.RefreshToken)
	check.NoError(t, expired.WriteGcloud(u.Path("gcloud"), "default"))
	gcloud := u.WriteExecutable("bin/gcloud", `#!/bin/sh
echo "$*" >>"$HOME/gcloud.log"
echo '`+string(u.AddGoogleUser(devEmail).JSON())+`' >"$CLOUDSDK_CONFIG/legacy_credentials/$3/adc.json"
`)
	_, wait := u.With("PATH="+filepath.Dir(gcloud)).StartOnTerminal("kubeconfig", "add", "gke", "--all", "--project", "acme")
	wantAddedAfterLogin(u, wait(), "1 added")
	check.File(t, u.Path("gcloud.log"), "auth login "+devEmail+" --force --no-activate\n")
}

func wantAddedAfterLogin(u *clitest.User, r clitest.Result, text string) {
	u.T.Helper()
	if r.Code != 0 || !strings.Contains(r.Stdout+r.Stderr, text) {
		u.T.Fatalf("want success and %q, got %+v", text, r)
	}
	u.WantNoSecret(r.Stdout + r.Stderr)
}
