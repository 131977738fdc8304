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
	maxAttempts = 10 // at an edit, when someone else changes a file meanwhile
	maxLinks    = 40
)

// An Editor changes the files that client-go would read.
type Editor struct {
	Path   string // one file, in place of KUBECONFIG and the default
	Env    environ.Env
	DryRun bool // write nothing, not even a lock
}

// A Written is a file that an edit changed, or in a dry run would change.
type Written struct {
	Path   string `json:"path"`
	Backup string `json:"backup,omitempty"`
}

// A file is a kubeconfig as it was read, with the changes planned for it.
type file struct {
	path   string // as the user gave it
	target string // absolute, with symbolic links followed
	exists bool
	before []byte
	config *clientcmdapi.Config
	doc    *yamledit.Document // parsed by root, as most files of a list need no edit
	after  []byte
}

// edit reads the files, has plan apply changes to them, and saves those. All the
// slow work happens outside client-go's lock, which is held only to see that the
// files are still as they were read, and to rename the new ones over them.
func (e Editor) edit(ctx context.Context, plan func([]*file) error) ([]Written, error) {
	paths, err := Paths(e.Path, e.Env)
	if err != nil {
		return nil, err
	}
	var held workspaces
	defer held.release()
	for range maxAttempts {
		files, err := e.readAll(ctx, paths, &held)
		if err != nil {
			return nil, err
		}
		if err := plan(files); err != nil {
			return nil, err
		}
		changed, err := renderChanged(files)
		if err != nil {
			return nil, err
		}
		written, err := e.save(ctx, changed, &held)
		if !errors.Is(err, errChangedMeanwhile) {
			return written, err
		}
	}
	return nil, token.ErrUnreachable.Errorf("%w, %d times over", errChangedMeanwhile, maxAttempts).
		WithRemedy("try again once that program has finished")
}

func (e Editor) readAll(ctx context.Context, paths []string, held *workspaces) ([]*file, error) {
	var files []*file
	for _, path := range paths {
		target, err := resolve(path)
		if err != nil {
			return nil, token.ErrConfig.Errorf("cannot follow %s: %w", path, err).WithRemedy("check the path and its links")
		}
		if path == os.DevNull || slices.ContainsFunc(files, func(f *file) bool { return f.target == target }) {
			continue
		}
		f := &file{path: path, target: target}
		if !e.DryRun {
			// client-go writes in place, so a locked file may be half written.
			if err := f.awaitUnlocked(ctx, held); err != nil {
				return nil, err
			}
		}
		if err := f.read(); err != nil {
			return nil, err
		}
		files = append(files, f)
	}
	if len(files) == 0 {
		return nil, token.ErrConfig.Errorf("%s cannot be edited", os.DevNull).WithRemedy("name a file with --kubeconfig")
	}
	return files, nil
}

// resolve is [filepath.EvalSymlinks] for a file that need not exist yet, and may
// be named by a link that leads nowhere until it does.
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

func (f *file) read() (err error) {
	f.before, err = safefile.Read(f.path, MaxSize)
	if f.exists = err == nil; !f.exists && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	f.config, err = decode(f.path, f.before)
	return err
}

func (f *file) root() (*yamledit.Node, error) {
	if f.doc == nil {
		doc, err := yamledit.Parse(f.before)
		if err != nil {
			return nil, f.cannotEdit(err)
		}
		f.doc = doc
	}
	return f.doc.Root(), nil
}

func (f *file) cannotEdit(err error) error {
	return token.ErrConfig.Errorf("%s was left as it is: %w", f.path, err).
		WithRemedy("edit it by hand, or write it out plainly first with: kubectl config view --raw")
}

func renderChanged(files []*file) (changed []*file, err error) {
	for _, f := range files {
		if f.doc == nil {
			continue
		}
		if f.after, err = f.doc.Bytes(); err != nil {
			return nil, f.cannotEdit(err)
		}
		if bytes.Equal(f.after, f.before) {
			continue
		}
		if len(f.after) > MaxSize {
			return nil, token.ErrConfig.Errorf("%s would grow past the limit of %s", f.path, safefile.FormatSize(MaxSize)).
				WithRemedy("split it into several files, and list them in KUBECONFIG")
		}
		if _, err := clientcmd.Load(f.after); err != nil {
			return nil, f.cannotEdit(errors.New("client-go could not read the result"))
		}
		changed = append(changed, f)
	}
	return changed, nil
}

// merged is what client-go makes of the files.
func merged(files []*file) *clientcmdapi.Config {
	configs := make([]*clientcmdapi.Config, len(files))
	for i, f := range files {
		configs[i] = f.config
	}
	return merge(configs)
}
