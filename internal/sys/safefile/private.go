package safefile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// MakePrivateDir creates dir with mode 0700 if it is missing, and checks it
// with [CheckPrivateDir].
func MakePrivateDir(dir string) error {
	if err := CheckPrivateDir(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return CheckPrivateDir(dir)
}

// CheckPrivateDir returns an error if dir is missing, or if anyone but this
// user could have put a file in it.
func CheckPrivateDir(dir string) error {
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		return fmt.Errorf("%s is not a directory", dir)
	}
	return checkOwnership(dir, info)
}
