//go:build unix

package kubeconfig

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
)

func stat(t *testing.T, path string) os.FileInfo {
	t.Helper()
	info, err := os.Lstat(path)
	check.NoError(t, err)
	return info
}

func TestAnEditKeepsLinksModeAndOwner(t *testing.T) {
	target := editorOf(t, sample).Path
	check.NoError(t, os.Chmod(target, 0o640))
	if os.Geteuid() == 0 {
		check.NoError(t, os.Chown(target, 1234, 5678))
	}
	before := stat(t, target).Sys().(*syscall.Stat_t)
	dir := t.TempDir()
	link := filepath.Join(dir, "config")
	check.NoError(t, os.Symlink(target, filepath.Join(dir, "hop")))
	check.NoError(t, os.Symlink("hop", link))

	// A list may name one file twice.
	written, err := Editor{Env: listOf(link, target)}.Edit(t.Context(), switchContext)
	check.NoError(t, err)
	check.File(t, target, strings.Replace(sample, "current-context: prod", "current-context: new", 1))
	after := stat(t, target).Sys().(*syscall.Stat_t)
	if stat(t, link).Mode()&os.ModeSymlink == 0 || after.Mode != before.Mode || after.Uid != before.Uid || after.Gid != before.Gid {
		t.Errorf("%+v became %+v", before, after)
	}
	backup := written[0].Backup
	if stat(t, backup).Mode().Perm() != 0o600 || stat(t, filepath.Dir(backup)).Mode().Perm() != 0o700 {
		t.Error("the backup is not private")
	}
}

func TestTheLockOfALinkCountsToo(t *testing.T) {
	link := filepath.Join(t.TempDir(), "config")
	check.NoError(t, os.Symlink(editorOf(t, "").Path, link))
	lockAsClientGo(t, link)
	synctest.Test(t, func(t *testing.T) {
		_, err := Editor{Path: link}.Edit(t.Context(), noChange)
		check.Error(t, err, "holds the lock")
	})
}

func TestADanglingLinkGetsItsFile(t *testing.T) {
	dir := t.TempDir()
	link := filepath.Join(dir, "config")
	check.NoError(t, os.Symlink("new/config", link))
	_, err := Editor{Path: link}.Edit(t.Context(), switchContext)
	check.NoError(t, err)
	if mode := stat(t, filepath.Join(dir, "new", "config")).Mode(); mode != 0o600 || stat(t, link).Mode()&os.ModeSymlink == 0 {
		t.Errorf("the file has mode %v, and the link %v", mode, stat(t, link).Mode())
	}
}

func TestALoopOfLinksIsRefused(t *testing.T) {
	link := filepath.Join(t.TempDir(), "config")
	check.NoError(t, os.Symlink("missing/../config", link))
	_, err := Editor{Path: link}.Edit(t.Context(), switchContext)
	check.Error(t, err, "cannot follow")
}

func TestAMountedFileIsNamedAsTheCause(t *testing.T) {
	err := (&File{Path: "config"}).cannotWrite(&os.LinkError{Op: "rename", Err: syscall.EBUSY})
	check.Error(t, err, "config", "mounted")
}

func TestWhatCannotBeReplacedFaithfullyIsRefused(t *testing.T) {
	for want, prepare := range map[string]func(path string){
		"hard links": func(path string) { check.NoError(t, os.Link(path, path+".twin")) },
		"others can write": func(path string) {
			dir := filepath.Join(filepath.Dir(path), stateDirName())
			check.NoError(t, os.Mkdir(dir, 0o700))
			check.NoError(t, os.Chmod(dir, 0o777))
		},
		"permission denied": func(path string) { check.NoError(t, os.Chmod(path, 0o400)) },
	} {
		if want == "permission denied" && os.Geteuid() == 0 {
			continue
		}
		e := editorOf(t, "# mine\n")
		prepare(e.Path)
		_, err := e.Edit(t.Context(), switchContext)
		check.Error(t, err, want)
		check.File(t, e.Path, "# mine\n")
	}
}
