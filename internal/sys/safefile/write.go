package safefile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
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
	_, err = f.Write(data)
	if err == nil && sync {
		err = f.Sync()
	}
	err = cmp.Or(err, f.Close())
	if err != nil {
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
	for try := 0; ; try++ {
		err := do()
		if err == nil || runtime.GOOS != "windows" || errors.Is(err, fs.ErrNotExist) || try == 20 {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// ReplaceJSON saves a private JSON file that belongs to another program, and keeps
// its owner and its links. It is atomic where it can be. It overwrites a file
// that cannot be replaced, such as one that is mounted by itself, or open on Windows.
func ReplaceJSON(path string, data []byte) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	} else if errors.Is(err, fs.ErrNotExist) {
		return WriteDurable(path, data, 0o600)
	}
	if temp, err := Stage(path, data, 0o600); err == nil {
		if KeepOwner(temp, path) == nil && Rename(temp, path) == nil {
			return nil
		}
		_ = os.Remove(temp)
	}
	return Overwrite(path, data)
}

// Overwrite changes a file in place, so that it keeps its owner, permissions and
// links. Its format must allow spaces at the end.
func Overwrite(path string, data []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	size, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	spaces := func(n int) []byte { return bytes.Repeat([]byte(" "), max(0, n)) }
	// Grow it first, so that a full disk stops us before the old text is touched.
	if _, err := f.Write(spaces(len(data) - int(size))); err != nil {
		_ = f.Truncate(size)
		return err
	}
	// One write, padded over the old text, leaves a valid file whenever we are killed.
	if _, err := f.WriteAt(slices.Concat(data, spaces(int(size)-len(data))), 0); err != nil {
		return err
	}
	return cmp.Or(f.Truncate(int64(len(data))), f.Sync())
}

// RemoveWithCopies removes a file, the target if it is a link, and the temporary files
// that a killed [ReplaceJSON] has left. A file that is missing is no error.
func RemoveWithCopies(path string) (failure error) {
	target, _ := filepath.EvalSymlinks(path)
	for _, path := range []string{cmp.Or(target, path), path} {
		dir, name := filepath.Split(path)
		entries, err := os.ReadDir(dir)
		for _, entry := range entries {
			if entry.Name() == name || strings.HasPrefix(entry.Name(), name+TempMark) {
				err = cmp.Or(err, Remove(dir+entry.Name()))
			}
		}
		if !errors.Is(err, fs.ErrNotExist) {
			failure = cmp.Or(failure, err)
		}
	}
	return failure
}

// AwaitJSON waits for a JSON file that has only just been changed, and is incomplete.
// Both clouds' CLIs empty a login's file before they write it.
func AwaitJSON(path string, limit int64) {
	const patience = 2 * time.Second
	for start := time.Now(); time.Since(start) < patience; time.Sleep(slowestPoll) {
		data, _ := Read(path, limit)
		info, err := os.Stat(path)
		if err != nil || json.Valid(data) || time.Since(info.ModTime()) > patience {
			return
		}
	}
}

// PrepareReplace returns why [ReplaceJSON] could not save size bytes at path. Only
// trying shows whether a file can be renamed over, so it must be writable in place.
// In a writable directory, the user's own read-only file is made so.
func PrepareReplace(path string, size int) error {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	temp, err := Stage(path, make([]byte, size), 0o600)
	switch {
	case err == nil:
		_ = os.Remove(temp)
		if info, err := os.Stat(path); err == nil && info.Mode()&0o200 == 0 {
			_ = os.Chmod(path, info.Mode()|0o200)
		}
	case !errors.Is(err, fs.ErrPermission) && !errors.Is(err, syscall.EROFS):
		return err // as on a full disk; a read-only directory only rules out the rename
	}
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return f.Close()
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
