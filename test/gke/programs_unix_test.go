//go:build unix

package gke_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

// install puts a program on PATH that prints output, and returns its run count.
func (u user) install(name, output string) (runs func() int) {
	log := u.Write(name+".log", "")
	u.check(os.WriteFile(filepath.Join(u.Bin, name), fmt.Appendf(nil, "#!/bin/sh\necho >>'%s'\necho '%s'\n", log, output), 0o700))
	return func() int {
		lines, err := os.ReadFile(log)
		u.check(err)
		return len(lines)
	}
}

func TestReauthenticationRunsGcloudOncePerToken(t *testing.T) {
	u := newUser(t)
	u.Cloud.RequireReauth(u.login(dev, "default").RefreshToken)
	expiry := time.Now().Add(30 * time.Minute).UTC().Format(time.RFC3339)
	runs := u.install("gcloud", fmt.Sprintf(`{"credential": {"access_token": %q, "token_expiry": %q}}`, u.Cloud.AddAccessToken(dev), expiry))
	for range 3 {
		u.wantToken(dev)
	}
	if runs() != 1 {
		t.Errorf("gcloud ran %d times", runs())
	}
	u.wantCalls(fakecloud.GoogleToken, 1)
}

func TestFederationFromAProgramIsCachedOnlyOnRequest(t *testing.T) {
	u := newUser(t)
	job := u.Cloud.AddFederation(fakecloud.WorkloadAudience, "job")
	runs := u.install("helper", fmt.Sprintf(`{"version": 1, "success": true, "token_type": "urn:ietf:params:oauth:token-type:jwt", "id_token": %q}`, job.SubjectToken))
	u.writeADC(u.with(job.JSON("", ""), object{"credential_source": object{"executable": object{"command": "helper"}}}))
	u.Setenv("GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES=1")
	for range 2 {
		u.wantToken(job.Principal)
		u.wantToken(job.Principal, "--cache-opaque")
	}
	if runs() != 3 {
		t.Errorf("the program ran %d times, want 3", runs())
	}
}
