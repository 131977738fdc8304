package kubeconfig

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// client-go locks FILE by creating an empty FILE.lock, and nothing tells a live
// one from one that a kill left. So we never remove theirs. Ours is marked with
// the path of the guard, and exists only while we hold that: whoever has the
// guard and finds the mark knows that its maker is dead.
const (
	lockSuffix   = ".lock"
	lockPoll     = 10 * time.Millisecond
	lockPatience = 5 * time.Second
)

func (f *file) lockMark() string {
	return f.inWorkspace(guardName)
}

// lockPaths has two members for a link, as client-go locks the name it was given.
func (f *file) lockPaths() []string {
	paths := []string{f.target + lockSuffix}
	if dir, err := resolve(filepath.Dir(f.path)); err == nil {
		if given := filepath.Join(dir, filepath.Base(f.path)); given != f.target {
			paths = append(paths, given+lockSuffix)
		}
	}
	return paths
}

func (f *file) isOurLock(path string) bool {
	mark := f.lockMark()
	if link, err := os.Readlink(path); err == nil {
		return link == mark
	}
	content, err := safefile.Read(path, int64(len(mark)))
	return err == nil && string(content) == mark
}

// awaitUnlocked waits out other programs' locks, and clears one of ours that a
// kill left, which would otherwise block kubectl too.
func (f *file) awaitUnlocked(ctx context.Context, held *workspaces) error {
	return whileLocked(ctx, func() error {
		for _, path := range f.lockPaths() {
			if f.isOurLock(path) {
				if err := held.acquire(ctx, f); err != nil {
					return err
				}
				f.clearDeadLock(path)
			}
			if _, err := os.Lstat(path); err == nil {
				return lockedError(path)
			}
		}
		return nil
	})
}

// clearDeadLock needs the guard to be held.
func (f *file) clearDeadLock(path string) {
	if f.isOurLock(path) {
		_ = os.Remove(path)
	}
}

// withLocks runs do under the locks of all the files, whose guards must be held.
// It holds none while it waits for another, since a kill would leave it behind.
func withLocks(ctx context.Context, files []*file, do func() error) error {
	paths := make([][]string, len(files))
	for i, f := range files {
		paths[i] = f.lockPaths()
	}
	return whileLocked(ctx, func() error {
		for i, f := range files {
			for _, path := range paths[i] {
				if err := f.tryLock(path); err != nil {
					return err
				}
				defer os.Remove(path)
			}
		}
		return do()
	})
}

func (f *file) tryLock(path string) error {
	f.clearDeadLock(path)
	switch err := f.createLock(path); {
	case errors.Is(err, fs.ErrExist):
		return lockedError(path)
	case err != nil:
		return f.cannotWrite(err)
	}
	return nil
}

// createLock makes a symbolic link where it can, because that is created and
// marked in one step, with no moment between for a kill.
func (f *file) createLock(path string) error {
	err := os.Symlink(f.lockMark(), path)
	if err == nil || errors.Is(err, fs.ErrExist) {
		return err
	}
	lock, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = lock.WriteString(f.lockMark())
	if err = errors.Join(err, lock.Close()); err != nil {
		_ = os.Remove(path)
	}
	return err
}

// A lockedError is the path of a lock that is taken.
type lockedError string

func (e lockedError) Error() string { return "another program holds the lock " + string(e) }

func whileLocked(ctx context.Context, try func() error) error {
	for start := time.Now(); ; {
		err := try()
		lock, taken := errors.AsType[lockedError](err)
		if !taken {
			return err
		}
		if time.Since(start) > lockPatience {
			return token.ErrUnreachable.Errorf("%w", err).
				WithRemedy("if no kubectl or like program is running, one was killed; run: rm %s", shellword.Join(string(lock)))
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(lockPoll):
		}
	}
}
