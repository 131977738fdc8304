//go:build unix

package kubeconfig

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"testing/synctest"
)

func stat(t *testing.T, path string) os.FileInfo {
	t.Helper()
	info, err := os.Lstat(path)
	check(t, err)
	return info
}

func TestAnEditKeepsLinksModeAndOwner(t *testing.T) {
	target := editorOf(t, fixture(t, "peers.yaml")).Path
	check(t, os.Chmod(target, 0o640))
	if os.Geteuid() == 0 {
		check(t, os.Chown(target, 1234, 5678))
	}
	before := stat(t, target).Sys().(*syscall.Stat_t)
	dir := t.TempDir()
	link := filepath.Join(dir, "config")
	check(t, os.Symlink(target, filepath.Join(dir, "hop")))
	check(t, os.Symlink("hop", link))

	// A list may name one file twice.
	report := convert(t, Editor{Env: listOf(link, target)})
	wantText(t, target, fixture(t, "converted.yaml"))
	after := stat(t, target).Sys().(*syscall.Stat_t)
	if stat(t, link).Mode()&os.ModeSymlink == 0 || after.Mode != before.Mode || after.Uid != before.Uid || after.Gid != before.Gid {
		t.Errorf("%+v became %+v", before, after)
	}
	backup := report.Files[0].Backup
	if stat(t, backup).Mode().Perm() != 0o600 || stat(t, filepath.Dir(backup)).Mode().Perm() != 0o700 {
		t.Error("the backup is not private")
	}
}

func TestTheLockOfALinkCountsToo(t *testing.T) {
	link := filepath.Join(t.TempDir(), "config")
	check(t, os.Symlink(editorOf(t, "").Path, link))
	lockAsClientGo(t, link)
	synctest.Test(t, func(t *testing.T) {
		_, err := Editor{Path: link}.Convert(t.Context(), self, nil)
		wantError(t, err, "holds the lock")
	})
}

func TestALinkToNothingGetsItsFile(t *testing.T) {
	dir := t.TempDir()
	link := filepath.Join(dir, "config")
	check(t, os.Symlink("new/config", link))
	add(t, Editor{Path: link}, entry("a"))
	if mode := stat(t, filepath.Join(dir, "new", "config")).Mode(); mode != 0o600 || stat(t, link).Mode()&os.ModeSymlink == 0 {
		t.Errorf("the file has mode %v, and the link %v", mode, stat(t, link).Mode())
	}
}

func TestALoopOfLinksIsRefused(t *testing.T) {
	link := filepath.Join(t.TempDir(), "config")
	check(t, os.Symlink("missing/../config", link))
	_, err := Editor{Path: link}.Add(t.Context(), []Entry{entry("a")}, true, lowestPort)
	wantError(t, err, "cannot follow")
}

func TestAMountedFileIsNamedAsTheCause(t *testing.T) {
	err := (&file{path: "config"}).cannotWrite(&os.LinkError{Op: "rename", Err: syscall.EBUSY})
	wantError(t, err, "config", "mounted")
}

func TestWhatCannotBeReplacedFaithfullyIsRefused(t *testing.T) {
	for want, spoil := range map[string]func(path string){
		"hard links": func(path string) { check(t, os.Link(path, path+".twin")) },
		"others can write": func(path string) {
			dir := filepath.Join(filepath.Dir(path), workspaceName())
			check(t, os.Mkdir(dir, 0o700))
			check(t, os.Chmod(dir, 0o777))
		},
		"permission denied": func(path string) { check(t, os.Chmod(path, 0o400)) },
	} {
		if want == "permission denied" && os.Geteuid() == 0 {
			continue
		}
		e := editorOf(t, "# mine\n")
		spoil(e.Path)
		_, err := e.Add(t.Context(), []Entry{entry("a")}, true, lowestPort)
		wantError(t, err, want)
		wantText(t, e.Path, "# mine\n")
	}
}
