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

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// install puts a script on PATH, and returns a function that lists its runs: the
// words of record, as the shell expands them.
func (e *testEnv) install(name, record, script string) (runs func() []string) {
	log := filepath.Join(e.Home, name+".log")
	e.WriteExecutable("sdk/bin/"+name, fmt.Sprintf("#!/bin/sh\necho \"%s\" >>'%s'\n%s\n", record, log, script))
	e.Setenv("PATH=" + filepath.Join(e.Home, "sdk", "bin"))
	return func() []string {
		text, _ := os.ReadFile(log)
		return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
	}
}

func (e *testEnv) installGcloud(principal string) (runs func() []string) {
	expiry := time.Now().Add(time.Hour).UTC().Format(time.RFC3339)
	return e.install("gcloud", "$* [$CLOUDSDK_CORE_ACCOUNT] [$CLOUDSDK_AUTH_IMPERSONATE_SERVICE_ACCOUNT]",
		fmt.Sprintf(`echo '{"credential": {"access_token": %q, "token_expiry": %q}}'`, e.AddAccessToken(principal), expiry))
}

func wantRuns(t testing.TB, got []string, want ...string) {
	t.Helper()
	if strings.Join(got, "\n") != strings.Join(want, "\n") {
		t.Errorf("ran %q, want %q", got, want)
	}
}

const configHelper = "config config-helper --format=json"

func TestReauthenticationIsLeftToGcloud(t *testing.T) {
	e := newTestEnv(t)
	e.RequireReauth(e.login(dev).RefreshToken)
	runs := e.installGcloud(dev)
	_, err := e.source(gke.Config{}).Token(t.Context())
	e.WantError(err, token.ErrLogin, "reauthentication", "run: gcloud auth login "+dev)
	if !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("%v does not show that Helpers is missing", err)
	}
	wantRuns(t, runs())

	e.AllowImpersonation(deploy, dev)
	cfg := gke.Config{Helpers: &token.Helpers{}, Impersonate: []string{deploy}}
	minted := e.wantToken(e.source(cfg), deploy)
	if minted.Key.IsZero() || minted.Key != e.key(cfg) {
		t.Error("a cache would not find this token")
	}
	_, err = e.source(cfg).Renew(t.Context(), minted)
	check.NoError(t, err)
	wantRuns(t, runs(), configHelper+" ["+dev+"] []", configHelper+" --force-auth-refresh ["+dev+"] []")
}

func TestGcloudIsNotRunWhereItCannotHelp(t *testing.T) {
	e := newTestEnv(t)
	runs := e.installGcloud(dev)
	cfg := gke.Config{Helpers: &token.Helpers{}}

	application := e.AddGoogleUser(ops)
	e.writeADC(application.JSON())
	e.RequireReauth(application.RefreshToken)
	e.wantFailure(cfg, token.ErrLogin, "run: gcloud auth application-default login")

	user := e.login(dev)
	e.wantToken(e.source(cfg), dev)
	e.Revoke(user.RefreshToken)
	e.wantFailure(cfg, token.ErrLogin, "run: gcloud auth login "+dev)
	wantRuns(t, runs())
}

func TestALoginWithNoFileIsLeftToGcloud(t *testing.T) {
	e := newTestEnv(t)
	e.SetGCEAccount(ci)
	e.Write(".config/gcloud/credentials.db", "")
	runs := e.installGcloud(dev)
	cfg := gke.Config{Account: dev, Helpers: &token.Helpers{}}
	if minted := e.wantToken(e.source(cfg), dev); minted.Key.IsZero() || minted.Key != e.key(cfg) {
		t.Error("a cache would not find this token")
	}
	wantRuns(t, runs(), configHelper+" ["+dev+"] []")
}

func TestWithAClientCertificateGcloudMakesEveryCall(t *testing.T) {
	e := newTestEnv(t)
	e.login(dev)
	e.Setenv("CLOUDSDK_CONTEXT_AWARE_USE_CLIENT_CERTIFICATE=True")
	runs := e.installGcloud(deploy)
	e.wantToken(e.source(gke.Config{Helpers: &token.Helpers{}, Impersonate: []string{relay, deploy}}), deploy)
	wantRuns(t, runs(), configHelper+" ["+dev+"] ["+relay+","+deploy+"]")
	e.WantCalls(fakecloud.Any, 0)
}

func TestAFailingGcloudEndsInTheLoginCommand(t *testing.T) {
	e := newTestEnv(t)
	e.RequireReauth(e.login(dev).RefreshToken)
	cfg := gke.Config{Helpers: &token.Helpers{}}
	const remedy = "run: gcloud auth login " + dev
	e.wantFailure(cfg, token.ErrLogin, "cannot run gcloud", remedy)
	e.install("gcloud", "", "exit 1")
	e.wantFailure(cfg, token.ErrLogin, "gcloud failed", remedy)
	e.install("gcloud", "", "echo "+e.AddAccessToken(dev))
	e.wantFailure(cfg, token.ErrLogin, "did not print a token", remedy)
}

func TestTheConfigurationOverridesTheInstallationsProperties(t *testing.T) {
	e := newTestEnv(t)
	e.login(dev)
	e.AllowImpersonation(deploy, dev)
	e.install("gcloud", "", "exit 1")
	e.Write("sdk/.install/marker", "")
	e.Write("sdk/properties", "[core]\naccount = "+ops+"\n[auth]\nimpersonate_service_account = "+deploy)
	e.wantToken(e.source(gke.Config{}), deploy)
}

func TestAnExecutableRunsOnlyWithBothPermissions(t *testing.T) {
	e := newTestEnv(t)
	job := e.AddFederation(fakecloud.WorkloadAudience, "job")
	response := fmt.Sprintf(`{"version": 1, "success": true, "token_type": "urn:ietf:params:oauth:token-type:jwt", "id_token": %q, "expiration_time": %d}`,
		job.SubjectToken, time.Now().Add(time.Hour).Unix())
	runs := e.install("helper", "$* $GOOGLE_EXTERNAL_ACCOUNT_AUDIENCE",
		`echo '`+response+`' >"$GOOGLE_EXTERNAL_ACCOUNT_OUTPUT_FILE"; echo '`+response+`'`)
	e.federate(job, object{"executable": object{"command": "helper --flag", "output_file": filepath.Join(e.Home, "saved")}})

	cfg := gke.Config{Helpers: &token.Helpers{}}
	e.wantFailure(cfg, token.ErrConfig, "GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES=1")
	e.Setenv("GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES=1")
	e.wantFailure(gke.Config{}, token.ErrConfig, "Helpers")
	wantRuns(t, runs())

	e.wantToken(e.source(cfg), job.Principal)
	e.wantToken(e.source(cfg), job.Principal) // from its output file
	wantRuns(t, runs(), "--flag "+job.Audience)

	e.install("helper", "", "echo "+job.SubjectToken)
	e.Write("saved", "")
	e.wantFailure(cfg, token.ErrLogin, "helper gave no subject token")
}
