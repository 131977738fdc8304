package cache_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A fakeSource is a source with a clock of its own. Its tokens are "who-1",
// "who-2" and so on.
type fakeSource struct {
	mu      sync.Mutex
	now     time.Time
	who     string // "" cannot be known
	life    time.Duration
	err     error
	during  func(ctx context.Context) error // runs while a token is minted
	calls   int
	renewed int
}

func newFakeSource() *fakeSource {
	return &fakeSource{now: time.Now().Round(0), who: "a", life: time.Hour}
}

func (i *fakeSource) set(change func()) {
	i.mu.Lock()
	defer i.mu.Unlock()
	change()
}

func (i *fakeSource) advance(d time.Duration) { i.set(func() { i.now = i.now.Add(d) }) }

func (i *fakeSource) clock() (now time.Time) {
	i.set(func() { now = i.now })
	return now
}

func (i *fakeSource) Key() (key token.Key, _ error) {
	i.set(func() { key = keyOf(i.who) })
	return key, nil
}

func keyOf(who string) token.Key {
	if who == "" {
		return token.Key{}
	}
	return token.NewKey("test", who)
}

func (i *fakeSource) Token(ctx context.Context) (t token.Token, err error) {
	i.set(func() { i.calls++ })
	if i.during != nil {
		if err := i.during(ctx); err != nil {
			return t, err
		}
	}
	i.set(func() {
		t = token.Token{Value: fmt.Sprint(i.who, "-", i.calls), Expiry: i.now.Add(i.life), Key: keyOf(i.who), Subject: i.who}
		err = i.err
	})
	return t, err
}

func (i *fakeSource) Renew(ctx context.Context, _ token.Token) (token.Token, error) {
	i.set(func() { i.renewed++ })
	return i.Token(ctx)
}

// cached stands for a new process, or a new reconcile.
func (i *fakeSource) cached(store cache.Store) *cache.Source {
	return cache.New(i, cache.Options{Store: store, Now: i.clock})
}

func (i *fakeSource) logged(store cache.Store) (*cache.Source, *bytes.Buffer) {
	var log bytes.Buffer
	return cache.New(i, cache.Options{Store: store, Now: i.clock, Logger: slog.New(slog.NewTextHandler(&log, nil))}), &log
}

func expect(t *testing.T, src token.Source, want string) token.Token {
	t.Helper()
	got, err := src.Token(t.Context())
	if err != nil || got.Value != want {
		t.Errorf("Token = %q, %v; want %q", got.Value, err, want)
	}
	return got
}

func eachStore(t *testing.T, test func(*testing.T, cache.Store)) {
	t.Run("memory", func(t *testing.T) { test(t, cache.NewMemory(0)) })
	t.Run("dir", func(t *testing.T) { test(t, cache.NewDir(newDirectory(t))) })
}

func newDirectory(t *testing.T) string { return t.TempDir() + "/cache" }
