//go:build unix

package kubeconfig_test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
)

func TestAGroupThatCannotBeKeptStopsAnEditOnlyIfItHasRights(t *testing.T) {
	t.Parallel()
	const nobody = 65534
	for mode, refused := range map[os.FileMode]bool{0o600: false, 0o644: false, 0o640: true, 0o604: true} {
		u := clitest.New(t)
		path := u.Write(config, oldConfig)
		for _, path := range []string{u.Home, filepath.Dir(path), path} {
			if err := os.Chown(path, nobody, 0); err != nil {
				t.Skipf("there is no other user to become: %v", err)
			}
		}
		check.NoError(t, os.Chmod(filepath.Dir(u.Home), 0o755))
		check.NoError(t, os.Chmod(path, mode))

		cmd := u.Command("kubeconfig", "convert")
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		r := u.Start(cmd)()
		if refused {
			u.WantFailure(r, 2, "cannot be kept")
		}
		info, err := os.Stat(path)
		check.NoError(t, err)
		if (check.ReadFile(t, path) == oldConfig) != refused || info.Mode() != mode {
			t.Errorf("with mode %v: got %+v, and the mode %v", mode, r, info.Mode())
		}
	}
}
