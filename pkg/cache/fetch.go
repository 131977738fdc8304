package cache

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A fetch gets a token when the one in memory will not do: from the store, or
// else from the source.
type fetch struct {
	*Source

	// These say which cached tokens to refuse. Unless it is forced, any fresh one will do.
	forced   bool
	rejected token.Token // zero refuses them all

	store  Store // nil once it has proved unreadable
	warned bool

	key     token.Key
	current *cachedToken // the newest token known for key, however old
}

func (f *fetch) renewing() bool    { return f.rejected.Value != "" }
func (f *fetch) shared() bool      { return f.store != nil && !f.key.IsZero() }
func (f *fetch) hasFallback() bool { return !f.forced && f.current.usable(f.now()) }

func (f *fetch) accepts(c *cachedToken) bool {
	now := f.now()
	if f.renewing() {
		return c.fresh(now) && (c.Token.Value != f.rejected.Value || c.justRenewed(now))
	}
	return c.fresh(now) && !f.forced
}

// run has concurrent callers take turns, each under its own context. Those that wait
// then find the token of the first, or its failure. A fetch that [wait.Lingers] goes
// on past the deadline, so that the next caller has the token.
func (f *fetch) run(ctx context.Context) (token.Token, error) {
	earlier := f.failure.Load()
	if !f.turn.TryAcquire(1) {
		if cached := f.cached.Load(); !f.forced && cached.usable(f.now()) {
			return f.hit(cached), nil
		}
		if f.turn.Acquire(ctx, 1) != nil {
			return token.Token{}, waitError(ctx)
		}
	}
	takeTurn := func() (token.Token, error) {
		defer f.turn.Release(1)
		if cached := f.cached.Load(); f.accepts(cached) {
			return f.hit(cached), nil
		}
		if failure := f.failure.Load(); failure != earlier {
			return token.Token{}, *failure
		}
		return f.get(ctx)
	}
	if !wait.Lingers(ctx) {
		return takeTurn()
	}
	t, err := wait.Call(ctx, takeTurn)
	if err != nil && ctx.Err() != nil {
		err = waitError(ctx)
	}
	return t, err
}

// waitError is the error for a context that ended while waiting for a fetch.
func waitError(ctx context.Context) error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	return token.ErrUnreachable.Errorf("timed out while the token was still being fetched: %w", ctx.Err()).
		WithRemedy("answer any prompt and try again, or allow a longer timeout")
}

func (f *fetch) get(ctx context.Context) (token.Token, error) {
	f.store = f.opts.Store
	if t, found, err := f.lookUp(ctx); found || err != nil {
		return t, f.share(ctx, err)
	}
	if f.hasFallback() {
		brief, cancel := withFallbackTimeout(ctx)
		defer cancel()
		t, err := f.lockAndMint(brief)
		// If the old token has expired meanwhile, the rest of the caller's time is needed.
		if err == nil || brief.Err() == nil || ctx.Err() != nil {
			return t, f.share(ctx, err)
		}
	}
	ctx, cancel := wait.Lingering(ctx)
	defer cancel()
	t, err := f.lockAndMint(ctx)
	return t, f.share(ctx, err)
}

// share fails the waiting callers with err too, unless it may be due to this one's context.
func (f *fetch) share(ctx context.Context, err error) error {
	if err != nil && ctx.Err() == nil {
		f.failure.Store(&err)
	}
	return err
}

// withFallbackTimeout leaves the caller time to use the old token if the cloud hangs.
func withFallbackTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancelSoft := wait.WithSoftTimeout(ctx, wait.FallbackTimeout)
	deadline, ok := ctx.Deadline()
	if !ok {
		return ctx, cancelSoft
	}
	ctx, cancel := context.WithTimeout(ctx, time.Until(deadline)/2)
	return ctx, func() { cancel(); cancelSoft() }
}

func (f *fetch) lockAndMint(ctx context.Context) (token.Token, error) {
	if !f.shared() {
		return f.mint(ctx)
	}

	queuedAt := f.now()
	unlock := f.lock(ctx)
	defer unlock()
	// The previous lock holder has probably minted, and may have changed the key by
	// renewing a login.
	if t, found, err := f.lookUp(ctx); found || err != nil {
		return t, err
	}
	if ctx.Err() != nil {
		if f.hasFallback() && !isCancelled(ctx, ctx.Err()) { // the holder is still at work
			f.keep(f.current.withRefreshDelayed(f.now()))
			return f.hit(f.current), nil
		}
		return f.fallBack(ctx, waitError(ctx), 0)
	}
	if err := f.outageSince(ctx, queuedAt); err != nil {
		return f.fallBack(ctx, err, 0)
	}
	return f.mint(context.WithValue(ctx, lockedKey{}, f.key))
}

// lockedKey is the context key of the [token.Key] whose lock the caller holds.
type lockedKey struct{}

// lookUp finds the current token, and returns it if the caller accepts it.
func (f *fetch) lookUp(ctx context.Context) (t token.Token, found bool, err error) {
	f.key, err = f.src.Key()
	if err != nil {
		f.emit(EventError, "", 0, err)
		return t, false, err
	}
	if ctx.Value(lockedKey{}) == f.key {
		f.store = nil // an outer cache holds this key's lock, and will store the token
	}
	if f.key != f.cachedKey {
		f.cached.Store(nil) // another identity's token must not be a fallback
	}
	f.current = f.cached.Load()
	stored := f.load(ctx)
	if stored != nil && (!f.current.usable(f.now()) || !stored.Minted.Before(f.current.Minted)) {
		f.keep(stored)
	}
	if !f.accepts(f.current) {
		return t, false, nil
	}
	f.opts.Logger.DebugContext(ctx, "cache hit", "for", f.current.Token.Subject, "expires", f.current.Token.Expiry)
	return f.hit(f.current), true, nil
}

func (f *fetch) mint(ctx context.Context) (t token.Token, err error) {
	f.opts.Logger.DebugContext(ctx, "cache miss", "shared", f.shared(), "forced", f.forced)
	start := time.Now()
	wait.AgainIfSuspended(f.now, func() time.Time {
		t, err = f.callSource(ctx)
		return t.Expiry
	})
	took, now := time.Since(start), f.now()
	if err == nil {
		err = checkValid(t, now)
	}
	if err != nil {
		f.noteOutage(ctx, err)
		return f.fallBack(ctx, err, took)
	}

	t.Expiry = wallClock(t.Expiry)
	entry := Entry{Token: t, Minted: now}
	if f.renewing() {
		entry.Renewed = now
	}
	f.save(ctx, entry)

	kind := EventMiss
	if f.current != nil {
		kind = EventRefresh
	}
	f.emit(kind, t.Subject, took, nil)
	f.key = cmp.Or(t.Key, f.key)
	f.keep(newCachedToken(entry))
	return t, nil
}

func (f *fetch) callSource(ctx context.Context) (token.Token, error) {
	renewer, ok := f.src.(token.Renewer)
	switch {
	case !ok || !f.forced:
		return f.src.Token(ctx)
	case !f.renewing() && f.current != nil:
		return renewer.Renew(ctx, f.current.Token)
	}
	return renewer.Renew(ctx, f.rejected)
}

func checkValid(t token.Token, now time.Time) error {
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

// fallBack returns the current token if the caller can use it, or else err.
func (f *fetch) fallBack(ctx context.Context, err error, took time.Duration) (token.Token, error) {
	now := f.now()
	if !f.current.usable(now) || isCancelled(ctx, err) {
		f.emit(EventError, "", took, err)
		return token.Token{}, err
	}
	old := *f.current
	f.emit(EventError, old.Token.Subject, took, err)
	if f.renewing() {
		// An attempt that failed or timed out counts towards the rate limit too.
		old.Renewed = now
		f.keep(&old)
		f.save(context.WithoutCancel(ctx), old.Entry)
	}
	if f.forced {
		return token.Token{}, err
	}

	f.opts.Logger.WarnContext(ctx, "could not refresh, so using what is still valid",
		"for", old.Token.Subject, "expires", old.Token.Expiry, "error", wait.Explain(ctx, err))
	f.keep(old.withRefreshDelayed(now))
	return old.Token, nil
}

// isCancelled reports whether err is the caller's cancellation, and not a fallback timeout.
func isCancelled(ctx context.Context, err error) bool {
	return errors.Is(wait.Explain(ctx, err), context.Canceled)
}

// keep makes c the current token, and the one in memory.
func (f *fetch) keep(c *cachedToken) {
	f.current = c
	f.cachedKey = f.key
	f.cached.Store(c)
}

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

// lock goes on without the lock if it fails, or times out waiting for another holder.
func (f *fetch) lock(ctx context.Context) (unlock func()) {
	ctx, cancel := context.WithTimeout(ctx, wait.LockTimeout)
	defer cancel()
	defer wait.Announce(ctx, f.opts.Logger, "another command that is signing in as the same identity, and may be at a prompt")()
	unlock, err := f.store.Lock(ctx, f.key)
	if err != nil {
		f.warn(ctx, err)
		return func() {}
	}
	return unlock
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

// noteOutage tells the callers that wait for the lock that the cloud is
// unreachable. Otherwise each would wait out its own timeout, one after another.
func (f *fetch) noteOutage(ctx context.Context, err error) {
	isOutage := ctx.Err() == nil && token.KindOf(err) == token.ErrUnreachable
	if notes := wait.NotesOf(f.store); isOutage && f.shared() && notes != nil {
		_ = notes.Save(ctx, Entry{Token: token.Token{Key: f.key, Value: token.Remedy(err) + "\n" + err.Error()}, Minted: f.now()})
	}
}

// outageSince returns the failure of a lock holder that this fetch waited for.
func (f *fetch) outageSince(ctx context.Context, queuedAt time.Time) error {
	notes := wait.NotesOf(f.store)
	if notes == nil {
		return nil
	}
	note, _, _ := notes.Load(ctx, f.key)
	if !note.Minted.After(queuedAt) || note.Minted.After(f.now()) {
		return nil
	}
	remedy, cause, _ := strings.Cut(note.Token.Value, "\n")
	return &token.Error{Kind: token.ErrUnreachable, Err: errors.New(cause), Remedy: remedy}
}
