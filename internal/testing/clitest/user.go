package clitest

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

// Only a hang takes this long, even on a busy machine.
const runDeadline = 3 * time.Minute

// A User has an empty home, a cloud of their own and no credentials.
type User struct {
	T     testing.TB
	Cloud *fakecloud.Cloud
	Home  string

	// Bin is the only directory on PATH, so that no installed cloud CLI can be found.
	Bin string

	Env     environ.Env
	Program string // the binary that is run
}

// New returns a user whose every endpoint leads to the fake cloud.
func New(t testing.TB) *User {
	t.Helper()
	cloud, err := fakecloud.Start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cloud.Close)

	u := &User{T: t, Cloud: cloud, Home: t.TempDir(), Bin: t.TempDir(), Env: cloud.Env(), Program: binary}
	u.Setenv("PATH="+u.Bin, "HOME="+u.Home, "USERPROFILE="+u.Home,
		"APPDATA="+u.Path("AppData/Roaming"), "LocalAppData="+u.Home)
	if runtime.GOOS == "darwin" || runtime.GOOS == "windows" {
		u.Setenv("KUBE_CLOUD_AUTH_CACHE=file") // no variable hides the developer's keyring there
	}
	if root := os.Getenv("SYSTEMROOT"); root != "" {
		u.Setenv("SYSTEMROOT=" + root) // Windows has no sockets without it
	}
	return u
}

// Setenv sets variables, each given as NAME=value.
func (u *User) Setenv(entries ...string) { u.Env = u.Env.With(entries...) }

// Unsetenv removes variables.
func (u *User) Unsetenv(names ...string) {
	u.Env = slices.DeleteFunc(u.Env.With(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(names, name)
	})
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
	if err := placeBinary(other.Program); err != nil {
		u.T.Fatal(err)
	}
	return &other
}

// Path returns the path of a file in the home directory.
func (u *User) Path(name string) string { return filepath.Join(u.Home, filepath.FromSlash(name)) }

// Write saves a file in the home directory, and returns its path.
func (u *User) Write(name, contents string) string {
	u.T.Helper()
	path := u.Path(name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		u.T.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(contents), 0o600); err != nil {
		u.T.Fatal(err)
	}
	return path
}

// CacheDir returns the user's default cache directory.
func (u *User) CacheDir() string {
	u.T.Helper()
	dir, err := plugin.CacheDir("", u.Env)
	if err != nil {
		u.T.Fatal(err)
	}
	return dir
}

// Command returns the binary's command, not yet started. It ends with the test.
func (u *User) Command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(u.T.Context(), runDeadline)
	u.T.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, u.Program, args...)
	cmd.Env, cmd.Dir = u.Env, u.Home
	return cmd
}
