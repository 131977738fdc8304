// Package wait reports long waits, and shortens those that have a fallback.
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
