//go:build unix

package gke_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// install puts a script on PATH, and returns a function that lists its runs: the
// words of record, as the shell expands them.
func (w *world) install(name, record, script string) (runs func() []string) {
	log := filepath.Join(w.home, name+".log")
	w.write("sdk/bin/"+name, fmt.Appendf(nil, "#!/bin/sh\necho \"%s\" >>'%s'\n%s\n", record, log, script))
	w.setenv("PATH=" + filepath.Join(w.home, "sdk", "bin"))
	return func() []string {
		text, _ := os.ReadFile(log)
		return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
	}
}

func (w *world) installGcloud(principal string) (runs func() []string) {
	expiry := time.Now().Add(time.Hour).UTC().Format(time.RFC3339)
	return w.install("gcloud", "$* [$CLOUDSDK_CORE_ACCOUNT] [$CLOUDSDK_AUTH_IMPERSONATE_SERVICE_ACCOUNT]",
		fmt.Sprintf(`echo '{"credential": {"access_token": %q, "token_expiry": %q}}'`, w.AddAccessToken(principal), expiry))
}

func wantRuns(t testing.TB, got []string, want ...string) {
	t.Helper()
	if strings.Join(got, "\n") != strings.Join(want, "\n") {
		t.Errorf("ran %q, want %q", got, want)
	}
}

const configHelper = "config config-helper --format=json"

func TestReauthenticationIsLeftToGcloud(t *testing.T) {
	w := newWorld(t)
	w.RequireReauth(w.login(dev).RefreshToken)
	runs := w.installGcloud(dev)
	_, err := w.source(gke.Config{}).Token(t.Context())
	w.wantError(err, token.ErrLogin, "reauthentication", "run: gcloud auth login "+dev)
	if !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("%v does not show that it is for want of Helpers", err)
	}
	wantRuns(t, runs())

	w.AllowImpersonation(deploy, dev)
	cfg := gke.Config{Helpers: &token.Helpers{}, Impersonate: []string{deploy}}
	minted := w.wantToken(w.source(cfg), deploy)
	if minted.Key.IsZero() || minted.Key != w.key(cfg) {
		t.Error("a cache would not find this token")
	}
	_, err = w.source(cfg).Renew(t.Context(), minted)
	check(t, err)
	wantRuns(t, runs(), configHelper+" ["+dev+"] []", configHelper+" --force-auth-refresh ["+dev+"] []")
}

func TestGcloudIsNotRunWhereItCannotHelp(t *testing.T) {
	w := newWorld(t)
	runs := w.installGcloud(dev)
	cfg := gke.Config{Helpers: &token.Helpers{}}

	application := w.AddGoogleUser(ops)
	w.writeADC(application.JSON())
	w.RequireReauth(application.RefreshToken)
	w.wantFailure(cfg, token.ErrLogin, "run: gcloud auth application-default login")

	user := w.login(dev)
	w.wantToken(w.source(cfg), dev)
	w.Revoke(user.RefreshToken)
	w.wantFailure(cfg, token.ErrLogin, "run: gcloud auth login "+dev)
	wantRuns(t, runs())
}

func TestALoginWithNoFileIsLeftToGcloud(t *testing.T) {
	w := newWorld(t)
	w.SetGCEAccount(ci)
	w.write(".config/gcloud/credentials.db", nil)
	runs := w.installGcloud(dev)
	cfg := gke.Config{Account: dev, Helpers: &token.Helpers{}}
	if minted := w.wantToken(w.source(cfg), dev); minted.Key.IsZero() || minted.Key != w.key(cfg) {
		t.Error("a cache would not find this token")
	}
	wantRuns(t, runs(), configHelper+" ["+dev+"] []")
}

func TestWithAClientCertificateGcloudMakesEveryCall(t *testing.T) {
	w := newWorld(t)
	w.login(dev)
	w.setenv("CLOUDSDK_CONTEXT_AWARE_USE_CLIENT_CERTIFICATE=True")
	runs := w.installGcloud(deploy)
	w.wantToken(w.source(gke.Config{Helpers: &token.Helpers{}, Impersonate: []string{relay, deploy}}), deploy)
	wantRuns(t, runs(), configHelper+" ["+dev+"] ["+relay+","+deploy+"]")
	w.wantCalls(fakecloud.Any, 0)
}

func TestAFailingGcloudEndsInTheLoginCommand(t *testing.T) {
	w := newWorld(t)
	w.RequireReauth(w.login(dev).RefreshToken)
	cfg := gke.Config{Helpers: &token.Helpers{}}
	const remedy = "run: gcloud auth login " + dev
	w.wantFailure(cfg, token.ErrLogin, "cannot run gcloud", remedy)
	w.install("gcloud", "", "exit 1")
	w.wantFailure(cfg, token.ErrLogin, "gcloud failed", remedy)
	w.install("gcloud", "", "echo "+w.AddAccessToken(dev))
	w.wantFailure(cfg, token.ErrLogin, "did not print a token", remedy)
}

func TestTheInstallationsPropertiesLieBeneathTheConfiguration(t *testing.T) {
	w := newWorld(t)
	w.login(dev)
	w.AllowImpersonation(deploy, dev)
	w.install("gcloud", "", "exit 1")
	w.write("sdk/.install/marker", nil)
	w.write("sdk/properties", []byte("[core]\naccount = "+ops+"\n[auth]\nimpersonate_service_account = "+deploy))
	w.wantToken(w.source(gke.Config{}), deploy)
}

func TestAnExecutableRunsOnlyWithBothPermissions(t *testing.T) {
	w := newWorld(t)
	job := w.AddFederation(fakecloud.WorkloadAudience, "job")
	response := fmt.Sprintf(`{"version": 1, "success": true, "token_type": "urn:ietf:params:oauth:token-type:jwt", "id_token": %q, "expiration_time": %d}`,
		job.SubjectToken, time.Now().Add(time.Hour).Unix())
	runs := w.install("helper", "$* $GOOGLE_EXTERNAL_ACCOUNT_AUDIENCE",
		`echo '`+response+`' >"$GOOGLE_EXTERNAL_ACCOUNT_OUTPUT_FILE"; echo '`+response+`'`)
	w.federate(job, object{"executable": object{"command": "helper --flag", "output_file": filepath.Join(w.home, "saved")}})

	cfg := gke.Config{Helpers: &token.Helpers{}}
	w.wantFailure(cfg, token.ErrConfig, "GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES=1")
	w.setenv("GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES=1")
	w.wantFailure(gke.Config{}, token.ErrConfig, "Helpers")
	wantRuns(t, runs())

	w.wantToken(w.source(cfg), job.Principal)
	w.wantToken(w.source(cfg), job.Principal) // from its output file
	wantRuns(t, runs(), "--flag "+job.Audience)

	w.install("helper", "", "echo "+job.SubjectToken)
	w.write("saved", nil)
	w.wantFailure(cfg, token.ErrLogin, "helper gave no subject token")
}
