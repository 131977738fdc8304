package cache

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Options adjust a [Source]. The zero value is ready to use.
type Options struct {
	// Store shares tokens with other sources. Nil shares nothing.
	Store Store

	// Logger receives steps at the debug level, and warnings. Nil drops them.
	Logger *slog.Logger

	// OnEvent holds the caller up, so it must be quick, and safe for concurrent use.
	// A mint that outlasts its request reports to it afterwards.
	OnEvent func(Event)

	// Now is the clock. Nil means [time.Now].
	Now func() time.Time
}

// A Source reuses the tokens of another. It mints only when it is asked for a
// token, and needs no closing.
//
// It asks for the identity's key only when it needs a token. A long-lived
// Source thus follows a change of profile or account at its next refresh.
type Source struct {
	src  token.Source
	opts Options

	cached  atomic.Pointer[cachedToken]
	failure atomic.Pointer[error] // the latest, for the callers that were waiting then

	turn      *semaphore.Weighted // held by the fetch in progress
	cachedKey token.Key           // the identity of cached; only that fetch uses it
}

var _ token.Renewer = (*Source)(nil)

// New wraps src. It does no I/O.
func New(src token.Source, opts Options) *Source {
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	if opts.Now == nil {
		opts.Now = time.Now
	}
	return &Source{src: src, opts: opts, turn: semaphore.NewWeighted(1)}
}

// Key returns the key of the wrapped source.
func (s *Source) Key() (token.Key, error) { return s.src.Key() }

// Token returns the current token. It mints another once a quarter of that
// one's life is left, or five minutes if that is less. If minting fails, or takes
// over 3 seconds without a prompt, while the current token still works, it
// returns that one and logs a warning.
func (s *Source) Token(ctx context.Context) (token.Token, error) {
	if cached := s.cached.Load(); cached.fresh(s.now()) {
		return s.hit(cached), nil
	}
	return (&fetch{Source: s}).run(ctx)
}

// Renew returns a token to use in place of one that a server has rejected. For
// one key it mints at most once in 30 seconds; in between, it may return the
// rejected token, and then a retry is of no use. For the zero Token it is [Source.Refresh].
func (s *Source) Renew(ctx context.Context, rejected token.Token) (token.Token, error) {
	return (&fetch{Source: s, forced: true, rejected: rejected}).run(ctx)
}

// Refresh mints and stores a token, however fresh the current one is.
func (s *Source) Refresh(ctx context.Context) (token.Token, error) {
	return (&fetch{Source: s, forced: true}).run(ctx)
}

// Format prints the wrapped source's type, and never a token or its settings.
func (s *Source) Format(f fmt.State, _ rune) { _, _ = fmt.Fprintf(f, "cache.Source{%T}", s.src) }

func (s *Source) now() time.Time { return wallClock(s.opts.Now()) }

func (s *Source) hit(c *cachedToken) token.Token {
	s.emit(EventHit, c.Token.Subject, 0, nil)
	return c.Token
}

// An EventKind says what a call led to. It suits a metric's label.
type EventKind string

// The kinds of event.
const (
	EventHit     EventKind = "hit"     // a token was reused
	EventMiss    EventKind = "miss"    // a token was minted, with none to replace
	EventRefresh EventKind = "refresh" // a token was minted in place of an older one
	EventError   EventKind = "error"   // minting failed, even if an older token then served
)

// An Event reports one use of a [Source]. It holds no token.
type Event struct {
	Kind EventKind

	// Subject is the token's, where that is known.
	Subject string

	// Duration is how long minting took. It is zero for a hit.
	Duration time.Duration

	// Err is set for [EventError].
	Err error
}

func (s *Source) emit(kind EventKind, subject string, took time.Duration, err error) {
	if s.opts.OnEvent != nil {
		s.opts.OnEvent(Event{Kind: kind, Subject: subject, Duration: took, Err: err})
	}
}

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
