package cache

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A key's files are named by [fileID] in hex, and one of these.
const (
	entrySuffix = ".entry"
	lockSuffix  = ".lock"
	noteSuffix  = ".note"
)

// Dir is a [Store] that a user's processes share: a private directory with one
// file for each key. It refuses a directory that anyone else could write to.
//
// Each value is encrypted with a key that is derived from its [token.Key], which
// is not stored. So reading an entry takes the secrets that went into that Key.
type Dir struct {
	noteHolder
	path   string
	suffix string // of its entries' files
}

var _ Store = (*Dir)(nil)

// NewDir returns the store at path. The directory is created, with mode 0700, when
// there is something to put in it.
func NewDir(path string) *Dir {
	return &Dir{wait.HoldNotes[Store](&Dir{path: path, suffix: noteSuffix}), path, entrySuffix}
}

// Load implements [Store]. It takes no lock.
func (d *Dir) Load(_ context.Context, key token.Key) (Entry, bool, error) {
	if exists, err := d.check(); !exists {
		return Entry{}, false, err
	}
	e, found := read(d.file(fileID(key), d.suffix), d.suffix, format2)
	if !found {
		e, found = read(d.file(key, d.suffix), d.suffix, format1)
		return e, found, nil
	}
	value, err := cipherFor(key).Open(nil, nil, []byte(e.Token.Value), nil)
	e.Token.Key, e.Token.Value = key, string(value)
	return e, err == nil, nil
}

// Save implements [Store]. It also removes some entries that have expired.
func (d *Dir) Save(_ context.Context, e Entry) error {
	key := e.Token.Key
	e.Token.Key = fileID(key)
	e.Token.Value = string(cipherFor(key).Seal(nil, nil, []byte(e.Token.Value), nil))
	data, err := e.marshal(format2)
	if err != nil {
		return err
	}
	if len(data) > maxEntrySize {
		return fmt.Errorf("the entry is larger than the limit of %s", safefile.FormatSize(maxEntrySize))
	}
	if err := safefile.MakePrivateDir(d.path); err != nil {
		return err
	}
	d.gc()
	_ = os.Remove(d.file(key, d.suffix)) // in format 1, the name gives the key away
	return safefile.Write(d.file(e.Token.Key, d.suffix), data, 0o600)
}

// fileID and cipherFor are independent one-way derivations of a key.
func fileID(key token.Key) token.Key { return token.NewKey("cache/name", key.String()) }

func cipherFor(key token.Key) cipher.AEAD {
	secret := token.NewKey("cache/cipher", key.String())
	block, _ := aes.NewCipher(secret[:]) // neither fails for a key of this size
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}

// Lock implements [Store]. If the process that holds the lock dies or stalls for
// 3 seconds, a waiting process takes over.
func (d *Dir) Lock(ctx context.Context, key token.Key) (unlock func(), err error) {
	if err := safefile.MakePrivateDir(d.path); err != nil {
		return nil, err
	}
	return safefile.Lock(ctx, d.file(fileID(key), lockSuffix))
}

func (d *Dir) file(id token.Key, suffix string) string {
	return filepath.Join(d.path, id.String()+suffix)
}

// check reports whether the directory is there and can be trusted.
func (d *Dir) check() (exists bool, err error) {
	err = safefile.CheckPrivateDir(d.path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// read returns an entry as it is stored. It treats a file that it cannot read as
// absent, so that Save repairs it, and so too one whose name lacks the suffix.
func read(path, suffix string, formats ...string) (e Entry, found bool) {
	id, isEntry := strings.CutSuffix(filepath.Base(path), suffix)
	if !isEntry {
		return Entry{}, false
	}
	data, err := safefile.Read(path, maxEntrySize)
	if err != nil || e.unmarshal(data, formats...) != nil || e.Token.Key.String() != id {
		return Entry{}, false
	}
	return e, true
}

// An entry's file has three parts:
//
//	kube-cloud-auth <format> <SHA-256 of all that follows this line, in hex>
//	<the header, as one line of JSON>
//	<the token's value, to the end of the file>
//
// In format 2, [fileID] stands in for the key, and the value is a nonce, the
// AES-256-GCM ciphertext and its tag. Every later release must read both: see testdata.
const (
	format1 = "kube-cloud-auth 1 "
	format2 = "kube-cloud-auth 2 "
)

const maxEntrySize = 1 << 20

type header struct {
	// Key ties the contents to the file's name, so that a file which is copied
	// or renamed cannot stand in for another identity's.
	Key     string    `json:"key"`
	Subject string    `json:"subject"`
	Minted  time.Time `json:"minted"`
	Expiry  time.Time `json:"expiry"`
	Renewed time.Time `json:"renewed,omitzero"`
	Sealed  bool      `json:"sealed,omitzero"`
}

// MarshalBinary returns e, secret included, in a form that carries a checksum and
// that every later release can read.
func (e Entry) MarshalBinary() ([]byte, error) { return e.marshal(format1) }

func (e Entry) marshal(format string) ([]byte, error) {
	line, err := json.Marshal(header{
		Key:     e.Token.Key.String(),
		Subject: e.Token.Subject,
		Minted:  e.Minted.UTC(),
		Expiry:  e.Token.Expiry.UTC(),
		Renewed: e.Renewed.UTC(),
		Sealed:  e.Sealed,
	})
	if err != nil {
		return nil, err
	}
	body := slices.Concat(line, []byte("\n"+e.Token.Value))
	return slices.Concat([]byte(format+checksum(body)+"\n"), body), nil
}

// UnmarshalBinary fails unless data is a whole entry in a known format.
func (e *Entry) UnmarshalBinary(data []byte) error { return e.unmarshal(data, format1) }

func (e *Entry) unmarshal(data []byte, formats ...string) error {
	first, body, _ := bytes.Cut(data, []byte("\n"))
	line, value, _ := bytes.Cut(body, []byte("\n"))
	var h header
	format, whole := strings.CutSuffix(string(first), checksum(body))
	err := json.Unmarshal(line, &h)
	key, hasKey := parseKey(h.Key)
	if !whole || !slices.Contains(formats, format) || err != nil || !hasKey {
		return errors.New("the cache entry is damaged, or in an unknown format")
	}
	*e = Entry{
		Token:   token.Token{Value: string(value), Expiry: h.Expiry, Key: key, Subject: h.Subject},
		Minted:  h.Minted,
		Renewed: h.Renewed,
		Sealed:  h.Sealed,
	}
	return nil
}

func parseKey(text string) (token.Key, bool) {
	key, err := hex.DecodeString(text)
	if err != nil || len(key) != len(token.Key{}) {
		return token.Key{}, false
	}
	return token.Key(key), true
}

func checksum(body []byte) string {
	sum := sha256.Sum256(body)
	return hex.EncodeToString(sum[:])
}

const (
	// Each Save adds two files at most and looks at this many, which keeps the
	// directory small without making one command pay for a large one.
	gcSample = 64

	// A lock, a note, a half-written file or a damaged entry is stale once it has not
	// been modified for this long.
	staleAge = time.Hour
)

// List returns the entries, the soonest to expire first, without their keys or values.
func (d *Dir) List(ctx context.Context) ([]Entry, error) {
	files, err := d.ownFiles()
	var entries []Entry
	for _, file := range files {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if e, ok := read(file, entrySuffix, format1, format2); ok {
			e.Token.Key, e.Token.Value = token.Key{}, ""
			entries = append(entries, e)
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int { return a.Token.Expiry.Compare(b.Token.Expiry) })
	return entries, err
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
		switch failure := safefile.Remove(file); {
		case filepath.Ext(file) != entrySuffix: // it may be in use, and holds no entry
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
func (d *Dir) gc() {
	files, _ := d.ownFiles()
	rand.Shuffle(len(files), func(i, j int) { files[i], files[j] = files[j], files[i] })
	for _, file := range files[:min(len(files), gcSample)] {
		if isExpired(file) {
			_ = os.Remove(file)
		}
	}
}

func isExpired(file string) bool {
	if e, ok := read(file, entrySuffix, format1, format2); ok {
		return e.Token.Expiry.Before(time.Now())
	}
	info, err := os.Lstat(file)
	return err == nil && time.Since(info.ModTime()) > staleAge
}

// ownFiles lists the files that are named as ours are. Users may point the
// store at a directory that holds other things.
func (d *Dir) ownFiles() (files []string, _ error) {
	if exists, err := d.check(); !exists {
		return nil, err
	}
	listing, err := os.ReadDir(d.path)
	for _, item := range listing {
		stem, _, _ := strings.Cut(item.Name(), ".")
		if _, ok := parseKey(stem); !ok || !item.Type().IsRegular() {
			continue
		}
		// Temporary files and fallback locks add a number to the name.
		switch strings.TrimRight(item.Name()[len(stem):], "0123456789") {
		case entrySuffix, entrySuffix + safefile.TempMark, noteSuffix, noteSuffix + safefile.TempMark, lockSuffix, lockSuffix + ".":
			files = append(files, filepath.Join(d.path, item.Name()))
		}
	}
	return files, err
}
