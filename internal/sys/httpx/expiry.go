package httpx

import "time"

// A SendTime is a moment before a request was sent. A token's lifetime is counted
// from it, since the process may be suspended while the reply is on its way.
type SendTime struct{ at time.Time }

// BeforeSending reads the wall clock. The monotonic clock stops during sleep.
func BeforeSending() SendTime { return SendTime{time.Now().Round(0)} }

// ExpiresIn returns the expiry for a reply that gives a lifetime in seconds.
func (s SendTime) ExpiresIn(seconds int64) time.Time {
	return s.at.Add(time.Duration(seconds) * time.Second)
}

// ExpiresAt returns the expiry for a reply that gives one by the server's clock,
// along with its Date, which may be zero. If the local clock is behind the
// server's, the result is earlier by that much.
func (s SendTime) ExpiresAt(expiry, date time.Time) time.Time {
	if date.After(s.at) && !expiry.IsZero() {
		return expiry.Add(-date.Sub(s.at))
	}
	return expiry
}
