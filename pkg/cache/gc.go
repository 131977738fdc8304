package cache

import (
	"context"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	// Each Save adds two files at most and looks at this many, which keeps the
	// directory small without making one command pay for a large one.
	gcSample = 64

	// A lock, a note, a half-written file or a damaged entry is stale once it has not
	// been modified for this long.
	staleAge = time.Hour
)

// List returns the entries, the soonest to expire first, without their values.
func (d *Dir) List(ctx context.Context) ([]Entry, error) {
	files, err := d.ownFiles()
	if err != nil {
		return nil, err
	}
	var entries []Entry
	for _, file := range files {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if !file.isEntry {
			continue
		}
		if e, ok := d.read(file.key); ok {
			e.Token.Value = ""
			entries = append(entries, e)
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int { return a.Token.Expiry.Compare(b.Token.Expiry) })
	return entries, nil
}

// Clear removes the store's own files and nothing else in the directory. It returns
// how many of them were entries.
func (d *Dir) Clear(ctx context.Context) (int, error) {
	files, err := d.ownFiles()
	removed := 0
	for _, file := range files {
		if ctx.Err() != nil {
			return removed, ctx.Err()
		}
		if !file.isEntry {
			_ = os.Remove(file.path) // it may be in use, and holds no entry
			continue
		}
		switch failure := safefile.Remove(file.path); {
		case errors.Is(failure, fs.ErrNotExist):
		case failure == nil:
			removed++
		case err == nil:
			err = failure
		}
	}
	return removed, err
}

// gc removes a sample of the expired and stale files. It races with other
// writers, and at worst causes a cache miss.
func (d *Dir) gc(now time.Time) {
	files, _ := d.ownFiles()
	rand.Shuffle(len(files), func(i, j int) { files[i], files[j] = files[j], files[i] })
	for _, file := range files[:min(len(files), gcSample)] {
		if d.isExpired(file, now) {
			_ = os.Remove(file.path)
		}
	}
}

func (d *Dir) isExpired(file ownFile, now time.Time) bool {
	if file.isEntry {
		if e, ok := d.read(file.key); ok {
			return e.Token.Expiry.Before(now)
		}
	}
	info, err := os.Lstat(file.path)
	return err == nil && now.Sub(info.ModTime()) > staleAge
}

type ownFile struct {
	path    string
	key     token.Key
	isEntry bool // rather than a lock, a note, or an entry that is still being written
}

// ownFiles lists the files that are named as ours are. Users may point the
// store at a directory that holds other things.
func (d *Dir) ownFiles() ([]ownFile, error) {
	if exists, err := d.check(); !exists {
		return nil, err
	}
	listing, err := os.ReadDir(d.path)
	if err != nil {
		return nil, err
	}
	var files []ownFile
	for _, item := range listing {
		if file, ok := parseName(item.Name()); ok && item.Type().IsRegular() {
			file.path = filepath.Join(d.path, item.Name())
			files = append(files, file)
		}
	}
	return files, nil
}

func parseName(name string) (ownFile, bool) {
	stem, _, _ := strings.Cut(name, ".")
	key, ok := parseKey(stem)
	if !ok {
		return ownFile{}, false
	}
	// Temporary files and fallback locks add a number to the name.
	suffix := name[len(stem):]
	switch strings.TrimRight(suffix, "0123456789") {
	case entrySuffix, entrySuffix + safefile.TempMark, noteSuffix, noteSuffix + safefile.TempMark, lockSuffix, lockSuffix + ".":
		return ownFile{key: key, isEntry: suffix == entrySuffix}, true
	}
	return ownFile{}, false
}
