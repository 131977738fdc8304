package cache

import (
	"context"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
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
	bounded, cancel := context.WithTimeout(ctx, wait.LockTimeout)
	defer cancel()
	defer wait.Announce(ctx, f.opts.Logger, "another command that is signing in as the same identity, and may be at a prompt")()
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
	defer wait.Announce(ctx, f.opts.Logger, "the cache")() // such as for another command that is creating the keyring's key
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
