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

const (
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

// A sealingKey is the one item in the keyring.
type sealingKey struct {
	ring    backend
	account string
	inner   cache.Store // for its locks, and to tell other processes of a hang

	mu     sync.Mutex
	aead   cipher.AEAD
	hungAt time.Time
}

// get returns nil and no error if the keyring works but holds no usable key.
func (k *sealingKey) get(ctx context.Context) (cipher.AEAD, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.aead != nil {
		return k.aead, nil
	}
	item, err := k.call(ctx, func() (string, error) { return k.ring.get(k.account) })
	if err != nil {
		return nil, err
	}
	k.aead = parseItem(item)
	return k.aead, nil
}

func (k *sealingKey) getOrCreate(ctx context.Context) (cipher.AEAD, error) {
	if aead, err := k.get(ctx); aead != nil || err != nil {
		return aead, err
	}

	bounded, cancel := context.WithTimeout(ctx, maxLockWait)
	defer cancel()
	unlock, err := k.inner.Lock(bounded, token.NewKey("keyring", "create", k.account))
	if err != nil {
		return nil, err
	}
	defer unlock()
	if aead, err := k.get(ctx); aead != nil || err != nil {
		return aead, err
	}

	secret := make([]byte, keySize)
	_, _ = rand.Read(secret) // it never fails
	item := itemPrefix + base64.StdEncoding.EncodeToString(secret)

	k.mu.Lock()
	defer k.mu.Unlock()
	if _, err := k.call(ctx, func() (string, error) { return "", k.ring.set(k.account, item) }); err != nil {
		return nil, err
	}
	k.aead = parseItem(item)
	return k.aead, nil
}

// call runs op with a timeout, unless the keyring hung recently. The caller holds k.mu.
func (k *sealingKey) call(ctx context.Context, op func() (string, error)) (string, error) {
	notes, hangKey := wait.NotesOf(k.inner), token.NewKey("keyring", "hung", k.account)
	if notes != nil {
		k.hungAt = cmp.Or(notes.Load(hangKey).At, k.hungAt)
	}
	if since := time.Since(k.hungAt); since >= 0 && since < skipAfterHang {
		return "", fmt.Errorf("when last asked, %w", errNoAnswer)
	}

	brief, cancel := context.WithTimeout(ctx, keyringTimeout)
	defer cancel()
	item, err := wait.Call(brief, op)
	if ctx.Err() != nil || !errors.Is(err, context.DeadlineExceeded) {
		return item, err
	}
	k.hungAt = time.Now()
	if notes != nil {
		notes.Save(hangKey, wait.Note{At: k.hungAt})
	}
	return "", errNoAnswer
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

const service = "kube-cloud-auth"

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
