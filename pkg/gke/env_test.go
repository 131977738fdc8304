package gke_test

import (
	"encoding/json"
	"path/filepath"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/creds"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/testenv"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	dev    = "dev@example.com"
	ops    = "ops@example.com"
	ci     = "ci@example-project.iam.gserviceaccount.com"
	relay  = "relay@example-project.iam.gserviceaccount.com"
	deploy = "deploy@example-project.iam.gserviceaccount.com"
)

// A testEnv adds gcloud's files and GKE sources to a sandbox.
type testEnv struct{ *testenv.Sandbox }

func newTestEnv(t testing.TB) *testEnv { return &testEnv{testenv.New(t)} }

func (e *testEnv) gcloudDir() string { return filepath.Join(e.Home, ".config", "gcloud") }

// configure replaces gcloud's default configuration.
func (e *testEnv) configure(text string) {
	e.Write(".config/gcloud/configurations/config_default", text)
}

func (e *testEnv) login(email string) fakecloud.GoogleUser {
	e.T.Helper()
	user := e.AddGoogleUser(email)
	check.NoError(e.T, user.WriteGcloud(e.gcloudDir(), "default"))
	return user
}

func (e *testEnv) writeADC(data []byte) string {
	return e.Write(".config/gcloud/application_default_credentials.json", string(data))
}

func (e *testEnv) source(cfg gke.Config) *gke.Source {
	e.T.Helper()
	cfg.Env = e.Env
	src, err := gke.New(cfg)
	check.NoError(e.T, err)
	return src
}

func (e *testEnv) key(cfg gke.Config) token.Key {
	e.T.Helper()
	key, err := e.source(cfg).Key()
	check.NoError(e.T, err)
	return key
}

// wantToken mints, and has the cloud confirm whom for.
func (e *testEnv) wantToken(src token.Source, principal string) token.Token {
	e.T.Helper()
	minted, err := src.Token(e.T.Context())
	check.NoError(e.T, err)
	who, err := e.VerifyGoogle(minted.Value)
	check.NoError(e.T, err)
	if who.Name != principal {
		e.T.Fatalf("the token is for %s, want %s", who.Name, principal)
	}
	return minted
}

func (e *testEnv) wantFailure(cfg gke.Config, kind token.Kind, phrases ...string) {
	e.T.Helper()
	_, err := e.source(cfg).Token(e.T.Context())
	e.WantError(err, kind, phrases...)
}

type object = map[string]any

// with returns a JSON object with one field replaced.
func with(t testing.TB, data []byte, field string, value any) []byte {
	t.Helper()
	var fields object
	check.NoError(t, json.Unmarshal(data, &fields))
	fields[field] = value
	data, err := json.Marshal(fields)
	check.NoError(t, err)
	return data
}

// snapshot returns what the commands see of a configuration.
func (e *testEnv) snapshot(cfg gke.Config) creds.Snapshot {
	e.T.Helper()
	cfg.Env = e.Env
	src, err := creds.New(gcpconfig.Config(cfg))
	check.NoError(e.T, err)
	snapshot, err := src.Snapshot(nil)
	check.NoError(e.T, err)
	return snapshot
}
