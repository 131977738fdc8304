package gke_test

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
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

// A world is an empty home and an environment that leads only to a fake cloud.
type world struct {
	*fakecloud.Cloud
	t    testing.TB
	home string
	env  []string
}

func newWorld(t testing.TB) *world {
	t.Helper()
	cloud, err := fakecloud.Start()
	check(t, err)
	t.Cleanup(cloud.Close)
	home := t.TempDir()
	return &world{Cloud: cloud, t: t, home: home, env: append(cloud.Env(), "HOME="+home, "USERPROFILE="+home)}
}

func (w *world) setenv(entries ...string) { w.env = append(w.env, entries...) }

func (w *world) gcloudDir() string { return filepath.Join(w.home, ".config", "gcloud") }

func (w *world) write(name string, data []byte) string {
	w.t.Helper()
	path := filepath.Join(w.home, name)
	check(w.t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(w.t, os.WriteFile(path, data, 0o700))
	return path
}

// configure replaces gcloud's default configuration.
func (w *world) configure(text string) {
	w.write(".config/gcloud/configurations/config_default", []byte(text))
}

func (w *world) login(email string) fakecloud.GoogleUser {
	w.t.Helper()
	user := w.AddGoogleUser(email)
	check(w.t, user.WriteGcloud(w.gcloudDir(), "default"))
	return user
}

func (w *world) writeADC(data []byte) string {
	return w.write(".config/gcloud/application_default_credentials.json", data)
}

func (w *world) source(cfg gke.Config) *gke.Source {
	w.t.Helper()
	cfg.Env = w.env
	src, err := gke.New(cfg)
	check(w.t, err)
	return src
}

func (w *world) key(cfg gke.Config) token.Key {
	w.t.Helper()
	key, err := w.source(cfg).Key()
	check(w.t, err)
	return key
}

// wantToken mints, and has the cloud confirm whom for.
func (w *world) wantToken(src token.Source, principal string) token.Token {
	w.t.Helper()
	minted, err := src.Token(w.t.Context())
	check(w.t, err)
	who, err := w.VerifyGoogle(minted.Value)
	check(w.t, err)
	if who.Name != principal {
		w.t.Fatalf("the token is for %s, want %s", who.Name, principal)
	}
	return minted
}

func (w *world) wantFailure(cfg gke.Config, kind token.Kind, phrases ...string) {
	w.t.Helper()
	_, err := w.source(cfg).Token(w.t.Context())
	w.wantError(err, kind, phrases...)
}

// wantError also holds err to what is true of every error: it has one kind, one
// line, a remedy and no secret.
func (w *world) wantError(err error, kind token.Kind, phrases ...string) {
	w.t.Helper()
	if err == nil {
		w.t.Fatalf("no error, want %q", kind)
	}
	text := err.Error() + " | " + token.Remedy(err)
	for _, k := range []token.Kind{token.ErrConfig, token.ErrLogin, token.ErrDenied, token.ErrUnreachable} {
		if errors.Is(err, k) != (k == kind) {
			w.t.Errorf("want only the kind %q, but Is(%q) is %v: %s", kind, k, k != kind, text)
		}
	}
	if token.Remedy(err) == "" || strings.Contains(text, "\n") {
		w.t.Errorf("want one line and a remedy: %q", text)
	}
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			w.t.Errorf("want %q in: %s", phrase, text)
		}
	}
	for _, secret := range w.Secrets() {
		if strings.Contains(text, secret) {
			w.t.Errorf("a secret is in: %s", text)
		}
	}
}

func (w *world) wantCalls(op fakecloud.Op, want int) {
	w.t.Helper()
	if got := w.Count(op); got != want {
		w.t.Errorf("%d calls of %q, want %d", got, op, want)
	}
}

type object = map[string]any

// with returns a JSON object with one field replaced.
func with(t testing.TB, data []byte, field string, value any) []byte {
	t.Helper()
	var fields object
	check(t, json.Unmarshal(data, &fields))
	fields[field] = value
	data, err := json.Marshal(fields)
	check(t, err)
	return data
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
