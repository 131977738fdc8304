package cache

import (
	"context"
	"errors"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// An inflight is one caller's fetch, for which the others wait.
type inflight struct {
	done chan struct{}

	// Both are nil if that caller's context ended, which must not fail the others.
	result *cachedToken
	err    error
}

// fetchOnce lets concurrent callers share one fetch. The first caller fetches, under its
// own context; if that ends first, one of those waiting takes over.
func (s *Source) fetchOnce(ctx context.Context, want fetchOptions) (token.Token, error) {
	for {
		f, leader := s.join()
		if leader {
			return s.lead(ctx, f, want)
		}
		if cached := s.cached.Load(); !want.forced() && cached.usable(s.now()) {
			return s.hit(cached), nil
		}
		select {
		case <-ctx.Done():
			return token.Token{}, waitError(ctx)
		case <-f.done:
		}
		switch {
		case f.err != nil:
			return token.Token{}, f.err
		case want.accepts(f.result, s.now()):
			return s.hit(f.result), nil
		}
	}
}

func (s *Source) join() (f *inflight, leader bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.inflight != nil {
		return s.inflight, false
	}
	s.inflight = &inflight{done: make(chan struct{})}
	return s.inflight, true
}

func (s *Source) lead(ctx context.Context, f *inflight, want fetchOptions) (token.Token, error) {
	defer func() {
		s.mu.Lock()
		s.inflight = nil
		s.mu.Unlock()
		close(f.done)
	}()

	result, err := (&fetch{Source: s, want: want, store: s.opts.Store}).run(ctx)
	if err != nil {
		if ctx.Err() == nil {
			f.err = err
		}
		return token.Token{}, err
	}
	f.result = result
	return result.Token, nil
}

// waitError is the error for a context that ended while waiting for another caller.
func waitError(ctx context.Context) error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	return token.ErrUnreachable.Errorf("timed out while another caller was fetching the token: %w", ctx.Err()).
		WithRemedy("answer its prompt if it has one, or allow a longer timeout")
}
