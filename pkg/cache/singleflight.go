package cache

import (
	"context"
	"errors"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A flight is one caller's fetch, for which the others wait.
type flight struct {
	done chan struct{}

	// Both are nil if the caller gave up, which says nothing about the others.
	result *lease
	err    error
}

// share meets d with one fetch at a time. The first caller fetches, under its
// own context; if that ends first, one of those waiting takes over.
func (s *Source) share(ctx context.Context, d demand) (token.Token, error) {
	for {
		f, leads := s.join()
		if leads {
			return s.lead(ctx, f, d)
		}
		if held := s.held.Load(); !d.forced() && held.usable(s.now()) {
			return s.hit(held), nil
		}
		select {
		case <-ctx.Done():
			return token.Token{}, gaveUp(ctx)
		case <-f.done:
		}
		switch {
		case f.err != nil:
			return token.Token{}, f.err
		case d.metBy(f.result, s.now()):
			return s.hit(f.result), nil
		}
	}
}

func (s *Source) join() (f *flight, leads bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.flight != nil {
		return s.flight, false
	}
	s.flight = &flight{done: make(chan struct{})}
	return s.flight, true
}

func (s *Source) lead(ctx context.Context, f *flight, d demand) (token.Token, error) {
	defer func() {
		s.mu.Lock()
		s.flight = nil
		s.mu.Unlock()
		close(f.done)
	}()

	result, err := (&fetch{Source: s, demand: d, store: s.opts.Store}).run(ctx)
	if err != nil {
		if ctx.Err() == nil {
			f.err = err
		}
		return token.Token{}, err
	}
	f.result = result
	return result.Token, nil
}

func gaveUp(ctx context.Context) error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	return token.ErrUnreachable.Errorf("time ran out while another caller was fetching the token: %w", ctx.Err()).
		WithRemedy("answer its prompt if it has one, or allow a longer timeout")
}
