// Package keyring encrypts the entries of a [cache.Store] with a key that the
// operating system's keyring holds: the Keychain on macOS, the Credential
// Manager on Windows, and the Secret Service elsewhere.
//
// Only the key is in the keyring, since a token can exceed what an item may
// hold. An entry's subject and times stay readable.
package keyring

import (
	"cmp"
	"context"
	"crypto/cipher"
	"encoding/base64"
	"fmt"
	"runtime"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Options adjust a [Store].
type Options struct {
	// Account names the item under the service "kube-cloud-auth". Give each
	// underlying store its own, such as its directory's path: it is that store's
	// lock which keeps two first runs from overwriting each other's key.
	// Empty means "default".
	Account string

	// AllowPlain stores entries unsealed when the keyring does not answer, and
	// accepts such entries. Without it, Save then fails.
	AllowPlain bool
}

// A Store encrypts (seals) what it puts in another store. It waits for the
// keyring for a second at most, and after such a wait skips it for ten minutes,
// as do all other processes that share the underlying [cache.Dir].
type Store struct {
	noteHolder // that of inner: notes hold no secret

	inner      cache.Store
	allowPlain bool
	key        *sealingKey
}

// noteHolder makes the embedded field unexported.
type noteHolder = wait.NoteHolder

var _ cache.Store = (*Store)(nil)

// New wraps inner. It does no I/O.
func New(inner cache.Store, opts Options) *Store {
	var ring systemKeyring
	if runtime.GOOS == "darwin" {
		ring.security = "/usr/bin/security"
	}
	return newStore(inner, opts, ring)
}

func newStore(inner cache.Store, opts Options, ring backend) *Store {
	return &Store{
		noteHolder: wait.HoldNotes(wait.NotesOf(inner)),
		inner:      inner,
		allowPlain: opts.AllowPlain,
		key:        &sealingKey{ring: ring, account: cmp.Or(opts.Account, "default"), inner: inner},
	}
}

// Load implements [cache.Store]. An entry whose key is lost or unavailable is
// not found.
func (s *Store) Load(ctx context.Context, key token.Key) (cache.Entry, bool, error) {
	e, found, err := s.inner.Load(ctx, key)
	switch {
	case !found || err != nil || !e.Sealed && !s.allowPlain:
		return cache.Entry{}, false, err
	case !e.Sealed:
		return e, true, nil
	}
	aead, _ := s.key.get(ctx)
	if aead == nil {
		return cache.Entry{}, false, nil
	}
	sealed, _ := base64.StdEncoding.DecodeString(e.Token.Value) // what is damaged fails to open
	value, err := aead.Open(nil, nil, sealed, boundTo(e))
	e.Token.Value, e.Sealed = string(value), false
	return e, err == nil, nil
}

// Save implements [cache.Store]. It creates the key if there is none.
func (s *Store) Save(ctx context.Context, e cache.Entry) error {
	aead, err := s.key.getOrCreate(ctx)
	switch {
	case err == nil:
		e = seal(aead, e)
	case ctx.Err() != nil:
		return ctx.Err() // the keyring may be working, so do not store the entry unsealed
	case !s.allowPlain:
		return fmt.Errorf("nothing is stored, as the keyring cannot be used: %w", err)
	}
	return s.inner.Save(ctx, e)
}

// Lock implements [cache.Store].
func (s *Store) Lock(ctx context.Context, key token.Key) (unlock func(), err error) {
	return s.inner.Lock(ctx, key)
}

// Check returns why the keyring cannot be used, or nil. It creates no key.
func (s *Store) Check(ctx context.Context) error {
	_, err := s.key.get(ctx)
	return err
}

// seal replaces the value by base64 of a nonce, the AES-256-GCM ciphertext and
// its tag. This is a stored format: see testdata/format1.
func seal(aead cipher.AEAD, e cache.Entry) cache.Entry {
	sealed := aead.Seal(nil, nil, []byte(e.Token.Value), boundTo(e))
	e.Token.Value, e.Sealed = base64.StdEncoding.EncodeToString(sealed), true
	return e
}

// boundTo keeps a sealed value from being moved to another key or given a longer life.
func boundTo(e cache.Entry) []byte {
	return fmt.Appendf(nil, "%s %d", e.Token.Key, e.Token.Expiry.Unix())
}

// Format prints the inner store's type, and never the key.
func (s *Store) Format(f fmt.State, _ rune) { _, _ = fmt.Fprintf(f, "keyring.Store{%T}", s.inner) }
