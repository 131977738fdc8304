package kubeconfig

import (
	"bytes"
	"errors"
	"io/fs"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig/yamledit"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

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

// render fills f.after, and reports whether it differs from the file as it was read.
func (f *File) render() (changed bool, err error) {
	if f.doc == nil {
		return false, nil
	}
	if f.after, err = f.doc.Bytes(); err != nil {
		return false, f.CannotEdit(err)
	}
	if bytes.Equal(f.after, f.before) {
		return false, nil
	}
	if len(f.after) > MaxSize {
		return false, token.ErrConfig.Errorf("%s would grow past the limit of %s", f.Path, safefile.FormatSize(MaxSize)).
			WithRemedy("split it into several files, and list them in KUBECONFIG")
	}
	if _, err := clientcmd.Load(f.after); err != nil {
		return false, f.CannotEdit(errors.New("client-go could not read the result"))
	}
	return true, nil
}
