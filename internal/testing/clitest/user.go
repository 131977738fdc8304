package clitest

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/testenv"
)

// Only a hang takes this long, even on a busy machine.
const runTimeout = 3 * time.Minute

// A User runs the binary in a sandbox.
type User struct {
	testenv.Sandbox

	// Bin is the only directory on PATH, so that no installed cloud CLI can be found.
	Bin string

	Program string // the binary that is run
}

// New returns a user with every endpoint set to the fake cloud.
func New(t testing.TB) *User {
	t.Helper()
	return newUser(testenv.New(t))
}

func newUser(s *testenv.Sandbox) *User {
	u := &User{Sandbox: *s, Bin: s.T.TempDir(), Program: binary}
	u.Setenv("PATH="+u.Bin, "APPDATA="+u.Path("AppData/Roaming"), "LocalAppData="+u.Home)
	if runtime.GOOS == "darwin" || runtime.GOOS == "windows" {
		u.Setenv("KUBE_CLOUD_AUTH_CACHE=file") // no variable hides the developer's keyring there
	}
	if root := os.Getenv("SYSTEMROOT"); root != "" {
		u.Setenv("SYSTEMROOT=" + root) // Windows has no sockets without it
	}
	return u
}

// With returns the same user, with more variables.
func (u *User) With(entries ...string) *User {
	other := *u
	other.Setenv(entries...)
	return &other
}

// As returns the same user, running the binary under another name.
func (u *User) As(name string) *User {
	u.T.Helper()
	other := *u
	other.Program = filepath.Join(u.T.TempDir(), name+exeSuffix())
	check.NoError(u.T, placeBinary(other.Program))
	return &other
}

// CacheDir returns the user's default cache directory.
func (u *User) CacheDir() string {
	u.T.Helper()
	dir, err := plugin.CacheDir("", u.Env)
	check.NoError(u.T, err)
	return dir
}

// Command returns the binary's command, not yet started. It ends with the test.
func (u *User) Command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(u.T.Context(), runTimeout)
	u.T.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, u.Program, args...)
	cmd.Env, cmd.Dir = u.Env, u.Home
	return cmd
}
