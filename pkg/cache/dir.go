package cache

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A key's files are named by the key in hex, and one of these.
const (
	entrySuffix = ".entry"
	lockSuffix  = ".lock"
	noteSuffix  = ".note"
)

// Dir is a [Store] that a user's processes share: a private directory with one
// file for each key. It refuses a directory that anyone else could write to.
type Dir struct {
	noteHolder
	path string
}

var _ Store = (*Dir)(nil)

// NewDir returns the store at path. The directory is created, with mode 0700, when
// there is something to put in it.
func NewDir(path string) *Dir {
	d := &Dir{path: path}
	d.noteHolder = wait.HoldNotes(dirNotes{d})
	return d
}

// Load implements [Store]. It takes no lock.
func (d *Dir) Load(_ context.Context, key token.Key) (Entry, bool, error) {
	if exists, err := d.check(); !exists {
		return Entry{}, false, err
	}
	e, found := d.read(key)
	return e, found, nil
}

// Save implements [Store]. It also removes some entries that have expired.
func (d *Dir) Save(_ context.Context, e Entry) error {
	data, err := e.MarshalBinary()
	if err != nil {
		return err
	}
	if len(data) > maxEntrySize {
		return fmt.Errorf("the entry is larger than the limit of %s", safefile.FormatSize(maxEntrySize))
	}
	return d.write(d.file(e.Token.Key, entrySuffix), data)
}

func (d *Dir) write(file string, data []byte) error {
	if err := safefile.MakePrivateDir(d.path); err != nil {
		return err
	}
	d.gc(time.Now())
	return safefile.Write(file, data, 0o600)
}

// Delete removes the entry under key. It is no error if there is none.
func (d *Dir) Delete(_ context.Context, key token.Key) error {
	if err := safefile.Remove(d.file(key, entrySuffix)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Lock implements [Store]. If the process that holds the lock dies or stalls for
// 3 seconds, a waiting process takes over.
func (d *Dir) Lock(ctx context.Context, key token.Key) (unlock func(), err error) {
	if err := safefile.MakePrivateDir(d.path); err != nil {
		return nil, err
	}
	return safefile.Lock(ctx, d.file(key, lockSuffix))
}

func (d *Dir) file(key token.Key, suffix string) string {
	return filepath.Join(d.path, key.String()+suffix)
}

// check reports whether the directory is there and can be trusted.
func (d *Dir) check() (exists bool, err error) {
	err = safefile.CheckPrivateDir(d.path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// read treats a file that it cannot read as absent, so that Save repairs it.
func (d *Dir) read(key token.Key) (Entry, bool) {
	data, err := safefile.Read(d.file(key, entrySuffix), maxEntrySize)
	var e Entry
	if err != nil || e.UnmarshalBinary(data) != nil || e.Token.Key != key {
		return Entry{}, false
	}
	return e, true
}
