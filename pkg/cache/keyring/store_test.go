package keyring

import (
	"context"
	"errors"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A fakeRing holds one item. The real keyring is tested in e2e/keyring.
type fakeRing struct {
	mu    sync.Mutex
	item  string
	err   error
	delay time.Duration
	calls int
	sets  int
}

func (r *fakeRing) get(string) (string, error) {
	r.mu.Lock()
	r.calls++
	item := r.item
	r.mu.Unlock()
	time.Sleep(r.delay)
	return item, r.err
}

func (r *fakeRing) set(_, item string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.item = item
	r.sets++
	return r.err
}

func entry(name string) cache.Entry {
	return cache.Entry{Token: token.Token{Value: "secret of " + name, Key: token.NewKey(name), Expiry: time.Now().Add(time.Hour)}}
}

func save(t *testing.T, store cache.Store, e cache.Entry) {
	t.Helper()
	if err := store.Save(t.Context(), e); err != nil {
		t.Error(err)
	}
}

// load returns "" for a miss.
func load(t *testing.T, store cache.Store, name string) string {
	t.Helper()
	e, _, err := store.Load(t.Context(), token.NewKey(name))
	if err != nil {
		t.Error(err)
	}
	return e.Token.Value
}

func TestSealsAValueOfAnySize(t *testing.T) {
	inner, ring := cache.NewMemory(0), &fakeRing{}
	e := entry("a")
	e.Token.Value = strings.Repeat("secret", 2000)
	save(t, newStore(inner, Options{}, ring), e)

	if stored := load(t, inner, "a"); stored == "" || strings.Contains(stored, "secret") || len(ring.item) > 64 {
		t.Errorf("stored %.40q under an item of %d bytes", stored, len(ring.item))
	}
	if got := load(t, newStore(inner, Options{}, ring), "a"); got != e.Token.Value {
		t.Errorf("got %.40q", got)
	}
}

func TestSealedValueCannotBeMovedOrProlonged(t *testing.T) {
	inner := cache.NewMemory(0)
	store := newStore(inner, Options{}, &fakeRing{})
	save(t, store, entry("a"))
	moved, _, _ := inner.Load(t.Context(), token.NewKey("a"))
	prolonged := moved
	moved.Token.Key = token.NewKey("b")
	prolonged.Token.Expiry = prolonged.Token.Expiry.Add(time.Hour)
	save(t, inner, moved)
	save(t, inner, prolonged)
	if a, b := load(t, store, "a"), load(t, store, "b"); a != "" || b != "" {
		t.Errorf("opened %q and %q", a, b)
	}
}

func TestFirstRunsAtOnceAgreeOnOneKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inner, ring := cache.NewMemory(0), &fakeRing{delay: time.Millisecond}
		names := strings.Split("abcdefgh", "")
		var all sync.WaitGroup
		for _, name := range names {
			all.Go(func() { save(t, newStore(inner, Options{}, ring), entry(name)) })
		}
		all.Wait()
		for _, name := range names {
			if got := load(t, newStore(inner, Options{}, ring), name); got != "secret of "+name || ring.sets != 1 {
				t.Errorf("got %q after %d keys were made", got, ring.sets)
			}
		}
	})
}

func TestLostKeyIsAMiss(t *testing.T) {
	for _, item := range []string{"", "damaged"} {
		inner, ring := cache.NewMemory(0), &fakeRing{}
		save(t, newStore(inner, Options{}, ring), entry("a"))
		ring.item = item

		store := newStore(inner, Options{}, ring)
		if got := load(t, store, "a"); got != "" {
			t.Errorf("got %q", got)
		}
		save(t, store, entry("a"))
		if got := load(t, newStore(inner, Options{}, ring), "a"); got != "secret of a" {
			t.Errorf("with a new key, got %q", got)
		}
	}
}

func TestWithoutAKeyringOnlyAllowPlainStores(t *testing.T) {
	inner, ring := cache.NewMemory(0), &fakeRing{err: errors.New("absent")}
	strict, lenient := newStore(inner, Options{}, ring), newStore(inner, Options{AllowPlain: true}, ring)
	if err := strict.Save(t.Context(), entry("a")); !errors.Is(err, ring.err) || load(t, inner, "a") != "" {
		t.Errorf("Save = %v", err)
	}
	save(t, lenient, entry("a"))
	if got, refused := load(t, lenient, "a"), load(t, strict, "a"); got != "secret of a" || refused != "" {
		t.Errorf("got %q and %q", got, refused)
	}
}

func TestCancelledSaveStoresNothingUnsealed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inner, ring := cache.NewMemory(0), &fakeRing{delay: 100 * time.Millisecond}
		ctx, cancel := context.WithTimeout(t.Context(), ring.delay/2)
		defer cancel()
		if err := newStore(inner, Options{AllowPlain: true}, ring).Save(ctx, entry("a")); err == nil || load(t, inner, "a") != "" {
			t.Errorf("Save = %v", err)
		}
		time.Sleep(ring.delay)
	})
}

func TestKeyringThatHangsIsSkippedForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inner, ring := cache.NewMemory(0), &fakeRing{delay: time.Hour}
		run := func() time.Duration {
			start := time.Now()
			save(t, newStore(inner, Options{AllowPlain: true}, ring), entry("a"))
			return time.Since(start)
		}
		first, second := run(), run()
		time.Sleep(skipAfterHang)
		if later := run(); first != time.Second || second != 0 || later != time.Second {
			t.Errorf("waited %v, %v and %v of fake time", first, second, later)
		}
		time.Sleep(ring.delay)
	})
}

func TestAnOldNoteDoesNotHideALaterHang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inner, ring := cache.NewMemory(0), &fakeRing{delay: time.Hour}
		store := newStore(inner, Options{AllowPlain: true}, ring)
		save(t, store, entry("a"))

		// As if the note of this hang could not be saved over an earlier one.
		old := cache.Entry{Token: token.Token{Key: token.NewKey("keyring", "hung", "default")}, Minted: time.Now().Add(-time.Hour)}
		save(t, wait.NotesOf[cache.Store](inner), old)
		start := time.Now()
		save(t, store, entry("b"))
		if time.Since(start) != 0 {
			t.Errorf("waited %v of fake time again", time.Since(start))
		}
		time.Sleep(ring.delay)
	})
}

func TestNeverSearchesForASessionBus(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only the Secret Service uses D-Bus")
	}
	for _, address := range []string{"", "autolaunch:"} {
		t.Setenv("DBUS_SESSION_BUS_ADDRESS", address)
		err := New(cache.NewMemory(0), Options{}).Check(t.Context())
		if err == nil || !strings.Contains(err.Error(), "no session bus") || os.Getenv("DBUS_SESSION_BUS_ADDRESS") != address {
			t.Errorf("with %q: %v", address, err)
		}
	}
}

// The fixtures are never regenerated: they stand for what users have stored.
func TestOpensFormat1(t *testing.T) {
	directory := t.TempDir() + "/cache"
	item, err := os.ReadFile("../../../testdata/format1/keyring-item")
	if err := errors.Join(err, os.Mkdir(directory, 0o700), os.CopyFS(directory, os.DirFS("../../../testdata/format1/cache"))); err != nil {
		t.Fatal(err)
	}
	store := newStore(cache.NewDir(directory), Options{}, &fakeRing{item: string(item)})
	e, found, err := store.Load(t.Context(), token.NewKey("fixture", "sealed"))
	if !found || err != nil || e.Sealed || e.Token.Value != "made-up-sealed-token" || e.Token.Subject != "a sealed token" {
		t.Errorf("Load = %v with value %q, %v, %v", e, e.Token.Value, found, err)
	}
}
