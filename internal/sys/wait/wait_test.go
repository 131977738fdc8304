package wait_test

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func TestOnlyALongWaitIsAnnouncedAndOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for length, want := range map[time.Duration]int{1999 * time.Millisecond: 0, 2001 * time.Millisecond: 1, time.Hour: 1} {
			var log strings.Builder
			done := wait.Announce(t.Context(), slog.New(slog.NewTextHandler(&log, nil)), "the cloud")
			time.Sleep(length)
			done()
			time.Sleep(time.Minute)
			if got := strings.Count(log.String(), "waiting for the cloud"); got != want {
				t.Errorf("after %v: %q", length, &log)
			}
		}
	})
}

func TestNestedSoftTimeoutsDoNotRunDuringAPrompt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outer, cancelOuter := wait.WithSoftTimeout(t.Context(), time.Second)
		defer cancelOuter()
		ctx, cancel := wait.WithSoftTimeout(outer, 2*time.Second)
		defer cancel()

		start, resume := time.Now(), wait.Suspend(ctx)
		time.Sleep(time.Minute)
		resume()
		<-ctx.Done()
		if took, err := time.Since(start), wait.Explain(ctx, ctx.Err()); took != time.Minute+time.Second || !errors.Is(err, token.ErrUnreachable) {
			t.Errorf("ended after %v with %v", took, err)
		}
	})
}
