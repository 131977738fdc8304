package cache

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Options adjust a [Source]. The zero value is ready to use.
type Options struct {
	// Store shares tokens with other sources. Nil shares nothing.
	Store Store

	// Logger receives steps at the debug level, and warnings. Nil drops them.
	Logger *slog.Logger

	// OnEvent is called on the caller's goroutine, so it must be quick and safe
	// for concurrent use.
	OnEvent func(Event)

	// Now is the clock. Nil means [time.Now].
	Now func() time.Time
}

// A Source reuses the tokens of another. It runs nothing in the background, and
// needs no closing.
//
// It asks for the identity's key only when it needs a token. A long-lived
// Source thus follows a change of profile or account at its next refresh.
type Source struct {
	src  token.Source
	opts Options

	cached atomic.Pointer[cachedToken]

	mu       sync.Mutex
	inflight *inflight // the fetch in progress, or nil

	cachedKey token.Key // the identity of cached; only the fetch in progress uses it
}

var _ token.Renewer = (*Source)(nil)

// New wraps src. It does no I/O.
func New(src token.Source, opts Options) *Source {
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.DiscardHandler)
	}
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
	s.emit(EventHit, &c.Token, 0, nil)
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
