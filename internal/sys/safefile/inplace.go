package safefile

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// LockExisting takes an advisory lock on a user's own file, and reports whether it
// had to wait. Unlike [Lock], it creates and changes nothing, so it works on a
// read-only disk, but it cannot tell that the holder has stalled.
func LockExisting(ctx context.Context, path string) (unlock func(), waited bool, err error) {
	for delay := firstPoll; ; delay = min(2*delay, slowestPoll) {
		f, err := openToLock(path)
		if err != nil {
			return nil, waited, err
		}
		locked, err := tryLock(f)
		if locked && isAt(f, path) { // or the last holder has just replaced it
			return func() { _ = f.Close() }, waited, nil
		}
		_ = f.Close()
		if err != nil {
			return nil, waited, err
		}
		select {
		case <-ctx.Done():
			return nil, true, ctx.Err()
		case <-time.After(delay):
			waited = true
		}
	}
}

func isAt(f *os.File, path string) bool {
	opened, err := f.Stat()
	current, currentErr := os.Stat(path)
	return cmp.Or(err, currentErr) == nil && os.SameFile(opened, current)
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
		if info, err := os.Stat(path); err != nil || json.Valid(data) || time.Since(info.ModTime()) > patience {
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
