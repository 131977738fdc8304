package kubeconfig

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/gofrs/flock"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// client-go locks FILE by creating an empty FILE.lock. A live one cannot be told
// from one that a killed process left, so we never remove another program's. Ours
// holds a marker, the path of the edit lock, and exists only while we hold the edit
// lock: a process that has the edit lock and finds the marker knows that it is stale.
const (
	lockSuffix  = ".lock"
	lockTimeout = 5 * time.Second
)

func (f *File) lockMarker() string { return f.inStateDir(editLockName) }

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
func (f *File) waitUntilUnlocked(ctx context.Context, held editLocks) error {
	return f.retryWhileLocked(ctx, func() (taken string, _ error) {
		for _, path := range f.lockPaths() {
			if f.isOurLock(path) {
				if err := held.acquire(ctx, f); err != nil {
					return "", err
				}
			}
			if _, err := os.Lstat(path); err == nil {
				return path, nil
			}
		}
		return "", nil
	})
}

// withLocks runs do under the locks of all the files, whose edit locks must be held.
// It holds none while it waits for another, since a kill would leave it behind.
func withLocks(ctx context.Context, files []*File, do func() error) error {
	return files[0].retryWhileLocked(ctx, func() (taken string, _ error) {
		for _, f := range files {
			for _, path := range f.lockPaths() {
				switch err := f.createLock(path); {
				case errors.Is(err, fs.ErrExist):
					return path, nil
				case err != nil:
					return "", f.cannotWrite(err)
				}
				defer os.Remove(path)
			}
		}
		return "", do()
	})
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

// retryWhileLocked calls try until it names no lock that is taken.
func (f *File) retryWhileLocked(ctx context.Context, try func() (taken string, err error)) error {
	defer wait.Announce(ctx, f.logger, "the lock on the kubeconfig")()
	start := time.Now()
	return safefile.Poll(ctx, func() (bool, error) {
		taken, err := try()
		if taken != "" && time.Since(start) > lockTimeout {
			err = token.ErrUnreachable.Errorf("another program holds the lock %s", taken).
				WithRemedy("if no kubectl or similar program is running, the lock is stale; run: %s", shellword.Remove(taken))
		}
		return taken == "", err
	})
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

// editLocks are the edit locks that this process holds, by path.
type editLocks map[string]*flock.Flock

// acquire takes f's edit lock, and removes what a killed edit has left. Unlike
// [safefile.Lock], it never takes over from a stalled holder: a lost edit costs
// more than a wait.
func (held editLocks) acquire(ctx context.Context, f *File) error {
	// Where nothing is private, the directory is as safe as the kubeconfig's own.
	dir, path := f.inStateDir(""), f.inStateDir(editLockName)
	if err := safefile.MakePrivateDir(dir); err != nil && !safefile.LacksPermissions(dir) {
		return f.cannotWrite(err)
	}
	if held[path] == nil {
		held[path] = flock.New(path, flock.SetPermissions(0o600))
	}

	ctx, cancel := context.WithTimeout(ctx, editLockTimeout)
	defer cancel()
	defer wait.Announce(ctx, f.logger, "another kube-cloud-auth that is editing "+f.Path+"; let it finish, or end it")()
	switch err := safefile.Poll(ctx, held[path].TryLock); {
	case errors.Is(err, context.DeadlineExceeded):
		return token.ErrUnreachable.Errorf("another kube-cloud-auth is still editing %s", f.Path).
			WithRemedy("let it finish, or end it")
	case err != nil:
		return f.cannotWrite(err)
	}

	for _, lock := range f.lockPaths() {
		if f.isOurLock(lock) {
			_ = os.Remove(lock)
		}
	}
	halfWritten, _ := fs.Glob(os.DirFS(dir), "*"+safefile.TempMark+"*[0-9]")
	for _, name := range halfWritten {
		_ = os.Remove(f.inStateDir(name))
	}
	return nil
}

func (held editLocks) release() {
	for _, lock := range held {
		_ = lock.Unlock()
	}
}
