package cache

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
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

	cached atomic.Pointer[cachedToken]

	mu       sync.Mutex
	inflight *fetch // the one in progress, or nil

	cachedKey token.Key // the identity of cached; only the fetch in progress uses it
}

var _ token.Renewer = (*Source)(nil)

// New wraps src. It does no I/O.
func New(src token.Source, opts Options) *Source {
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	if opts.Now == nil {
		opts.Now = time.Now
	}
	return &Source{src: src, opts: opts}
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
	return s.fetchOnce(ctx, fetchOptions{})
}

// Renew returns a token to use in place of one that a server has rejected. For
// one key it mints at most once in 30 seconds; in between, it may return the
// rejected token, and then a retry is of no use.
func (s *Source) Renew(ctx context.Context, rejected token.Token) (token.Token, error) {
	return s.fetchOnce(ctx, fetchOptions{rejected: &rejected})
}

// Refresh mints and stores a token, however fresh the current one is.
func (s *Source) Refresh(ctx context.Context) (token.Token, error) {
	return s.fetchOnce(ctx, fetchOptions{always: true})
}

func (s *Source) now() time.Time { return wallClock(s.opts.Now()) }

func (s *Source) hit(c *cachedToken) token.Token {
	s.emit(EventHit, c.Token.Subject, 0, nil)
	return c.Token
}

// fetchOptions says which cached tokens to refuse. The zero value accepts any fresh one.
type fetchOptions struct {
	rejected *token.Token
	always   bool
}

func (want fetchOptions) forced() bool { return want.always || want.rejected != nil }

func (want fetchOptions) accepts(c *cachedToken, now time.Time) bool {
	if want.always || !c.fresh(now) {
		return false
	}
	return want.rejected == nil || want.rejected.Value != c.Token.Value || c.justRenewed(now)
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

// fetchOnce lets concurrent callers share one fetch. The first caller fetches, under its
// own context; if that ends first, one of those waiting takes over. A fetch that
// [wait.Lingers] goes on past the deadline, so that the next caller has the token.
func (s *Source) fetchOnce(ctx context.Context, want fetchOptions) (token.Token, error) {
	for {
		f, leader := s.join(want)
		switch cached := s.cached.Load(); {
		case leader && !wait.Lingers(ctx):
			f.lead(ctx)
			return f.token()
		case leader:
			// The outcome is in f, and is waited for below.
			_, _ = wait.Call(ctx, func() (*fetch, error) {
				f.lead(ctx)
				return f, nil
			})
		case !want.forced() && cached.usable(s.now()):
			return s.hit(cached), nil
		}
		select {
		case <-ctx.Done():
			return token.Token{}, waitError(ctx)
		case <-f.done:
		}
		switch {
		case leader || f.err != nil && !f.abandoned:
			return f.token()
		case want.accepts(f.result, s.now()):
			return s.hit(f.result), nil
		}
	}
}

func (f *fetch) token() (token.Token, error) {
	if f.err != nil {
		return token.Token{}, f.err
	}
	return f.result.Token, nil
}

func (s *Source) join(want fetchOptions) (f *fetch, leader bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.inflight != nil {
		return s.inflight, false
	}
	s.inflight = &fetch{Source: s, want: want, store: s.opts.Store, done: make(chan struct{})}
	return s.inflight, true
}

func (f *fetch) lead(ctx context.Context) {
	defer func() {
		f.mu.Lock()
		f.inflight = nil
		f.mu.Unlock()
		close(f.done)
	}()
	f.result, f.abandoned, f.err = f.run(ctx)
}

// waitError is the error for a context that ended while waiting for a fetch.
func waitError(ctx context.Context) error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	return token.ErrUnreachable.Errorf("timed out while the token was still being fetched: %w", ctx.Err()).
		WithRemedy("answer any prompt and try again, or allow a longer timeout")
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
