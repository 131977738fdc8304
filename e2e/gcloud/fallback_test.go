package gcloud_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cli/exitcode"
)

// countGcloudRuns puts a wrapper that counts in front of the real gcloud.
func (u user) countGcloudRuns() (runs func() int) {
	log := u.WriteFile("runs", "")
	wrapper := u.WriteFile("wrapper", fmt.Sprintf("#!/bin/sh\necho >>'%s'\nexec '%s' \"$@\"\n", log, lab.Tool(u.t, "gcloud")))
	u.check(os.Chmod(wrapper, 0o700))
	u.Install("gcloud", wrapper)
	return func() int {
		lines, err := os.ReadFile(log)
		u.check(err)
		return len(lines)
	}
}

func (u user) wantOneGcloudRun(principal string) {
	u.t.Helper()
	runs := u.countGcloudRuns()
	for range 3 {
		if got := u.ours(); got != principal {
			u.t.Errorf("signed in as %s, want %s", got, principal)
		}
	}
	if runs() != 1 {
		u.t.Errorf("gcloud ran %d times for three commands", runs())
	}
}

func TestGcloudServesALoginThatHasNoFile(t *testing.T) {
	u := newUser(t)
	u.login(dev)
	u.check(os.RemoveAll(u.gcloudPath("legacy_credentials")))
	u.wantOneGcloudRun(dev)
}

// The fake has no reauthentication proofs. What gcloud has, and the login's file
// lacks, is here a token in gcloud's own cache.
func TestGcloudServesALoginThatGoogleWantsReauthenticated(t *testing.T) {
	u := newUser(t)
	login := u.login(dev)
	u.theirs()
	u.cloud.RequireReauth(login.RefreshToken)
	u.wantOneGcloudRun(dev)

	result := u.Run(lab.Plugin, "gke", "--refresh")
	if result.Code != exitcode.Login || !strings.HasSuffix(result.Stderr, "; or run: gcloud auth login "+dev+"\n") {
		t.Errorf("when gcloud needs the user too: %v", result)
	}
}
