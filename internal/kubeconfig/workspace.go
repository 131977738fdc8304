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

// A workspace is a private directory beside a kubeconfig, and so on its file system.
// It holds the backup, the new file until it is renamed, and the guard: a lock
// that makes our own edits take turns, and that the system frees when one dies.
const (
	workspacePrefix = ".kube-cloud-auth"
	guardName       = "guard"
	guardPatience   = time.Minute
)

// workspaceName differs by user, since kubeconfigs also live in shared directories.
func workspaceName() string {
	if uid := os.Geteuid(); uid >= 0 {
		return workspacePrefix + "-" + strconv.Itoa(uid)
	}
	return workspacePrefix
}

func (f *file) inWorkspace(name string) string {
	return filepath.Join(filepath.Dir(f.target), workspaceName(), name)
}

// workspaces are those whose guard this process holds.
type workspaces []*flock.Flock

// acquire never passes over a holder that seems frozen, as [safefile.Lock] does:
// a lost edit costs more than a wait.
func (held *workspaces) acquire(ctx context.Context, f *file) error {
	path := f.inWorkspace(guardName)
	if slices.ContainsFunc(*held, func(guard *flock.Flock) bool { return guard.Path() == path }) {
		return nil
	}
	if err := makeWorkspace(f); err != nil {
		return f.cannotWrite(err)
	}

	ctx, cancel := context.WithTimeout(ctx, guardPatience)
	defer cancel()
	guard := flock.New(path, flock.SetPermissions(0o600))
	if _, err := guard.TryLockContext(ctx, lockPoll); errors.Is(err, context.DeadlineExceeded) {
		return token.ErrUnreachable.Errorf("another kube-cloud-auth is still editing %s", f.path).
			WithRemedy("let it finish, or end it")
	} else if err != nil {
		return f.cannotWrite(err)
	}
	*held = append(*held, guard)

	if err := tidyWorkspace(filepath.Dir(path)); err != nil {
		return f.cannotWrite(err)
	}
	return nil
}

func (held *workspaces) release() {
	for _, guard := range *held {
		_ = guard.Unlock()
	}
}

func makeWorkspace(f *file) error {
	dir := f.inWorkspace("")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	// On a file system with no modes, such as a Windows drive under WSL, nothing
	// is private, and the workspace is no worse off than the kubeconfig's directory.
	if parent, err := os.Stat(filepath.Dir(dir)); err == nil && os.Geteuid() >= 0 && parent.Mode() == os.ModeDir|os.ModePerm {
		if info, err := os.Lstat(dir); err == nil && info.Mode() == parent.Mode() {
			return nil
		}
	}
	return safefile.CheckPrivateDir(dir)
}

// tidyWorkspace removes what a killed edit left, and keeps backups out of the
// repository of those who have their kubeconfig in one.
func tidyWorkspace(dir string) error {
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
