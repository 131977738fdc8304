package cloud

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

var errThrottled = token.ErrUnreachable.Errorf("slow down")

// callService makes calls that server answers, and returns how many failed and the time for all.
func callService(t *testing.T, service Service, calls int, server func(context.Context) error) (failed int64, took time.Duration) {
	var failures atomic.Int64
	start, logger := time.Now(), slog.New(slog.DiscardHandler)
	call := httpx.Call{
		Logger: logger, Timeout: httpx.DefaultTimeout,
		Transient: func(error) bool { return true }, Throttled: func(err error) bool { return errors.Is(err, errThrottled) },
	}
	q := Query{Options: Options{Logger: logger}, Progress: func(string, int, int) {}}
	_, _ = q.Search(t.Context(), func(ctx context.Context, s *Search) error {
		Each(ctx, s, "", make([]int, calls), func(int) {
			if _, err := httpx.Do(s.At(ctx, service), call, func(ctx context.Context) (int, error) { return 0, server(ctx) }); err != nil {
				failures.Add(1)
			}
		})
		return nil
	})
	return failures.Load(), time.Since(start)
}

func hang(ctx context.Context) error {
	<-ctx.Done()
	return token.ErrUnreachable.Errorf("no answer")
}

func TestAServiceIsGivenUpOnceForAllItsCallers(t *testing.T) {
	var answers atomic.Int64
	for name, c := range map[string]struct {
		optional bool
		server   func(context.Context) error
		failed   int64
		within   time.Duration
	}{
		"silent and optional": {true, hang, 1000, patience},
		"silent":              {false, hang, 1000, httpx.DefaultTimeout + time.Second},
		"always throttling":   {true, func(context.Context) error { return errThrottled }, 1000, httpx.DefaultTimeout + 2*time.Second},
		"falls silent": {true, func(ctx context.Context) error {
			if answers.Add(1) <= 100 {
				return nil
			}
			return hang(ctx)
		}, 900, httpx.DefaultTimeout + 2*time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			if failed, took := callService(t, Service{PerSecond: 100, Optional: c.optional}, 1000, c.server); failed != c.failed || took > c.within {
				t.Errorf("%s: %d calls failed in %s", name, failed, took)
			}
		})
	}
}

func TestThePaceRecoversAfterThrottling(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		failed, took := callService(t, Service{PerSecond: 16}, 1600, func(context.Context) error {
			if time.Since(start) < 10*time.Second {
				return errThrottled
			}
			return nil
		})
		if failed > 0 || took < 109*time.Second || took > 125*time.Second {
			t.Errorf("%d calls failed in %s", failed, took)
		}
	})
}
