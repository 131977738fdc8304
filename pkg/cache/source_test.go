package cache_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

var errDown = token.ErrUnreachable.Errorf("the cloud is down")

func TestRefreshesAheadOfExpiry(t *testing.T) {
	for life, refreshAfter := range map[time.Duration]time.Duration{
		time.Hour:        55 * time.Minute,
		15 * time.Minute: 11*time.Minute + 15*time.Second,
		5 * time.Minute:  3*time.Minute + 45*time.Second,
		4 * time.Second:  3 * time.Second,
	} {
		i := newFakeSource()
		i.life = life
		src := i.cached(nil)
		expect(t, src, "a-1")
		i.advance(refreshAfter - time.Millisecond)
		expect(t, src, "a-1")
		i.advance(time.Millisecond)
		expect(t, src, "a-2")
	}
}

func TestJumpOfTheWallClockGivesANewToken(t *testing.T) {
	for name, jump := range map[string]time.Duration{"sleep": time.Hour, "backwards": -time.Second} {
		t.Run(name, func(t *testing.T) {
			eachStore(t, func(t *testing.T, store cache.Store) {
				i := newFakeSource()
				src := i.cached(store)
				expect(t, src, "a-1")
				i.advance(jump)
				expect(t, src, "a-2")
				i.advance(jump)
				expect(t, i.cached(store), "a-3")
			})
		})
	}
}

// Go compares two times by their monotonic readings if both have one, and that
// clock stands still during sleep.
func TestKeepsNoMonotonicReading(t *testing.T) {
	i, store := newFakeSource(), cache.NewMemory(0)
	i.now = time.Now()
	expect(t, cache.New(i, cache.Options{Store: store}), "a-1")

	e, _, _ := store.Load(t.Context(), keyOf("a"))
	if text := e.Minted.String() + e.Token.Expiry.String(); e.Minted.IsZero() || strings.Contains(text, "m=") {
		t.Errorf("stored times: %s", text)
	}
}

func TestRepeatedTokenCausesNoRefreshLoop(t *testing.T) {
	i := newFakeSource()
	end := i.now.Add(5 * time.Minute)
	src := i.cached(nil)
	for i.life = end.Sub(i.now); i.life > time.Second; i.life = end.Sub(i.now) {
		if _, err := src.Token(t.Context()); err != nil {
			t.Fatal(err)
		}
		i.advance(100 * time.Millisecond)
	}
	if i.calls > 5 {
		t.Errorf("%d calls for 3,000 requests", i.calls)
	}
}

func TestFailedRefreshKeepsTheValidTokenAndWarns(t *testing.T) {
	eachStore(t, func(t *testing.T, store cache.Store) {
		i := newFakeSource()
		expect(t, i.cached(store), "a-1")
		i.err = errDown
		i.advance(56 * time.Minute)

		src, log := i.logged(store)
		expect(t, src, "a-1")
		expect(t, src, "a-1")
		if i.calls != 2 || !strings.Contains(log.String(), "WARN") || !strings.Contains(log.String(), "the cloud is down") {
			t.Errorf("%d calls, and logged: %s", i.calls, log)
		}

		i.advance(4*time.Minute - time.Second)
		if _, err := src.Token(t.Context()); !errors.Is(err, errDown) {
			t.Errorf("with a second left: %v", err)
		}
	})
}

func TestAnotherIdentitysTokenIsNoFallback(t *testing.T) {
	i := newFakeSource()
	src := i.cached(nil)
	expect(t, src, "a-1")
	i.advance(56 * time.Minute)
	i.who, i.err = "b", errDown
	if got, err := src.Token(t.Context()); !errors.Is(err, errDown) {
		t.Errorf("got %q, %v", got.Value, err)
	}
}

func TestIdentityThatChangesDuringAMintIsStoredUnderItsOwnKey(t *testing.T) {
	eachStore(t, func(t *testing.T, store cache.Store) {
		i := newFakeSource()
		i.during = func(context.Context) error { i.who = "b"; return nil }
		expect(t, i.cached(store), "b-1")
		i.during = nil
		expect(t, i.cached(store), "b-1")
		i.who = "a"
		expect(t, i.cached(store), "a-2")
	})
}

func TestUnknownIdentityIsNotShared(t *testing.T) {
	eachStore(t, func(t *testing.T, store cache.Store) {
		i := newFakeSource()
		i.who = ""
		src := i.cached(store)
		expect(t, src, "-1")
		expect(t, src, "-1")
		expect(t, i.cached(store), "-2")
	})
}

func TestExpiredTokenIsALoginError(t *testing.T) {
	i := newFakeSource()
	i.life = -time.Second
	if _, err := i.cached(nil).Token(t.Context()); !errors.Is(err, token.ErrLogin) {
		t.Errorf("got %v", err)
	}
}

func TestRenewMintsOnceInThirtySeconds(t *testing.T) {
	eachStore(t, func(t *testing.T, store cache.Store) {
		i := newFakeSource()
		renew := func(rejected, want string) {
			t.Helper()
			if got, err := i.cached(store).Renew(t.Context(), token.Token{Value: rejected}); err != nil || got.Value != want {
				t.Errorf("Renew(%s) = %q, %v; want %q", rejected, got.Value, err, want)
			}
		}
		expect(t, i.cached(store), "a-1")
		renew("a-1", "a-2")
		renew("a-1", "a-2") // a slower client, whose token was also rejected
		i.advance(29 * time.Second)
		renew("a-2", "a-2")
		i.advance(time.Second)
		renew("a-2", "a-3")
		expect(t, i.cached(store), "a-3")
		if i.renewed != 2 {
			t.Errorf("the source was told of %d rejections, want 2", i.renewed)
		}
	})
}

func TestFailedRenewalCountsTowardsTheRateLimit(t *testing.T) {
	i, store := newFakeSource(), cache.NewMemory(0)
	first := expect(t, i.cached(store), "a-1")
	i.err = errDown
	if _, err := i.cached(store).Renew(t.Context(), first); !errors.Is(err, errDown) {
		t.Errorf("got %v", err)
	}
	if _, err := i.cached(store).Renew(t.Context(), first); err != nil || i.calls != 2 {
		t.Errorf("%d calls, %v", i.calls, err)
	}
}

func TestRefreshAlwaysMintsAndStores(t *testing.T) {
	i, store := newFakeSource(), cache.NewMemory(0)
	for _, want := range []string{"a-1", "a-2", "a-3"} {
		if got, err := i.cached(store).Refresh(t.Context()); err != nil || got.Value != want {
			t.Errorf("Refresh = %q, %v; want %q", got.Value, err, want)
		}
	}
	expect(t, i.cached(store), "a-3")
}

func TestEvents(t *testing.T) {
	var got []cache.EventKind
	i := newFakeSource()
	src := cache.New(i, cache.Options{Now: i.clock, OnEvent: func(e cache.Event) {
		got = append(got, e.Kind)
		if e.Subject != "a" || (e.Err != nil) != (e.Kind == cache.EventError) {
			t.Errorf("event %+v", e)
		}
	}})
	expect(t, src, "a-1")
	expect(t, src, "a-1")
	i.advance(56 * time.Minute)
	expect(t, src, "a-2")
	i.advance(56 * time.Minute)
	i.err = errDown
	expect(t, src, "a-2")

	if want := []cache.EventKind{cache.EventMiss, cache.EventHit, cache.EventRefresh, cache.EventError}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestHitDoesNotAllocate(t *testing.T) {
	src := cache.New(newFakeSource(), cache.Options{OnEvent: func(cache.Event) {}})
	expect(t, src, "a-1")
	ctx := t.Context()
	if allocs := testing.AllocsPerRun(100, func() { _, _ = src.Token(ctx) }); allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}
