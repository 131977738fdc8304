package kubeconfig

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"k8s.io/client-go/tools/clientcmd"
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
	DryRun bool // write nothing, not even a lock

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
	var held editLocks
	defer held.release()
	for range maxAttempts {
		files, err := e.readAll(ctx, paths, &held)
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
			if results = append(results, result); result != f {
				changed = append(changed, f)
			}
		}
		if e.Check != nil {
			if err := e.Check(Merge(files), Merge(results)); err != nil {
				return nil, err
			}
		}
		written, err := e.save(ctx, changed, &held)
		if !errors.Is(err, errConflict) {
			return written, err
		}
	}
	return nil, token.ErrUnreachable.Errorf("%w, %d times in a row", errConflict, maxAttempts).
		WithRemedy("try again once that program has finished")
}

func (e Editor) readAll(ctx context.Context, paths []string, held *editLocks) ([]*File, error) {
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
			if err := (&File{Path: path, target: target}).waitUntilUnlocked(ctx, held); err != nil {
				return nil, err
			}
		}
		f, err := read(path, false)
		if err != nil {
			return nil, err
		}
		f.target = target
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

// A File is a kubeconfig as it was read, with the changes planned for it.
type File struct {
	Path   string // as the user gave it
	Exists bool
	Config *clientcmdapi.Config // before the changes

	target string // absolute, with symbolic links followed
	before []byte
	doc    *yamledit.Document // parsed on demand, as most files of a list need no edit
	after  []byte
}

// Parse returns the file that holds data. Its errors are those of [Load].
func Parse(path string, data []byte) (*File, error) {
	config, err := clientcmd.Load(data)
	if err != nil {
		return nil, explain(path, data, err)
	}
	for _, cluster := range config.Clusters {
		cluster.LocationOfOrigin = path
	}
	for _, user := range config.AuthInfos {
		user.LocationOfOrigin = path
	}
	for _, context := range config.Contexts {
		context.LocationOfOrigin = path
	}
	return &File{Path: path, Config: config, before: data}, nil
}

// read treats a missing file as an empty one, unless it is required.
func read(path string, required bool) (*File, error) {
	data, readErr := safefile.Read(path, MaxSize)
	if readErr != nil && (required || !errors.Is(readErr, fs.ErrNotExist)) {
		return nil, readErr
	}
	f, err := Parse(path, data)
	if err != nil {
		return nil, err
	}
	f.Exists = readErr == nil
	return f, nil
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
	if f.after, err = f.doc.Bytes(); err != nil {
		return nil, f.CannotEdit(err)
	}
	if bytes.Equal(f.after, f.before) {
		return f, nil
	}
	if len(f.after) > MaxSize {
		return nil, token.ErrConfig.Errorf("%s would grow past the limit of %s", f.Path, safefile.FormatSize(MaxSize)).
			WithRemedy("split it into several files, and list them in KUBECONFIG")
	}
	if result, err = Parse(f.Path, f.after); err != nil {
		return nil, f.CannotEdit(errors.New("client-go could not read the result"))
	}
	return result, nil
}
