//go:build unix

package eks_test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
)

func TestUnreadableFileIsSkippedOnlyBesideEnvironmentKeys(t *testing.T) {
	u := newUser(t)
	dev := u.iamUser("dev")
	u.SetInstance(roleARN("node"), "")
	path := u.Write("config", "[default]\n"+u.iamUser("other").INI())
	u.Setenv("AWS_CONFIG_FILE=" + path)
	u.check(os.Chmod(path, 0))
	u.check(os.Chmod(u.Home, 0o755))
	u.check(os.Chmod(filepath.Dir(u.Home), 0o755))
	token := func(flags ...string) clitest.Result {
		cmd := u.Command(tokenArgs(append(flags, "--cache", "none")...)...)
		if os.Geteuid() == 0 { // who can read anything
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
		}
		return u.Start(cmd)()
	}

	u.WantFailure(token(), 2, path, "permission denied")
	u.Setenv(dev.Env()...)
	u.wantWarning(token(), dev.ARN, path)
	u.WantFailure(token("--profile", "default"), 2, path, "permission denied")

	// The other file still counts, for its profiles and their regions.
	readable := u.Write("readable", "[profile dev]\nregion = eu-west-1\n")
	u.check(os.Chmod(readable, 0o644))
	u.Setenv("AWS_CONFIG_FILE="+readable, "AWS_SHARED_CREDENTIALS_FILE="+path, "AWS_PROFILE=dev")
	u.wantWarning(token("-v"), dev.ARN, path, "eu-west-1")
}
