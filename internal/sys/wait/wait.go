// Package wait reports long waits, shortens those that have a fallback, and passes
// notes between callers that wait for each other.
package wait

import (
	"context"
	"log/slog"
	"time"
)

const announceAfter = 2 * time.Second

// Announce logs the warning "waiting for " + what, unless done is called within
// 2 seconds. Nothing is logged after done returns.
func Announce(ctx context.Context, logger *slog.Logger, what string) (done func()) {
	logged := make(chan struct{})
	timer := time.AfterFunc(announceAfter, func() {
		defer close(logged)
		logger.WarnContext(ctx, "waiting for "+what)
	})
	return func() {
		if !timer.Stop() {
			<-logged
		}
	}
}

// AgainIfSuspended calls get, and once more if its result expired on the way here,
// as it does when this process is suspended. A zero expiry never passes.
func AgainIfSuspended(now func() time.Time, get func() (expiry time.Time)) {
	asked := now().Round(0) // the monotonic clock stops during sleep
	if expiry := get(); expiry.After(asked) && !now().Round(0).Before(expiry) {
		get()
	}
}
