package cache

import "time"

const (
	// A token is refreshed when a quarter of its life is left, but no earlier
	// than this before its end: a new one may cost the user an MFA code.
	maxRefreshMargin = 5 * time.Minute

	// With less than this left, a token could die on its way to the server.
	minRemaining = 2 * time.Second

	// How long a token of unknown expiry is reused.
	unknownLife = time.Minute

	// The longest pause between attempts to refresh a token that still works.
	maxRetryPause = 10 * time.Second

	// A principal that the cluster does not know is rejected for ever, and must
	// not cost a call to the cloud for each request.
	renewInterval = 30 * time.Second
)

// wallClock drops the monotonic reading, which stands still while a laptop sleeps.
func wallClock(t time.Time) time.Time { return t.Round(0) }

// A lease is an entry and the time until which it is handed out.
type lease struct {
	Entry
	refreshAt time.Time
}

func newLease(e Entry) *lease {
	if e.Token.Expiry.IsZero() {
		return &lease{e, e.Minted.Add(unknownLife)}
	}
	margin := min(e.Token.Expiry.Sub(e.Minted)/4, maxRefreshMargin)
	return &lease{e, e.Token.Expiry.Add(-margin)}
}

// fresh reports whether the token needs no refresh yet. One that is dated in
// the future does: the clock has moved, so its times mean nothing.
func (l *lease) fresh(now time.Time) bool {
	return l != nil && !now.Before(l.Minted) && now.Before(l.refreshAt)
}

// usable reports whether the token will do when there is no better one.
func (l *lease) usable(now time.Time) bool {
	return l != nil && !now.Before(l.Minted) && l.Token.Expiry.Sub(now) > minRemaining
}

// extended puts off the next attempt to refresh a usable token.
func (l *lease) extended(now time.Time) *lease {
	return &lease{l.Entry, now.Add(min(l.Token.Expiry.Sub(now)/4, maxRetryPause))}
}

func (l *lease) justRenewed(now time.Time) bool {
	return !now.Before(l.Renewed) && now.Sub(l.Renewed) < renewInterval
}
