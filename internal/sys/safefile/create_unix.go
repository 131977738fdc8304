//go:build unix

package safefile

import (
	"io/fs"
	"os"
)

func createPrivateDir(dir string) error { return os.Mkdir(dir, 0o700) }

func createFile(path string, perm fs.FileMode) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		_ = f.Chmod(perm) // some file systems have no modes
	}
	return f, err
}
