package kubeconfig

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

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
	if err := makeStateDir(f); err != nil {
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

	if err := cleanStateDir(filepath.Dir(path)); err != nil {
		return f.cannotWrite(err)
	}
	return nil
}

func (held *editLocks) release() {
	for _, lock := range *held {
		_ = lock.Unlock()
	}
}

func makeStateDir(f *File) error {
	dir := f.inStateDir("")
	// Where nothing is private, the directory is as safe as the kubeconfig's own.
	if err := safefile.MakePrivateDir(dir); err != nil && !safefile.LacksPermissions(dir) {
		return err
	}
	return nil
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
