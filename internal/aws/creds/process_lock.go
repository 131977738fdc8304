package creds

import (
	"context"
	"errors"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	// Longer than the first run of a helper may spend at a prompt.
	maxLockWait = 150 * time.Second

	// For this long after it has succeeded, a helper is taken to need no prompt.
	signedInFor = 5 * time.Second
)

// waitForFirstRun lets one of the callers that need the same helper run it alone,
// so that the user sees one prompt or browser tab. The others then run together.
// The caller reports the end of its own run to finish.
func (p process) waitForFirstRun(ctx context.Context) (finish func(ok bool), err error) {
	bounded, cancel := context.WithTimeout(ctx, maxLockWait)
	defer cancel()
	defer wait.Announce(ctx, p.API.Logger, "another command that is running "+p.root.String())()

	finish, err = p.lockInCache(bounded)
	if err != nil && bounded.Err() == nil {
		finish, err = p.lockConfigFile(bounded)
	}
	switch {
	case err == nil:
		return finish, nil
	case errors.Is(ctx.Err(), context.Canceled):
		return nil, ctx.Err()
	case ctx.Err() != nil:
		return nil, token.ErrUnreachable.Errorf("timed out while another caller was using %s: %w", p.root, ctx.Err()).
			WithRemedy("answer its prompt if it has one, or allow a longer timeout")
	}
	p.API.Logger.DebugContext(ctx, "running the helper without a lock", "error", err)
	return func(bool) {}, nil
}

// lockInCache has a lock for each command line. If the first run fails, the next
// caller runs alone too.
func (p process) lockInCache(ctx context.Context) (finish func(ok bool), err error) {
	var notes cache.Store
	if store, ok := p.Shared.(cache.NoteStore); ok && p.Shared != p.Private {
		notes = store.Notes()
	}
	if notes == nil {
		return nil, errors.ErrUnsupported
	}
	key := token.NewKey(append([]string{"aws/turn", "process"}, p.root.Argv...)...) // the same in every release
	unlock, err := p.Shared.Lock(ctx, key)
	if err != nil {
		return nil, err
	}
	if note, found, _ := notes.Load(ctx, key); found && time.Since(note.Minted).Abs() < signedInFor {
		unlock()
		return func(bool) {}, nil
	}
	return func(ok bool) {
		if now := time.Now(); ok {
			_ = notes.Save(context.WithoutCancel(ctx), cache.Entry{Token: token.Token{Key: key, Expiry: now.Add(signedInFor)}, Minted: now})
		}
		unlock()
	}, nil
}

// lockConfigFile needs no cache, and writes nothing. It cannot tell how the first
// run ended, so the callers that waited all go on.
func (p process) lockConfigFile(ctx context.Context) (finish func(ok bool), err error) {
	unlock, waited, err := safefile.LockExisting(ctx, p.root.File)
	if err != nil {
		return nil, err
	}
	if waited {
		unlock()
		return func(bool) {}, nil
	}
	return func(bool) { unlock() }, nil
}
