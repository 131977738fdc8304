// Package safefile provides size-limited reads, atomic writes, private directories and locks.
package safefile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Read returns the contents of a regular file of at most limit bytes. Its errors
// are of kind [token.ErrConfig]; a missing file also matches [fs.ErrNotExist].
func Read(path string, limit int64) ([]byte, error) {
	var f *os.File
	err := retryOnWindows(func() (err error) {
		// Without O_NONBLOCK, opening a pipe would wait for a writer forever.
		f, err = os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		return err
	})
	if err != nil {
		return nil, unreadable(path, err)
	}
	defer f.Close()

	info, err := f.Stat()
	switch {
	case err != nil:
		return nil, unreadable(path, err)
	case !info.Mode().IsRegular() && path != os.DevNull:
		return nil, token.ErrConfig.Errorf("%s is not a regular file", path).
			WithRemedy("give the path of a file, not of a directory, pipe or device")
	case info.Size() > limit:
		return nil, tooLarge(path, limit)
	}
	return readAll(f, path, limit, info.Size())
}

// ReadAll reads r to its end, and refuses more than limit bytes. Errors call it name.
func ReadAll(r io.Reader, name string, limit int64) ([]byte, error) {
	return readAll(r, name, limit, 0)
}

func readAll(r io.Reader, name string, limit, expected int64) ([]byte, error) {
	buf := bytes.NewBuffer(make([]byte, 0, expected+bytes.MinRead))
	n, err := buf.ReadFrom(io.LimitReader(r, limit+1))
	if err != nil {
		return nil, unreadable(name, err)
	}
	if n > limit {
		return nil, tooLarge(name, limit)
	}
	return buf.Bytes(), nil
}

func unreadable(name string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if errors.Is(err, syscall.ENOTDIR) { // as with HOME=/dev/null
		err = fs.ErrNotExist
	}
	return token.ErrConfig.Errorf("cannot read %s: %w", name, err).
		WithRemedy("check the path and its permissions")
}

func tooLarge(name string, limit int64) error {
	return token.ErrConfig.Errorf("%s is larger than the limit of %s", name, FormatSize(limit)).
		WithRemedy("check that it is the input you meant")
}

// FormatSize writes a size limit in the largest unit that divides it.
func FormatSize(n int64) string {
	switch {
	case n%(1<<20) == 0:
		return fmt.Sprintf("%d MiB", n>>20)
	case n%(1<<10) == 0:
		return fmt.Sprintf("%d KiB", n>>10)
	default:
		return fmt.Sprintf("%d bytes", n)
	}
}
