// Package testenv gives a test a fake cloud, a scratch home directory, and
// environment variables that lead only to those two.
//
//	s := testenv.New(t)
//	dev := s.AddUser("arn:aws:iam::111122223333:user/dev")
//	s.Write(".aws/credentials", "[default]\n"+dev.INI())
//	src, err := eks.New(eks.Config{Cluster: "prod", Env: s.Env})
//
// It never changes the process's own environment, so tests can run in parallel.
package testenv

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A Sandbox is one test's cloud, home directory and variables. It starts with
// no credentials.
type Sandbox struct {
	*fakecloud.Cloud

	T    testing.TB
	Home string
	Env  environ.Env
}

// New returns a sandbox that lasts until the test ends.
func New(t testing.TB) *Sandbox {
	t.Helper()
	return NewIn(t, t.TempDir())
}

// NewIn is [New] with a home directory that exists already.
func NewIn(t testing.TB, home string) *Sandbox {
	t.Helper()
	cloud, err := fakecloud.Start()
	check.NoError(t, err)
	t.Cleanup(cloud.Close)

	s := &Sandbox{Cloud: cloud, T: t, Home: home, Env: cloud.Env()}
	s.Setenv("HOME="+s.Home, "USERPROFILE="+s.Home)
	return s
}

// Setenv sets variables, each given as NAME=value.
func (s *Sandbox) Setenv(entries ...string) { s.Env = s.Env.With(entries...) }

// Unsetenv removes variables.
func (s *Sandbox) Unsetenv(names ...string) {
	s.Env = slices.DeleteFunc(s.Env.With(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(names, name)
	})
}

// Path returns the path of a file in the home directory.
func (s *Sandbox) Path(name string) string { return filepath.Join(s.Home, filepath.FromSlash(name)) }

// Write saves a private file in the home directory, and returns its path.
func (s *Sandbox) Write(name, contents string) string {
	s.T.Helper()
	return s.write(name, contents, 0o600)
}

// WriteExecutable is [Sandbox.Write] for a script.
func (s *Sandbox) WriteExecutable(name, contents string) string {
	s.T.Helper()
	return s.write(name, contents, 0o700)
}

func (s *Sandbox) write(name, contents string, mode os.FileMode) string {
	s.T.Helper()
	path := s.Path(name)
	check.NoError(s.T, os.MkdirAll(filepath.Dir(path), 0o700))
	check.NoError(s.T, os.WriteFile(path, []byte(contents), mode))
	return path
}

// WantCalls requires that the cloud has received exactly want requests for op.
func (s *Sandbox) WantCalls(op fakecloud.Op, want int) {
	s.T.Helper()
	if got := s.Count(op); got != want {
		s.T.Errorf("%d calls of %q, want %d", got, op, want)
	}
}

// WantNoSecret requires that text contains none of the cloud's secrets.
func (s *Sandbox) WantNoSecret(text string) {
	s.T.Helper()
	for _, secret := range s.Secrets() {
		if strings.Contains(text, secret) {
			s.T.Errorf("a secret is in %q", text)
		}
	}
}

// WantError requires a [token.Error] of this kind and no other, with one line
// of cause, one of remedy and no secret. Each phrase must be in one of the two.
func (s *Sandbox) WantError(err error, kind token.Kind, phrases ...string) {
	s.T.Helper()
	if outermost, ok := errors.AsType[*token.Error](err); !ok || outermost.Kind != kind {
		s.T.Fatalf("got %#v (%[1]v), want an error of kind %q", err, kind)
	}
	text := err.Error() + " | " + token.Remedy(err)
	for _, other := range []token.Kind{token.ErrConfig, token.ErrLogin, token.ErrDenied, token.ErrUnreachable} {
		if errors.Is(err, other) != (other == kind) {
			s.T.Errorf("want only the kind %q, but Is(%q) is %v: %s", kind, other, other != kind, text)
		}
	}
	if token.Remedy(err) == "" || strings.Contains(text, "\n") {
		s.T.Errorf("want one line of cause and one of remedy, got %q", text)
	}
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			s.T.Errorf("%q lacks %q", text, phrase)
		}
	}
	s.WantNoSecret(text)
}
