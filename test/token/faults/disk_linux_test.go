package faults

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
)

const diskSize = 256 * kib

// TestFullDisk needs permission to mount. Without it, TestFileSizeLimitOfZero stands in.
func TestFullDisk(t *testing.T) { testWriteFailure(t, userOnSmallDisk, fullDisk) }

// userOnSmallDisk mounts a home that only this goroutine and its child processes
// can see. The thread stays locked, so that the namespace ends with it.
func userOnSmallDisk(t testing.TB) *clitest.User {
	u := clitest.New(t)
	runtime.LockOSThread()
	err := syscall.Unshare(syscall.CLONE_NEWNS)
	if err == nil {
		err = syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, "")
	}
	if err == nil {
		err = syscall.Mount("tmpfs", u.Home, "tmpfs", 0, fmt.Sprintf("size=%d,mode=0700", diskSize))
	}
	if err != nil {
		t.Skipf("cannot mount a small disk: %v", err)
	}
	t.Cleanup(func() { check.NoError(t, syscall.Unmount(u.Home, syscall.MNT_DETACH)) })
	return u
}

// Docker mounts a single file like this. It cannot be renamed over.
func TestLoginThatIsMountedByItselfSurvivesRenewal(t *testing.T) {
	t.Parallel()
	runEach(t, renewingLogins, func(t *testing.T, login login) {
		s := login(userOnSmallDisk(t))
		path := loginFile(s)
		check.NoError(t, syscall.Mount(path, path, "", syscall.MS_BIND, ""))
		check.NoError(t, syscall.Mount("", path, "", syscall.MS_BIND|syscall.MS_REMOUNT|syscall.MS_RDONLY, ""))
		s.WantFailure(s.run(), ExitLogin, "cannot save", "make that file writable")
		s.WantCalls(s.op, 0)

		check.NoError(t, syscall.Mount("", path, "", syscall.MS_BIND|syscall.MS_REMOUNT, ""))
		wantTwoRenewals(s, func() clitest.Result { return s.run() })
	})
}

func fullDisk(s signIn) clitest.Result {
	filler := s.Path("filler")
	if err := os.WriteFile(filler, make([]byte, diskSize), 0o600); !errors.Is(err, syscall.ENOSPC) {
		s.T.Fatalf("the disk did not fill up: %v", err)
	}
	defer os.Remove(filler)
	return runUnprivileged(s, "")
}
