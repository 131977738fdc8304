package safefile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"time"
)

// TempMark is in the name of a file that is still being written, or whose
// writer was killed. The name starts with that of its destination.
const TempMark = ".tmp-"

// Write replaces path by renaming a finished file over it, so that a reader
// sees the old contents or the new, never a part. It does not wait for the
// disk: use it for what carries a checksum and can be made again.
func Write(path string, data []byte, perm fs.FileMode) error {
	return write(path, data, perm, false)
}

// WriteDurable is [Write] for a file that must survive a power cut.
func WriteDurable(path string, data []byte, perm fs.FileMode) error {
	return write(path, data, perm, true)
}

func write(path string, data []byte, perm fs.FileMode, durable bool) error {
	f, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+TempMark)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err == nil {
		// Some file systems have no modes; the file then stays as private as it can be.
		_ = f.Chmod(perm)
	}
	if err == nil && durable {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = Rename(f.Name(), path)
	}
	if err != nil {
		_ = os.Remove(f.Name())
	}
	return err
}

// Rename is [os.Rename], with a short wait on Windows, which refuses to replace
// a file while anyone is reading it.
func Rename(from, to string) error {
	return outwaitReaders(func() error { return os.Rename(from, to) })
}

// Remove is [os.Remove], with the same wait as [Rename].
func Remove(path string) error {
	return outwaitReaders(func() error { return os.Remove(path) })
}

func outwaitReaders(change func() error) error {
	err := change()
	for try := 0; runtime.GOOS == "windows" && err != nil && !errors.Is(err, fs.ErrNotExist) && try < 20; try++ {
		time.Sleep(10 * time.Millisecond)
		err = change()
	}
	return err
}
