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
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"time"

	oskeyring "github.com/zalando/go-keyring"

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

	inner cache.Store
	opts  Options
	ring  backend

	mu     sync.Mutex
	aead   cipher.AEAD // of the one item in the keyring
	hungAt time.Time
}

// noteHolder makes the embedded field unexported.
type noteHolder = wait.NoteHolder[cache.Store]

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
	opts.Account = cmp.Or(opts.Account, "default")
	return &Store{noteHolder: wait.HoldNotes(wait.NotesOf(inner)), inner: inner, opts: opts, ring: ring}
}

// Load implements [cache.Store]. An entry whose key is lost or unavailable is
// not found.
func (s *Store) Load(ctx context.Context, key token.Key) (cache.Entry, bool, error) {
	e, found, err := s.inner.Load(ctx, key)
	switch {
	case !found || err != nil || !e.Sealed && !s.opts.AllowPlain:
		return cache.Entry{}, false, err
	case !e.Sealed:
		return e, true, nil
	}
	aead, _ := s.key(ctx)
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
	aead, err := s.keyOrNew(ctx)
	switch {
	case err == nil:
		// Base64 of a nonce, the AES-256-GCM ciphertext and its tag is a stored
		// format: see testdata/format1.
		sealed := aead.Seal(nil, nil, []byte(e.Token.Value), boundTo(e))
		e.Token.Value, e.Sealed = base64.StdEncoding.EncodeToString(sealed), true
	case ctx.Err() != nil:
		return ctx.Err() // the keyring may be working, so do not store the entry unsealed
	case !s.opts.AllowPlain:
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
	_, err := s.key(ctx)
	return err
}

// boundTo keeps a sealed value from being moved to another key or given a longer life.
func boundTo(e cache.Entry) []byte {
	return fmt.Appendf(nil, "%s %d", e.Token.Key, e.Token.Expiry.Unix())
}

// Format prints the inner store's type, and never the key.
func (s *Store) Format(f fmt.State, _ rune) { _, _ = fmt.Fprintf(f, "keyring.Store{%T}", s.inner) }

const (
	service = "kube-cloud-auth"

	// The item is this, followed by base64 of the key. It is a stored format.
	itemPrefix = "1:"
	keySize    = 32

	// An unlocked keyring answers in milliseconds; a locked one may wait
	// forever on a dialog that nobody sees.
	keyringTimeout = time.Second
	skipAfterHang  = 10 * time.Minute

	// Long enough to take over from a stalled lock holder.
	maxLockWait = 10 * time.Second
)

var errNoAnswer = errors.New("it did not answer within a second; is it locked?")

// key returns nil and no error if the keyring works but holds no usable key.
func (s *Store) key(ctx context.Context) (cipher.AEAD, error) {
	return s.askForKey(ctx, func() (string, error) { return s.ring.get(s.opts.Account) })
}

func (s *Store) keyOrNew(ctx context.Context) (cipher.AEAD, error) {
	if aead, err := s.key(ctx); aead != nil || err != nil {
		return aead, err
	}

	bounded, cancel := context.WithTimeout(ctx, maxLockWait)
	defer cancel()
	unlock, err := s.inner.Lock(bounded, token.NewKey("keyring", "create", s.opts.Account))
	if err != nil {
		return nil, err
	}
	defer unlock()
	if aead, err := s.key(ctx); aead != nil || err != nil {
		return aead, err
	}

	secret := make([]byte, keySize)
	_, _ = rand.Read(secret) // it never fails
	item := itemPrefix + base64.StdEncoding.EncodeToString(secret)
	return s.askForKey(ctx, func() (string, error) { return item, s.ring.set(s.opts.Account, item) })
}

// askForKey returns the key that is known, or else that in the item which ask returns.
// It gives ask a timeout, and does not call it if the keyring hung recently.
func (s *Store) askForKey(ctx context.Context, ask func() (item string, err error)) (cipher.AEAD, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.aead != nil {
		return s.aead, nil
	}
	// A note tells other processes of a hang.
	notes, hangKey := wait.NotesOf(s.inner), token.NewKey("keyring", "hung", s.opts.Account)
	if notes != nil {
		if note, _, _ := notes.Load(ctx, hangKey); note.Minted.After(s.hungAt) {
			s.hungAt = note.Minted
		}
	}
	if since := time.Since(s.hungAt); since >= 0 && since < skipAfterHang {
		return nil, fmt.Errorf("when last asked, %w", errNoAnswer)
	}

	brief, cancel := context.WithTimeout(ctx, keyringTimeout)
	defer cancel()
	item, err := wait.Call(brief, ask)
	switch {
	case err == nil:
		s.aead = parseItem(item)
	case ctx.Err() == nil && errors.Is(err, context.DeadlineExceeded):
		s.hungAt = time.Now()
		if notes != nil {
			_ = notes.Save(ctx, cache.Entry{Token: token.Token{Key: hangKey}, Minted: s.hungAt})
		}
		err = errNoAnswer
	}
	return s.aead, err
}

// parseItem returns nil for anything but a key, which is then replaced.
func parseItem(item string) cipher.AEAD {
	encoded, ok := strings.CutPrefix(item, itemPrefix)
	secret, err := base64.StdEncoding.DecodeString(encoded)
	if !ok || err != nil || len(secret) != keySize {
		return nil
	}
	// Neither fails for a key of this size.
	block, _ := aes.NewCipher(secret)
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}

type backend interface {
	// get returns "" for an item that does not exist.
	get(account string) (item string, err error)
	// set is called only after get has succeeded.
	set(account, item string) error
}

type systemKeyring struct {
	security string // the path of macOS's keychain tool, and empty on other systems
}

func (s systemKeyring) get(account string) (string, error) {
	if s.security == "" && runtime.GOOS != "windows" && !hasSessionBus() {
		return "", errors.New("there is no session bus (DBUS_SESSION_BUS_ADDRESS is not set)")
	}
	item, err := oskeyring.Get(service, account)
	switch {
	case !errors.Is(err, oskeyring.ErrNotFound):
		return item, err
	case s.security != "" && exec.Command(s.security, "default-keychain").Run() != nil:
		// Adding the item would open a dialog that outlives this process.
		return "", errors.New("there is no default keychain, as under sudo -H or launchd")
	}
	return "", nil
}

func (systemKeyring) set(account, item string) error { return oskeyring.Set(service, account, item) }

// hasSessionBus keeps the D-Bus library from searching for a bus: it would set
// a variable in this process, or start a daemon that nothing ever stops.
func hasSessionBus() bool {
	address := os.Getenv("DBUS_SESSION_BUS_ADDRESS")
	return address != "" && !strings.HasPrefix(address, "autolaunch:")
}
