package cache

import "time"

const (
	// A token is refreshed when a quarter of its life is left, but no earlier
	// than this before its end: a new one may cost the user an MFA code.
	maxRefreshMargin = 5 * time.Minute

	// With less than this left, a token could expire on its way to the server.
	minRemaining = 2 * time.Second

	// How long a token of unknown expiry is reused.
	unknownLifetime = time.Minute

	// The longest delay between attempts to refresh a token that still works.
	maxRetryDelay = 10 * time.Second

	// A principal that the cluster does not know is rejected for ever, and must
	// not cost a call to the cloud for each request.
	renewInterval = 30 * time.Second
)

// wallClock drops the monotonic reading, which stands still while a laptop sleeps.
func wallClock(t time.Time) time.Time { return t.Round(0) }

// A cachedToken is an entry and the time at which to refresh it.
type cachedToken struct {
	Entry
	refreshAt time.Time
}

func newCachedToken(e Entry) *cachedToken {
	if e.Token.Expiry.IsZero() {
		return &cachedToken{e, e.Minted.Add(unknownLifetime)}
	}
	margin := min(e.Token.Expiry.Sub(e.Minted)/4, maxRefreshMargin)
	return &cachedToken{e, e.Token.Expiry.Add(-margin)}
}

// fresh reports whether the token needs no refresh yet. One minted in the
// future is not fresh: the clock has moved, so its times are unreliable.
func (c *cachedToken) fresh(now time.Time) bool {
	return c != nil && !now.Before(c.Minted) && now.Before(c.refreshAt)
}

// usable reports whether the token can serve as a fallback.
func (c *cachedToken) usable(now time.Time) bool {
	return c != nil && !now.Before(c.Minted) && c.Token.Expiry.Sub(now) > minRemaining
}

// withRefreshDelayed postpones the next attempt to refresh a usable token.
func (c *cachedToken) withRefreshDelayed(now time.Time) *cachedToken {
	return &cachedToken{c.Entry, now.Add(min(c.Token.Expiry.Sub(now)/4, maxRetryDelay))}
}

func (c *cachedToken) justRenewed(now time.Time) bool {
	return !now.Before(c.Renewed) && now.Sub(c.Renewed) < renewInterval
}
