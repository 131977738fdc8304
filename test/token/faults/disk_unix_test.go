//go:build unix

package faults

import (
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

const nobody = 65534

var readingLogins = map[string]login{"aws role": awsRole, "aws sso": awsSSO, "gcloud user": gcloudUser}

// runUnprivileged runs the command after a line of shell, and not as root, to
// whom permissions mean nothing.
func runUnprivileged(s signIn, prelude string) clitest.Result {
	s.T.Helper()
	cmd := s.Command(s.args...)
	cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", prelude + "\n" + `exec "$@"`, "sh"}, cmd.Args...)
	if os.Geteuid() == 0 {
		check.NoError(s.T, os.Chmod(filepath.Dir(s.Home), 0o755))
		for path := range tree(s.T, s.Home) {
			if err := os.Chown(path, nobody, nobody); err != nil {
				s.T.Skipf("there is no other user to become: %v", err)
			}
		}
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return s.Start(cmd)()
}

// A writeFailure stops writes to the home directory, and runs the command.
type writeFailure func(signIn) clitest.Result

func readOnlyHome(s signIn) clitest.Result {
	for path, mode := range tree(s.T, s.Home) {
		check.NoError(s.T, os.Chmod(path, mode&^0o222))
		defer os.Chmod(path, mode) //nolint:errcheck // a failure shows in the next run
	}
	return runUnprivileged(s, "")
}

func zeroFileSizeLimit(s signIn) clitest.Result { return runUnprivileged(s, "ulimit -f 0") }

func TestReadOnlyHome(t *testing.T) { testWriteFailure(t, clitest.New, readOnlyHome) }

func TestFileSizeLimitOfZero(t *testing.T) { testWriteFailure(t, clitest.New, zeroFileSizeLimit) }

func testWriteFailure(t *testing.T, newUser func(testing.TB) *clitest.User, run writeFailure) {
	t.Parallel()
	t.Run("gives a token", func(t *testing.T) {
		runEach(t, readingLogins, func(t *testing.T, login login) { wantTokenDespite(login(newUser(t)), run) })
	})
	t.Run("does not use up a refresh token that it cannot replace", func(t *testing.T) {
		runEach(t, renewingLogins, func(t *testing.T, login login) {
			s := login(newUser(t))
			if r := run(s); r.Code != 0 {
				s.WantFailure(r, ExitLogin, "cannot save")
			}
			s.WantPrincipal(runUnprivileged(s, ""), s.who)
		})
	})
}

func wantTokenDespite(s signIn, run writeFailure) {
	elsewhere := s.T.TempDir()
	check.NoError(s.T, os.Chmod(elsewhere, 0o777))
	s.Setenv("TMPDIR="+elsewhere, clitest.ExecInfo("v1"))

	cold := run(s)
	s.WantPrincipal(cold, s.who)
	if !strings.Contains(cold.Stderr, "without the cache") {
		s.T.Errorf("no warning: %q", cold.Stderr)
	}
	if left := slices.Concat(glob(s.T, elsewhere, "*"), glob(s.T, s.CacheDir(), "*.entry*")); len(left) > 0 {
		s.T.Errorf("left behind: %q", left)
	}

	// What was cached earlier is still served.
	s.Unsetenv("KUBERNETES_EXEC_INFO")
	s.WantPrincipal(runUnprivileged(s, ""), s.who)
	s.ResetCalls()
	s.WantPrincipal(run(s), s.who)
	if s.Count(s.op) > 0 {
		s.T.Error("the cache was not used")
	}
}

func TestUmaskOfZeroLeavesNothingOpenToOthers(t *testing.T) {
	t.Parallel()
	all := maps.Clone(readingLogins)
	maps.Copy(all, renewingLogins)
	runEach(t, all, func(t *testing.T, login login) {
		s := login(clitest.New(t))
		s.Setenv(clitest.ExecInfo("v1"))
		s.Break(s.op, fakecloud.Status(http.StatusForbidden).Times(1))
		if r := runUnprivileged(s, "umask 000"); r.Code == 0 {
			t.Error("the run that should have written the failure log succeeded")
		}
		s.WantPrincipal(runUnprivileged(s, "umask 000"), s.who)

		if len(glob(t, s.CacheDir(), "*.entry")) == 0 {
			t.Error("nothing was cached")
		}
		for path, mode := range tree(t, s.Home) {
			if path != s.Home && mode&0o077 != 0 {
				t.Errorf("%s has mode %v", path, mode)
			}
		}
	})
}

func TestLoginInAReadOnlyDirectorySurvivesRenewal(t *testing.T) {
	t.Parallel()
	runEach(t, renewingLogins, func(t *testing.T, login login) {
		s := login(clitest.New(t))
		dir := filepath.Dir(loginFile(s))
		check.NoError(t, os.Chmod(dir, 0o500))
		defer func() { check.NoError(t, os.Chmod(dir, 0o700)) }()
		wantTwoRenewals(s, func() clitest.Result { return runUnprivileged(s, "") })
	})
}

func TestReadOnlyLoginInAWritableDirectoryIsRenewed(t *testing.T) {
	t.Parallel()
	runEach(t, renewingLogins, func(t *testing.T, login login) {
		s := login(clitest.New(t))
		check.NoError(t, os.Chmod(loginFile(s), 0o400))
		wantTwoRenewals(s, func() clitest.Result { return runUnprivileged(s, "") })
	})
}
