package cache

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	// Longer than the lock holder may spend at a prompt. After that, mint without the lock.
	maxLockWait = 150 * time.Second

	maxLockWaitWithFallback = 3 * time.Second

	// Long enough for every waiting caller to read the record.
	outageNoteLife = time.Minute
)

func (f *fetch) shared() bool { return f.store != nil && !f.key.IsZero() }

func (f *fetch) load(ctx context.Context) *cachedToken {
	if !f.shared() {
		return nil
	}
	entry, found, err := f.store.Load(ctx, f.key)
	if err != nil {
		f.warn(ctx, err)
		f.store = nil
		return nil
	}
	if !found || entry.Sealed || entry.Token.Key != f.key {
		return nil
	}
	return newCachedToken(entry)
}

// lock reports busy if it timed out waiting for another holder.
func (f *fetch) lock(ctx context.Context) (unlock func(), busy bool) {
	wait := maxLockWait
	if f.hasFallback() {
		wait = maxLockWaitWithFallback
	}
	bounded, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	unlock, err := f.store.Lock(bounded, f.key)
	if err == nil {
		return unlock, false
	}
	if busy = bounded.Err() != nil; !busy {
		f.warn(ctx, err)
	}
	return func() {}, busy
}

func (f *fetch) save(ctx context.Context, e Entry) {
	if f.store == nil || e.Token.Key.IsZero() || e.Token.Expiry.IsZero() {
		return
	}
	if err := f.store.Save(ctx, e); err != nil {
		f.warn(ctx, err)
	}
}

func (f *fetch) warn(ctx context.Context, err error) {
	if !f.warned && ctx.Err() == nil {
		f.warned = true
		f.opts.Logger.WarnContext(ctx, "going on without the cache", "error", err)
	}
}

// noteOutage tells the callers that wait for the lock that the cloud is
// unreachable. Otherwise each would wait out its own timeout, one after another.
func (f *fetch) noteOutage(ctx context.Context, err error) {
	if !f.shared() || ctx.Err() != nil || !errors.Is(err, token.ErrUnreachable) {
		return
	}
	now := f.now()
	_ = f.store.Save(ctx, Entry{Minted: now, Token: token.Token{
		Key:     f.outageKey(),
		Value:   token.Remedy(err) + "\n" + err.Error(),
		Expiry:  now.Add(outageNoteLife),
		Subject: "note: the cloud was unreachable",
	}})
}

// outageSince returns the failure of a lock holder that this fetch waited for.
func (f *fetch) outageSince(ctx context.Context, queuedAt time.Time) error {
	if !f.shared() {
		return nil
	}
	note, found, _ := f.store.Load(ctx, f.outageKey())
	if !found || note.Sealed || !note.Minted.After(queuedAt) || note.Minted.After(f.now()) {
		return nil
	}
	remedy, cause, _ := strings.Cut(note.Token.Value, "\n")
	return &token.Error{Kind: token.ErrUnreachable, Err: errors.New(cause), Remedy: remedy}
}

func (f *fetch) outageKey() token.Key { return token.NewKey("cache/outage", f.key.String()) }
