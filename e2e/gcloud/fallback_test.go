package gcloud_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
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

// What gcloud has, and the login's file lacks, is here a token in its own cache.
func TestGcloudServesALoginThatGoogleWantsReauthenticated(t *testing.T) {
	u := newUser(t)
	login := u.login(dev)
	u.theirs()
	u.cloud.RequireReauth(login.RefreshToken)
	u.wantOneGcloudRun(dev)

	result := u.Run(lab.Plugin, "gke", "--refresh")
	if result.Code != plugin.ExitLogin || !strings.HasSuffix(result.Stderr, "; or run: gcloud auth login "+dev+"\n") {
		t.Errorf("when gcloud needs the user too: %v", result)
	}
}

func TestGcloudServesAFederatedLoginWithoutItsSubjectToken(t *testing.T) {
	u := newUser(t)
	job := u.cloud.AddFederation(fakecloud.WorkloadAudience, "job")
	u.cloud.AllowImpersonation(ci, job.Principal)
	subjectFile := u.WriteFile("subject", job.SubjectToken)
	u.gcloud("auth", "login", "--cred-file", u.WriteFile("federation.json", string(job.JSON(subjectFile, ci))))
	u.theirs()
	u.cloud.Revoke(job.SubjectToken)
	u.wantOneGcloudRun(ci)

	u.check(os.Remove(subjectFile))
	if got := u.ours("--cache=none"); got != ci {
		t.Errorf("signed in as %s", got)
	}
}

func TestRunningGcloudForACredentialFileChangesNoLogin(t *testing.T) {
	u := newUser(t)
	u.login(dev)
	job := u.cloud.AddFederation(fakecloud.WorkloadAudience, "job")
	u.cloud.AllowImpersonation(ci, job.Principal)
	program := u.WriteFile("helper", fmt.Sprintf(`#!/bin/sh
response='{"version": 1, "success": true, "token_type": "urn:ietf:params:oauth:token-type:jwt", "id_token": %q, "expiration_time": 4102444800}'
echo "$response" >"$GOOGLE_EXTERNAL_ACCOUNT_OUTPUT_FILE"
[ "$GOOGLE_EXTERNAL_ACCOUNT_INTERACTIVE" = 1 ] || echo "$response"`, job.SubjectToken))
	u.check(os.Chmod(program, 0o700))
	// An interactive program is left to gcloud.
	file := u.with(job.JSON("", ci), "credential_source", map[string]map[string]any{
		"executable": {"command": program, "interactive_timeout_millis": 60_000, "output_file": program + ".json"},
	})
	u.Setenv("GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES=1", "CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE="+u.WriteFile("federation.json", file))
	runs := u.countGcloudRuns()
	if got := u.ours(); got != ci || runs() != 1 {
		t.Errorf("signed in as %s, with %d runs of gcloud", got, runs())
	}

	u.Unsetenv("CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE")
	if ours, theirs := u.ours(), u.theirs("--force-auth-refresh"); ours != dev || theirs != dev {
		t.Errorf("the active account is now %s for the plugin and %s for gcloud", ours, theirs)
	}
}
