//go:build unix

package safefile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

func createPrivateDir(dir string) error { return os.Mkdir(dir, 0o700) }

func createFile(path string, perm fs.FileMode) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		_ = f.Chmod(perm) // some file systems have no modes
	}
	return f, err
}

func openToLock(path string) (*os.File, error) {
	if f, err := os.OpenFile(path, os.O_RDWR|unix.O_NONBLOCK, 0); err == nil { // NFS locks only writable files
		return f, nil
	}
	return os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
}

func tryLock(f *os.File) (locked bool, err error) {
	err = unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return false, nil
	}
	return err == nil, err
}

func checkOwnership(dir string, info fs.FileInfo) error {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok && int(stat.Uid) != os.Geteuid() {
		return fmt.Errorf("%s is not trusted: it belongs to another user (uid %d)", dir, stat.Uid)
	}
	if perm := info.Mode().Perm(); perm&0o022 != 0 {
		return fmt.Errorf("%s is not trusted: others can write to it (mode %04o, should be 0700)", dir, perm)
	}
	return nil
}

// KeepOwner gives the file at path the owner, group and access list of old, which it
// is about to replace. It returns an error if the replacement would change who has
// access, or would leave hard links with the old contents.
func KeepOwner(path, old string) error {
	original, err := os.Stat(old)
	if err != nil {
		return err
	}
	staged, err := os.Stat(path)
	if err != nil {
		return err
	}
	want, have := original.Sys().(*syscall.Stat_t), staged.Sys().(*syscall.Stat_t)
	// "sudo cp" and "sudo chown $USER" leave a group that the user cannot set.
	// That is harmless if the group has the same rights as everyone else.
	groupIsSpecial := (original.Mode()>>3)&0o7 != original.Mode()&0o7
	matters := want.Uid != have.Uid || want.Gid != have.Gid && groupIsSpecial
	if err := os.Chown(path, int(want.Uid), int(want.Gid)); err != nil && matters {
		return fmt.Errorf("its owner and group (%d:%d) cannot be kept: %w", want.Uid, want.Gid, errors.Unwrap(err))
	}
	if want.Nlink > 1 {
		return errors.New("it has hard links, which would be left with the old contents")
	}
	if err := keepAccessList(path, old); err != nil {
		return fmt.Errorf("its access list cannot be kept: %w", err)
	}
	return nil
}

// LacksPermissions reports whether dir is on a file system in which nothing can be
// private, such as a Windows drive under WSL. Every directory there has mode 0777.
func LacksPermissions(dir string) bool {
	parent, parentErr := os.Stat(filepath.Dir(dir))
	info, err := os.Lstat(dir)
	return parentErr == nil && err == nil && parent.Mode() == os.ModeDir|os.ModePerm && info.Mode() == parent.Mode()
}
