package kubeconfig

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// client-go locks FILE by creating an empty FILE.lock. A live one cannot be told
// from one that a killed process left, so we never remove another program's. Ours
// holds a marker, the path of the edit lock, and exists only while we hold the edit
// lock: a process that has the edit lock and finds the marker knows that it is stale.
const (
	lockSuffix  = ".lock"
	lockPoll    = 10 * time.Millisecond
	lockTimeout = 5 * time.Second
)

func (f *File) lockMarker() string {
	return f.inStateDir(editLockName)
}

// lockPaths returns two paths for a link, as client-go locks the name it was given.
func (f *File) lockPaths() []string {
	paths := []string{f.target + lockSuffix}
	if dir, err := resolve(filepath.Dir(f.Path)); err == nil {
		if given := filepath.Join(dir, filepath.Base(f.Path)); given != f.target {
			paths = append(paths, given+lockSuffix)
		}
	}
	return paths
}

func (f *File) isOurLock(path string) bool {
	marker := f.lockMarker()
	if link, err := os.Readlink(path); err == nil {
		return link == marker
	}
	content, err := safefile.Read(path, int64(len(marker)))
	return err == nil && string(content) == marker
}

// waitUntilUnlocked waits for other programs' locks, and removes a stale one of
// ours, which would otherwise block kubectl too.
func (f *File) waitUntilUnlocked(ctx context.Context, held *editLocks) error {
	return retryWhileLocked(ctx, func() error {
		for _, path := range f.lockPaths() {
			if f.isOurLock(path) {
				if err := held.acquire(ctx, f); err != nil {
					return err
				}
				f.removeStaleLock(path)
			}
			if _, err := os.Lstat(path); err == nil {
				return lockedError(path)
			}
		}
		return nil
	})
}

// removeStaleLock needs the edit lock to be held.
func (f *File) removeStaleLock(path string) {
	if f.isOurLock(path) {
		_ = os.Remove(path)
	}
}

// withLocks runs do under the locks of all the files, whose edit locks must be held.
// It holds none while it waits for another, since a kill would leave it behind.
func withLocks(ctx context.Context, files []*File, do func() error) error {
	paths := make([][]string, len(files))
	for i, f := range files {
		paths[i] = f.lockPaths()
	}
	return retryWhileLocked(ctx, func() error {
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

func (f *File) tryLock(path string) error {
	f.removeStaleLock(path)
	switch err := f.createLock(path); {
	case errors.Is(err, fs.ErrExist):
		return lockedError(path)
	case err != nil:
		return f.cannotWrite(err)
	}
	return nil
}

// createLock makes a symbolic link where it can, because that creates the lock and
// its marker atomically.
func (f *File) createLock(path string) error {
	err := os.Symlink(f.lockMarker(), path)
	if err == nil || errors.Is(err, fs.ErrExist) {
		return err
	}
	lock, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = lock.WriteString(f.lockMarker())
	if err = errors.Join(err, lock.Close()); err != nil {
		_ = os.Remove(path)
	}
	return err
}

// A lockedError is the path of a lock that is taken.
type lockedError string

func (e lockedError) Error() string { return "another program holds the lock " + string(e) }

func retryWhileLocked(ctx context.Context, try func() error) error {
	for start := time.Now(); ; {
		err := try()
		lock, taken := errors.AsType[lockedError](err)
		if !taken {
			return err
		}
		if time.Since(start) > lockTimeout {
			return token.ErrUnreachable.Errorf("%w", err).
				WithRemedy("if no kubectl or similar program is running, the lock is stale; run: %s", shellword.Remove(string(lock)))
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(lockPoll):
		}
	}
}

// The state directory is a private one beside a kubeconfig, and so on its file system.
// It holds the backup, the new file until it is renamed, and the edit lock, which
// serializes our own edits and which the system releases when its holder dies.
const (
	stateDirPrefix  = ".kube-cloud-auth"
	editLockName    = "guard"
	editLockTimeout = time.Minute
)

// stateDirName differs by user, since kubeconfigs also live in shared directories.
func stateDirName() string {
	if uid := os.Geteuid(); uid >= 0 {
		return stateDirPrefix + "-" + strconv.Itoa(uid)
	}
	return stateDirPrefix
}

func (f *File) inStateDir(name string) string {
	return filepath.Join(filepath.Dir(f.target), stateDirName(), name)
}

// editLocks are the edit locks that this process holds.
type editLocks []*flock.Flock

// acquire never takes over from a stalled holder, unlike [safefile.Lock]:
// a lost edit costs more than a wait.
func (held *editLocks) acquire(ctx context.Context, f *File) error {
	path := f.inStateDir(editLockName)
	if slices.ContainsFunc(*held, func(lock *flock.Flock) bool { return lock.Path() == path }) {
		return nil
	}
	// Where nothing is private, the directory is as safe as the kubeconfig's own.
	dir := filepath.Dir(path)
	if err := safefile.MakePrivateDir(dir); err != nil && !safefile.LacksPermissions(dir) {
		return f.cannotWrite(err)
	}

	ctx, cancel := context.WithTimeout(ctx, editLockTimeout)
	defer cancel()
	lock := flock.New(path, flock.SetPermissions(0o600))
	if _, err := lock.TryLockContext(ctx, lockPoll); errors.Is(err, context.DeadlineExceeded) {
		return token.ErrUnreachable.Errorf("another kube-cloud-auth is still editing %s", f.Path).
			WithRemedy("let it finish, or end it")
	} else if err != nil {
		return f.cannotWrite(err)
	}
	*held = append(*held, lock)

	if err := cleanStateDir(dir); err != nil {
		return f.cannotWrite(err)
	}
	return nil
}

func (held *editLocks) release() {
	for _, lock := range *held {
		_ = lock.Unlock()
	}
}

// cleanStateDir removes what a killed edit left, and keeps backups out of
// git if the kubeconfig is in a repository.
func cleanStateDir(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := entry.Name()
		if !strings.HasSuffix(name, ".backup") && (strings.Contains(name, safefile.TempMark) || strings.HasSuffix(name, ".new")) {
			_ = os.Remove(filepath.Join(dir, name))
		}
	}
	return safefile.Write(filepath.Join(dir, ".gitignore"), []byte("*\n"), 0o600)
}
