//go:build unix

package kubeconfig

import (
	"errors"
	"fmt"
	"os"
	"syscall"
)

// copyOwner readies the file at path to stand in for old, with its owner and group.
func copyOwner(path, old string) error {
	original, err := os.Stat(old)
	if err != nil {
		return err
	}
	staged, err := os.Stat(path)
	if err != nil {
		return err
	}
	want, have := original.Sys().(*syscall.Stat_t), staged.Sys().(*syscall.Stat_t)
	if want.Nlink > 1 {
		return errors.New("it has hard links, which would be left with the old contents")
	}
	if want.Uid == have.Uid && want.Gid == have.Gid {
		return nil
	}
	// "sudo cp" and "sudo chown $USER" leave a group that the user cannot give.
	if err := os.Chown(path, int(want.Uid), int(want.Gid)); err != nil && (want.Uid != have.Uid || groupMatters(original.Mode())) {
		return fmt.Errorf("its owner and group (%d:%d) cannot be kept: %w", want.Uid, want.Gid, errors.Unwrap(err))
	}
	return nil
}

// groupMatters reports whether a file's group has other rights than everyone else.
func groupMatters(mode os.FileMode) bool { return (mode>>3)&0o7 != mode&0o7 }
