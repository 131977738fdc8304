package kubeconfig_test

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
)

func TestAnEditKeepsWhoCanReadTheFile(t *testing.T) {
	t.Parallel()
	const access, inherited, noID = "system.posix_acl_access", "system.posix_acl_default", 1<<32 - 1
	// What "setfacl -m u:65534:r" makes of the mode 0600: owner, user, group, mask, others.
	list, err := binary.Append([]byte{2, 0, 0, 0}, binary.LittleEndian, []struct {
		Tag, Rights uint16
		ID          uint32
	}{{1, 6, noID}, {2, 4, 65534}, {4, 0, noID}, {16, 4, noID}, {32, 0, noID}})
	check.NoError(t, err)
	listOf := func(path string) []byte {
		got := make([]byte, 1024)
		n, _ := unix.Getxattr(path, access, got)
		return got[:max(n, 0)]
	}

	u := clitest.New(t)
	path := u.Write(config, oldConfig)
	if err := unix.Setxattr(path, access, list, 0); err != nil {
		t.Skipf("this file system has no access lists: %v", err)
	}
	if kubeconfig(u, "convert"); !bytes.Equal(listOf(path), list) {
		t.Errorf("got the list %x, want %x", listOf(path), list)
	}

	u = clitest.New(t)
	path = u.Write(config, oldConfig)
	check.NoError(t, os.Chmod(path, 0o640))
	check.NoError(t, unix.Setxattr(filepath.Dir(path), inherited, list, 0))
	if kubeconfig(u, "convert"); len(listOf(path)) > 0 {
		t.Errorf("the file took the list %x from its directory", listOf(path))
	}
}
