package kubeconfig

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

var errConflict = errors.New("another program changed the kubeconfig during the edit")

// save replaces all of the files, unless one has changed since it was read.
func (e Editor) save(ctx context.Context, files []*File, held *editLocks) ([]Written, error) {
	// Every process locks in the same order, to avoid a deadlock.
	slices.SortFunc(files, func(a, b *File) int { return strings.Compare(a.target, b.target) })
	written := make([]Written, len(files))
	for i, f := range files {
		if !f.Exists && strings.HasPrefix(filepath.ToSlash(f.Path), "~/") {
			return nil, token.ErrConfig.Errorf(`%s would go into a new directory named "~": neither the shell nor kubectl expands it here`, f.Path).
				WithRemedy("write $HOME in place of ~, in KUBECONFIG or --kubeconfig")
		}
		written[i].Path = f.Path
	}
	if e.DryRun {
		return written, nil
	}

	for i, f := range files {
		if err := held.acquire(ctx, f); err != nil {
			return nil, err
		}
		defer os.Remove(f.stagedPath())
		if err := f.stage(); err != nil {
			return nil, f.cannotWrite(err)
		}
		if f.Exists {
			written[i].Backup = f.backupPath()
		}
	}
	if err := commit(ctx, files); err != nil {
		return nil, err
	}
	for _, f := range files {
		syncDir(filepath.Dir(f.target))
	}
	return written, nil
}

func (f *File) stagedPath() string { return f.inStateDir(filepath.Base(f.target) + ".new") }
func (f *File) backupPath() string { return f.inStateDir(filepath.Base(f.target) + ".backup") }

// stage writes the backup and the new file to the state directory.
func (f *File) stage() error {
	if !f.Exists {
		return safefile.WriteDurable(f.stagedPath(), f.after, 0o600)
	}
	// Renaming would bypass the file's own permissions.
	old, err := os.OpenFile(f.target, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	info, err := old.Stat()
	if err := errors.Join(err, old.Close()); err != nil {
		return err
	}
	if err := safefile.WriteDurable(f.stagedPath(), f.after, info.Mode().Perm()); err != nil {
		return err
	}
	if err := safefile.KeepOwner(f.stagedPath(), f.target); err != nil {
		return err
	}
	return safefile.WriteDurable(f.backupPath(), f.before, 0o600)
}

func commit(ctx context.Context, files []*File) error {
	// Ctrl-C must not leave a lock behind: kubectl cannot clear one.
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	return withLocks(ctx, files, func() error { return replace(ctx, files) })
}

// replace runs under client-go's lock. It is short, as a kill would leave that lock behind.
func replace(ctx context.Context, files []*File) error {
	for _, f := range files {
		now, err := safefile.Read(f.target, MaxSize)
		if errors.Is(err, fs.ErrNotExist) == f.Exists || !bytes.Equal(now, f.before) {
			return errConflict
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	for _, f := range files {
		if err := safefile.Rename(f.stagedPath(), f.target); err != nil {
			return f.cannotWrite(err)
		}
	}
	return nil
}

// syncDir makes a rename survive a power cut, on the systems that can.
func syncDir(path string) {
	if dir, err := os.Open(path); err == nil {
		_ = dir.Sync()
		_ = dir.Close()
	}
}

func (f *File) cannotWrite(err error) error {
	if errors.Is(err, syscall.EBUSY) {
		return token.ErrConfig.Errorf("cannot replace %s: it is busy, probably because it is mounted into a container", f.Path).
			WithRemedy("mount its directory instead, or edit a copy with --kubeconfig")
	}
	return token.ErrConfig.Errorf("cannot write %s: %w", f.Path, err).
		WithRemedy("check the file, its directory and the disk, or name another file with --kubeconfig")
}
