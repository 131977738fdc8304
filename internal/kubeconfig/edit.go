package kubeconfig

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig/yamledit"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	maxAttempts = 10 // of an edit that conflicts with another program
	maxLinks    = 40
)

// An Editor changes the files that client-go would read.
type Editor struct {
	Path   string // one file, in place of KUBECONFIG and the default
	Env    environ.Env
	DryRun bool         // write nothing, not even a lock
	Logger *slog.Logger // for a long wait; it may be nil

	// Check, if set, can refuse what client-go would read after an edit.
	Check func(before, after *clientcmdapi.Config) error
}

// A Written is a file that an edit changed, or in a dry run would change.
type Written struct {
	Path   string `json:"path"`
	Backup string `json:"backup,omitempty"`
}

// Edit reads the files, has plan apply changes to their documents, and saves them.
// If another program changes a file meanwhile, it starts again, so plan may run
// several times. client-go's lock is held only to check for that, and to rename.
func (e Editor) Edit(ctx context.Context, plan func([]*File) error) ([]Written, error) {
	paths, err := Paths(e.Path, e.Env)
	if err != nil {
		return nil, err
	}
	e.Logger = cmp.Or(e.Logger, slog.New(slog.DiscardHandler))
	held := editLocks{}
	defer held.release()
	for range maxAttempts {
		files, err := e.readAll(ctx, paths, held)
		if err != nil {
			return nil, err
		}
		if err := plan(files); err != nil {
			return nil, err
		}
		var changed, results []*File
		for _, f := range files {
			result, err := f.render()
			if err != nil {
				return nil, err
			}
			results = append(results, result)
			if result != f {
				changed = append(changed, f)
			}
		}
		if e.Check != nil {
			if err := e.Check(Merge(files), Merge(results)); err != nil {
				return nil, err
			}
		}
		written, err := e.save(ctx, changed, held)
		if !errors.Is(err, errConflict) {
			return written, err
		}
	}
	return nil, token.ErrUnreachable.Errorf("%w, %d times in a row", errConflict, maxAttempts).
		WithRemedy("try again once that program has finished")
}

func (e Editor) readAll(ctx context.Context, paths []string, held editLocks) ([]*File, error) {
	var files []*File
	for _, path := range paths {
		target, err := resolve(path)
		if err != nil {
			return nil, token.ErrConfig.Errorf("cannot follow %s: %w", path, err).WithRemedy("check the path and its links")
		}
		if path == os.DevNull || slices.ContainsFunc(files, func(f *File) bool { return f.target == target }) {
			continue
		}
		if !e.DryRun {
			// client-go writes in place, so a locked file may be half written.
			if err := (&File{Path: path, target: target, logger: e.Logger}).waitUntilUnlocked(ctx, held); err != nil {
				return nil, err
			}
		}
		f, err := read(path, false)
		if err != nil {
			return nil, err
		}
		f.target, f.logger = target, e.Logger
		files = append(files, f)
	}
	if len(files) == 0 {
		return nil, token.ErrConfig.Errorf("%s cannot be edited", os.DevNull).WithRemedy("name a file with --kubeconfig")
	}
	return files, nil
}

// resolve is [filepath.EvalSymlinks] for a file that need not exist yet, and may
// be named by a dangling link.
func resolve(path string) (string, error) { return resolveWithin(path, maxLinks) }

func resolveWithin(path string, links int) (string, error) {
	target, err := filepath.EvalSymlinks(path)
	if err == nil {
		return filepath.Abs(target)
	}
	if !errors.Is(err, fs.ErrNotExist) || filepath.Dir(path) == path || links == 0 {
		return "", err
	}
	dir, err := resolveWithin(filepath.Dir(path), links)
	if err != nil {
		return "", err
	}
	if link, err := os.Readlink(path); err == nil {
		if !filepath.IsAbs(link) {
			link = filepath.Join(dir, link)
		}
		return resolveWithin(link, links-1)
	}
	return filepath.Join(dir, filepath.Base(path)), nil
}

// IsEmpty reports whether the file was missing or had no bytes.
func (f *File) IsEmpty() bool { return len(f.before) == 0 }

// Document returns the file's text. Changes applied to it are saved by [Editor.Edit].
func (f *File) Document() (*yamledit.Document, error) {
	if f.doc == nil {
		doc, err := yamledit.Parse(f.before)
		if err != nil {
			return nil, f.CannotEdit(err)
		}
		f.doc = doc
	}
	return f.doc, nil
}

// CannotEdit returns the error for a file whose layout prevents a lossless edit.
func (f *File) CannotEdit(err error) error {
	return token.ErrConfig.Errorf("%s was left as it is: %w", f.Path, err).
		WithRemedy("edit it by hand, or first rewrite it as plain YAML with: kubectl config view --raw")
}

// render fills f.after, and returns the file that it is, or f if nothing has changed.
func (f *File) render() (result *File, err error) {
	if f.doc == nil {
		return f, nil
	}
	f.after, err = f.doc.Bytes()
	if err != nil {
		return nil, f.CannotEdit(err)
	}
	if bytes.Equal(f.after, f.before) {
		return f, nil
	}
	if len(f.after) > MaxSize {
		return nil, token.ErrConfig.Errorf("%s would grow past the limit of %s", f.Path, safefile.FormatSize(MaxSize)).
			WithRemedy("split it into several files, and list them in KUBECONFIG")
	}
	result, err = Parse(f.Path, f.after)
	if err != nil {
		return nil, f.CannotEdit(errors.New("client-go could not read the result"))
	}
	return result, nil
}

var errConflict = errors.New("another program changed the kubeconfig during the edit")

// save replaces all of the files, unless one has changed since it was read.
func (e Editor) save(ctx context.Context, files []*File, held editLocks) ([]Written, error) {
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
	if e.DryRun || len(files) == 0 {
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

	// Ctrl-C must not leave a lock behind: kubectl cannot clear one.
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if err := withLocks(ctx, files, func() error { return replace(ctx, files) }); err != nil {
		return nil, err
	}
	for _, f := range files {
		// This makes a rename survive a power cut, on the systems that can.
		if dir, err := os.Open(filepath.Dir(f.target)); err == nil {
			_ = dir.Sync()
			_ = dir.Close()
		}
	}
	return written, nil
}

func (f *File) stagedPath() string { return f.inStateDir(filepath.Base(f.target) + ".new") }
func (f *File) backupPath() string { return f.inStateDir(filepath.Base(f.target) + ".backup") }

// stage writes the backup and the new file to the state directory.
func (f *File) stage() error {
	// The kubeconfig may be in a repository, and its backup must stay out.
	if err := safefile.Write(f.inStateDir(".gitignore"), []byte("*\n"), 0o600); err != nil {
		return err
	}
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

func (f *File) cannotWrite(err error) error {
	if errors.Is(err, syscall.EBUSY) {
		return token.ErrConfig.Errorf("cannot replace %s: it is busy, probably because it is mounted into a container", f.Path).
			WithRemedy("mount its directory instead, or edit a copy with --kubeconfig")
	}
	return token.ErrConfig.Errorf("cannot write %s: %w", f.Path, err).
		WithRemedy("check the file, its directory and the disk, or name another file with --kubeconfig")
}
