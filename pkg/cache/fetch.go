package cache

import (
	"context"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A fetch is one trip past the token in memory: to the store, then the source.
type fetch struct {
	*Source
	demand demand

	store  Store // nil once it has proved unreadable
	warned bool

	key     token.Key
	current *lease // the newest token known for key, however old
}

func (f *fetch) run(ctx context.Context) (*lease, error) {
	if held := f.held.Load(); f.demand.metBy(held, f.now()) {
		f.hit(held)
		return held, nil
	}
	if found, err := f.look(ctx); found || err != nil {
		return f.current, err
	}
	if deadline, ok := ctx.Deadline(); ok && f.hasFallback() {
		// If the cloud hangs, leave the caller time to use the token that we have.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	if !f.shared() {
		return f.mint(ctx)
	}

	queuedAt := f.now()
	unlock, busy := f.lock(ctx)
	defer unlock()
	// The last holder has probably minted, and may have changed the key by
	// renewing a login.
	if found, err := f.look(ctx); found || err != nil {
		return f.current, err
	}
	if busy && f.hasFallback() {
		f.hit(f.current)
		return f.hold(f.current.extended(f.now())), nil
	}
	if ctx.Err() != nil {
		return f.failed(ctx, gaveUp(ctx), 0)
	}
	if err := f.outageSince(ctx, queuedAt); err != nil {
		return f.failed(ctx, err, 0)
	}
	return f.mint(ctx)
}

func (f *fetch) hasFallback() bool { return !f.demand.forced() && f.current.usable(f.now()) }

// look finds the current token, and reports whether it meets the demand.
func (f *fetch) look(ctx context.Context) (found bool, err error) {
	if f.key, err = f.src.Key(); err != nil {
		f.emit(EventError, &token.Token{}, 0, err)
		return false, err
	}
	if f.key != f.heldKey {
		f.held.Store(nil) // another identity's token is no fallback
	}
	f.current = f.held.Load()
	if stored := f.load(ctx); stored != nil && (!f.current.usable(f.now()) || !stored.Minted.Before(f.current.Minted)) {
		f.current = stored
	}
	if !f.demand.metBy(f.current, f.now()) {
		return false, nil
	}
	f.opts.Logger.DebugContext(ctx, "cache hit", "for", f.current.Token.Subject, "expires", f.current.Token.Expiry)
	f.hit(f.hold(f.current))
	return true, nil
}

func (f *fetch) mint(ctx context.Context) (*lease, error) {
	f.opts.Logger.DebugContext(ctx, "cache miss", "shared", f.shared(), "forced", f.demand.forced())
	start := time.Now()
	t, err := f.ask(ctx)
	took, now := time.Since(start), f.now()
	if err == nil {
		err = checkAlive(t, now)
	}
	if err != nil {
		f.noteOutage(ctx, err)
		return f.failed(ctx, err, took)
	}

	t.Expiry = wallClock(t.Expiry)
	entry := Entry{Token: t, Minted: now}
	if f.demand.rejected != nil {
		entry.Renewed = now
	}
	if !t.Key.IsZero() {
		f.key = t.Key
	}
	f.save(ctx, entry)

	kind := EventMiss
	if f.current != nil {
		kind = EventRefresh
	}
	f.emit(kind, &t, took, nil)
	return f.hold(newLease(entry)), nil
}

func (f *fetch) ask(ctx context.Context) (token.Token, error) {
	renewer, ok := f.src.(token.Renewer)
	switch {
	case !ok || !f.demand.forced():
		return f.src.Token(ctx)
	case f.demand.rejected != nil:
		return renewer.Renew(ctx, *f.demand.rejected)
	case f.current != nil:
		return renewer.Renew(ctx, f.current.Token)
	default:
		return renewer.Renew(ctx, token.Token{})
	}
}

func checkAlive(t token.Token, now time.Time) error {
	switch {
	case t.Value == "":
		return token.ErrLogin.Errorf("the source returned an empty token").
			WithRemedy("check the credentials that it uses")
	case !t.Expiry.IsZero() && !now.Before(t.Expiry):
		return token.ErrLogin.Errorf("the credentials expired at %s", t.Expiry.UTC().Format(time.RFC3339)).
			WithRemedy("get new credentials, or check this machine's clock")
	}
	return nil
}

// failed falls back on the current token, if the caller can use it.
func (f *fetch) failed(ctx context.Context, err error, took time.Duration) (*lease, error) {
	now := f.now()
	if !f.current.usable(now) {
		f.emit(EventError, &token.Token{Key: f.key}, took, err)
		return nil, err
	}
	f.emit(EventError, &f.current.Token, took, err)
	if f.demand.rejected != nil && ctx.Err() == nil {
		// A failed attempt counts towards the bound too.
		tried := *f.current
		tried.Renewed = now
		f.save(ctx, f.hold(&tried).Entry)
	}
	if f.demand.forced() {
		return nil, err
	}

	f.opts.Logger.WarnContext(ctx, "could not refresh, so using what is still valid",
		"for", f.current.Token.Subject, "expires", f.current.Token.Expiry, "error", err)
	return f.hold(f.current.extended(now)), nil
}

func (f *fetch) hold(l *lease) *lease {
	f.heldKey = f.key
	f.held.Store(l)
	return l
}
