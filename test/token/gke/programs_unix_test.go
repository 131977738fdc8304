//go:build unix

package gke_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

// install puts a program on PATH that prints output, and returns its run count.
func (u user) install(name, output string) (runs func() int) {
	log := u.Write(name+".log", "")
	u.installScript(name, fmt.Sprintf("echo >>'%s'\necho '%s'", log, output))
	return func() int {
		lines, err := os.ReadFile(log)
		u.check(err)
		return len(lines)
	}
}

func TestReauthenticationRunsGcloudOncePerToken(t *testing.T) {
	u := newUser(t)
	u.RequireReauth(u.login(dev, "default").RefreshToken)
	expiry := time.Now().Add(30 * time.Minute).UTC().Format(time.RFC3339)
	runs := u.install("gcloud", fmt.Sprintf(`{"credential": {"access_token": %q, "token_expiry": %q}}`, u.AddAccessToken(dev), expiry))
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
	job := u.AddFederation(fakecloud.WorkloadAudience, "job")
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

// installScript puts a shell script on PATH.
func (u user) installScript(name, script string) string {
	path := filepath.Join(u.Bin, name)
	u.check(os.WriteFile(path, []byte("#!/bin/sh\n"+script+"\n"), 0o700))
	return path
}

func TestGcloudServesAFederatedLoginWhoseSubjectTokenIsGone(t *testing.T) {
	for name, lose := range map[string]func(u user, job fakecloud.Federation, file string){
		"expired": func(u user, job fakecloud.Federation, _ string) { u.Revoke(job.SubjectToken) },
		"deleted": func(u user, _ fakecloud.Federation, file string) { u.check(os.Remove(file)) },
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			job, file := u.federatedLogin()
			lose(u, job, file)
			expiry := time.Now().Add(30 * time.Minute).UTC().Format(time.RFC3339)
			runs := u.install("gcloud", fmt.Sprintf(`{"credential": {"access_token": %q, "token_expiry": %q}}`, u.AddAccessToken(ci), expiry))
			u.wantToken(ci)
			u.wantToken(ci)
			if runs() != 1 {
				t.Errorf("gcloud ran %d times", runs())
			}
			u.wantCalls(fakecloud.GenerateAccessToken, 0)
		})
	}
}

func TestACredentialFileOverrideNeverGoesToConfigHelper(t *testing.T) {
	u := newUser(t)
	u.login(dev, "default")
	u.Setenv("CLOUDSDK_CONTEXT_AWARE_USE_CLIENT_CERTIFICATE=1", "CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE="+u.Write("login.json", string(u.AddGoogleUser(ops).JSON())))
	u.installScript("gcloud", `[ "$*" = "auth print-access-token" ] && echo `+u.AddAccessToken(ops))
	if left := time.Until(u.wantToken(ops).Expiry); left > 5*time.Minute {
		t.Errorf("a token of unknown expiry is said to last %s", left)
	}
}

func TestAFederationProgramsCommandMayHaveQuotes(t *testing.T) {
	u := newUser(t)
	job := u.AddFederation(fakecloud.WorkloadAudience, "job")
	response := fmt.Sprintf(`{"version": 1, "success": true, "token_type": "urn:ietf:params:oauth:token-type:jwt", "id_token": %q}`, job.SubjectToken)
	path := u.installScript("my helper", `[ "$#:$1" = "1:--for=a b" ] && echo '`+response+`'`)
	u.Setenv("GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES=1")
	federate := func(command string) {
		u.writeADC(u.with(job.JSON("", ""), object{"credential_source": object{"executable": object{"command": command}}}))
	}
	federate(`"` + path + `" --for='a b'`)
	u.wantToken(job.Principal)
	federate(`"` + path)
	u.WantFailure(u.Run("gke"), plugin.ExitConfig, "a quote is not closed")
}
