package cache_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// takeOneSecond takes a second of a synctest bubble's time.
func takeOneSecond(ctx context.Context) error {
	select {
	case <-time.After(time.Second):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func TestSourcesThatShareAStoreMintOnce(t *testing.T) {
	eachStore(t, func(t *testing.T, store cache.Store) {
		i := newFakeSource()
		i.during = func(context.Context) error { time.Sleep(20 * time.Millisecond); return nil }
		var all sync.WaitGroup
		for range 8 {
			src := i.cached(store)
			for range 8 {
				all.Go(func() { expect(t, src, "a-1") })
			}
		}
		all.Wait()
	})
}

func TestWaitersShareAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i := newFakeSource()
		i.during, i.err = takeOneSecond, errDown
		src := i.cached(nil)
		var all sync.WaitGroup
		for range 10 {
			all.Go(func() {
				if _, err := src.Token(t.Context()); !errors.Is(err, errDown) {
					t.Errorf("got %v", err)
				}
			})
		}
		all.Wait()
		if i.calls != 1 {
			t.Errorf("%d calls", i.calls)
		}
	})
}

func TestAWaiterGetsTheFirstTokenThoughALaterRefreshFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i := newFakeSource()
		i.during = func(ctx context.Context) error {
			if i.calls > 1 {
				return errDown
			}
			return takeOneSecond(ctx)
		}
		src := i.cached(nil)
		var all sync.WaitGroup
		all.Go(func() { expect(t, src, "a-1") })
		synctest.Wait()
		all.Go(func() {
			if _, err := src.Refresh(t.Context()); !errors.Is(err, errDown) {
				t.Errorf("got %v", err)
			}
		})
		synctest.Wait()
		expect(t, src, "a-1")
		all.Wait()
	})
}

func TestOneCallersTimeoutDoesNotFailTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i := newFakeSource()
		i.during = takeOneSecond
		src := i.cached(nil)
		timeOut := func() {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second/2)
			defer cancel()
			if _, err := src.Token(ctx); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("got %v", err)
			}
		}
		var all sync.WaitGroup
		all.Go(timeOut)
		synctest.Wait()
		expect(t, src, "a-2")
		all.Wait()

		i.advance(2 * time.Hour)
		all.Go(func() { expect(t, src, "a-3") })
		synctest.Wait()
		timeOut()
		all.Wait()
	})
}

func TestAFailureThatOutlastsItsRequestReachesTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i := newFakeSource()
		i.during, i.err = takeOneSecond, errDown
		src := i.cached(nil)
		for _, want := range []error{context.DeadlineExceeded, errDown} {
			ctx, cancel := context.WithTimeout(wait.MayLinger(t.Context()), 700*time.Millisecond)
			if _, err := src.Token(ctx); !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
			cancel()
		}
		time.Sleep(time.Second)
	})
}

func TestValidTokenServesWhileItIsRefreshed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i := newFakeSource()
		i.during = takeOneSecond
		src := i.cached(nil)
		expect(t, src, "a-1")
		i.advance(56 * time.Minute)

		var refresh sync.WaitGroup
		refresh.Go(func() { expect(t, src, "a-2") })
		synctest.Wait()
		expect(t, src, "a-1")
		refresh.Wait()
	})
}

func TestSlowTenantDoesNotBlockOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := cache.NewMemory(0)
		slow, quick := newFakeSource(), newFakeSource()
		slow.during, quick.who = takeOneSecond, "b"
		var all sync.WaitGroup
		all.Go(func() { expect(t, slow.cached(store), "a-1") })
		synctest.Wait()

		start := time.Now()
		expect(t, quick.cached(store), "b-1")
		if waited := time.Since(start); waited != 0 {
			t.Errorf("waited %v of fake time", waited)
		}
		all.Wait()
	})
}

func TestMemoryDropsTheLeastRecentlyUsed(t *testing.T) {
	store := cache.NewMemory(2)
	save := func(who string) { _ = store.Save(t.Context(), cache.Entry{Token: token.Token{Key: keyOf(who)}}) }
	has := func(who string) bool { _, found, _ := store.Load(t.Context(), keyOf(who)); return found }
	save("a")
	save("b")
	save("b")
	has("a")
	save("c")
	if !has("a") || has("b") || !has("c") {
		t.Errorf("a %v, b %v, c %v", has("a"), has("b"), has("c"))
	}
}

func TestCloudThatHangsLeavesTimeToUseTheOldToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i := newFakeSource()
		src := i.cached(cache.NewMemory(0))
		expect(t, src, "a-1")
		i.advance(56 * time.Minute)
		i.during = takeOneSecond

		for range 3 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second/2)
			if got, err := src.Token(ctx); got.Value != "a-1" || err != nil || ctx.Err() != nil {
				t.Errorf("got %q, %v, and the context has %v", got.Value, err, ctx.Err())
			}
			cancel()
		}
		if i.calls != 2 {
			t.Errorf("%d calls", i.calls)
		}
	})
}

func TestValidTokenServesWhileAnotherProcessHoldsTheLock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i, store := newFakeSource(), cache.NewMemory(0)
		expect(t, i.cached(store), "a-1")
		i.advance(56 * time.Minute)
		unlock, _ := store.Lock(t.Context(), keyOf("a"))
		defer unlock()

		start := time.Now()
		expect(t, i.cached(store), "a-1")
		if waited := time.Since(start); waited > 3*time.Second {
			t.Errorf("waited %v of fake time", waited)
		}
	})
}

func TestOutageFailsWaitingCallersButNotLaterOnes(t *testing.T) {
	for name, store := range map[string]cache.Store{
		"memory": cache.NewMemory(0),
		"dir":    cache.NewDir(newDirectory(t)),
	} {
		synctest.Test(t, func(t *testing.T) {
			i, opts := newFakeSource(), cache.Options{Store: store}
			i.during, i.err = takeOneSecond, errDown.WithRemedy("wait")
			var all sync.WaitGroup
			for range 5 {
				all.Go(func() {
					_, err := cache.New(i, opts).Token(t.Context())
					if !errors.Is(err, token.ErrUnreachable) || err.Error() != errDown.Error() || token.Remedy(err) != "wait" {
						t.Errorf("%s: got %v", name, err)
					}
				})
			}
			all.Wait()
			i.err = nil
			expect(t, cache.New(i, opts), "a-2")
		})
	}
}

func hang(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestHungSourceGetsThreeSecondsWhileTheOldTokenWorks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i, store := newFakeSource(), cache.NewMemory(0)
		expect(t, i.cached(store), "a-1")
		i.advance(56 * time.Minute)
		i.during = hang

		start := time.Now()
		var all sync.WaitGroup
		for range 3 {
			all.Go(func() { expect(t, i.cached(store), "a-1") })
		}
		if all.Wait(); time.Since(start) != 3*time.Second {
			t.Errorf("waited %v of fake time", time.Since(start))
		}
	})
}

func TestSlowSourceIsAwaitedOnceTheOldTokenHasExpired(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i := newFakeSource()
		src := cache.New(i, cache.Options{})
		expect(t, src, "a-1")
		time.Sleep(time.Hour - 4*time.Second)
		i.advance(time.Hour)
		i.during = func(ctx context.Context) error {
			for range 4 {
				_ = takeOneSecond(ctx)
			}
			return ctx.Err()
		}
		expect(t, src, "a-3")
	})
}

func TestCancellationIsReturnedEvenIfTheOldTokenWorks(t *testing.T) {
	i := newFakeSource()
	src := i.cached(nil)
	expect(t, src, "a-1")
	i.advance(56 * time.Minute)
	ctx, cancel := context.WithCancel(t.Context())
	i.during = func(ctx context.Context) error { cancel(); return hang(ctx) }
	if _, err := src.Token(ctx); !errors.Is(err, context.Canceled) || token.KindOf(err) != "" {
		t.Errorf("got %v", err)
	}
}

type recordingStore struct {
	cache.Store
	saved int
	delay time.Duration
}

func (s *recordingStore) Save(ctx context.Context, e cache.Entry) error {
	s.saved++
	time.Sleep(s.delay)
	return s.Store.Save(ctx, e)
}

func TestOutageSavesNothingInACallersStore(t *testing.T) {
	i, store := newFakeSource(), &recordingStore{Store: cache.NewMemory(0)}
	i.err = errDown
	if _, err := i.cached(store).Token(t.Context()); !errors.Is(err, errDown) || store.saved != 0 {
		t.Errorf("%d entries saved, %v", store.saved, err)
	}
}

func TestSlowSaveIsAnnounced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src, log := newFakeSource().logged(&recordingStore{Store: cache.NewMemory(0), delay: 3 * time.Second})
		if expect(t, src, "a-1"); !strings.Contains(log.String(), "waiting for the cache") {
			t.Errorf("log: %s", log)
		}
	})
}
