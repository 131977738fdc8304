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
}
