package safefile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"time"
)

// TempMark is in the name of a file that is still being written, or whose
// writer was killed. The name starts with that of its destination.
const TempMark = ".tmp-"

// Write replaces path atomically, so that a reader sees the old contents or the
// new, never a part. It does not sync: use it for data that has a checksum and
// can be made again.
func Write(path string, data []byte, perm fs.FileMode) error {
	return write(path, data, perm, false)
}

// WriteDurable is [Write] for a file that must survive a power failure.
func WriteDurable(path string, data []byte, perm fs.FileMode) error {
	return write(path, data, perm, true)
}

// Stage is the first half of [WriteDurable]: it writes a temporary file beside
// path. The caller must [Rename] or remove that file.
func Stage(path string, data []byte, perm fs.FileMode) (temp string, err error) {
	return writeTemp(path, data, perm, true)
}

func write(path string, data []byte, perm fs.FileMode, sync bool) error {
	temp, err := writeTemp(path, data, perm, sync)
	if err != nil {
		return err
	}
	if err = Rename(temp, path); err != nil {
		_ = os.Remove(temp)
	}
	return err
}

func writeTemp(path string, data []byte, perm fs.FileMode, sync bool) (string, error) {
	f, err := createFile(path+TempMark+strconv.FormatUint(rand.Uint64(), 10), perm)
	if err != nil {
		return "", err
	}
	if _, err = f.Write(data); err == nil && sync {
		err = f.Sync()
	}
	if err = cmp.Or(err, f.Close()); err != nil {
		_ = os.Remove(f.Name())
	}
	return f.Name(), err
}

// Rename is [os.Rename], with a short retry on Windows.
func Rename(from, to string) error {
	return retryOnWindows(func() error { return os.Rename(from, to) })
}

// Remove is [os.Remove], with the same retry as [Rename].
func Remove(path string) error {
	return retryOnWindows(func() error { return os.Remove(path) })
}

// retryOnWindows retries for 200 ms. Windows refuses to replace a file while it is
// being read, and to open one while it is being renamed.
func retryOnWindows(do func() error) error {
	err := do()
	for try := 0; runtime.GOOS == "windows" && err != nil && !errors.Is(err, fs.ErrNotExist) && try < 20; try++ {
		time.Sleep(10 * time.Millisecond)
		err = do()
	}
	return err
}

// MakePrivateDir creates dir for this user alone if it is missing, and checks it
// with [CheckPrivateDir].
func MakePrivateDir(dir string) error {
	if err := CheckPrivateDir(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(filepath.Clean(dir)), 0o700); err != nil {
		return err
	}
	if err := createPrivateDir(dir); err != nil && !errors.Is(err, fs.ErrExist) {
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
