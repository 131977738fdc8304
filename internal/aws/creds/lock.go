package creds

import (
	"context"
	"errors"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// For this long after it has succeeded, a helper is taken to need no prompt.
const signedInFor = 5 * time.Second

// lockUserFile locks one of the user's own files, which commands share whatever
// their caches. Such a lock does not show that its holder has stalled, so after
// the timeout of one call the caller goes on without it.
func lockUserFile(ctx context.Context, api *awsapi.Client, path, awaited string) (unlock func(), waited bool, err error) {
	timeout := api.Timeout
	if deadline, ok := ctx.Deadline(); ok {
		timeout = min(timeout, time.Until(deadline)/2)
	}
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	defer wait.Announce(ctx, api.Logger, awaited)()
	if unlock, waited, err = safefile.LockExisting(bounded, path); err == nil {
		return unlock, waited, nil
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return nil, waited, ctx.Err()
	}
	api.Logger.DebugContext(ctx, "going on without a lock", "file", path, "error", err)
	return func() {}, waited, nil
}

func lockLogin(ctx context.Context, api *awsapi.Client, path string) (unlock func(), err error) {
	unlock, _, err = lockUserFile(ctx, api, path, "another command that is renewing the login in "+path)
	return unlock, err
}

// waitForFirstRun lets one of the callers that need the same helper run it alone,
// so that the user sees one prompt or browser tab. The others then run together.
// The caller reports the end of its own run to finish.
func (p process) waitForFirstRun(ctx context.Context) (finish func(ok bool), err error) {
	awaited := "another command that is running " + p.root.String()
	if store := wait.NotesOf(p.Config.Store); store != nil && p.Config.Store != p.Source.private {
		switch finish, err := p.lockInCache(ctx, store, awaited); {
		case err == nil:
			return finish, nil
		case errors.Is(ctx.Err(), context.Canceled):
			return nil, ctx.Err()
		case ctx.Err() != nil:
			return nil, token.ErrUnreachable.Errorf("timed out while another caller was using %s: %w", p.root, ctx.Err()).
				WithRemedy("answer its prompt if it has one, or allow a longer timeout")
		}
	}

	// With no cache, nothing tells how the first run ended, so all that waited go on.
	unlock, waited, err := lockUserFile(ctx, p.API, p.root.File, awaited)
	if err != nil {
		return nil, err
	}
	if waited {
		unlock()
		return func(bool) {}, nil
	}
	return func(bool) { unlock() }, nil
}

// lockInCache has a lock for each command line. If the first run fails, the next
// caller runs alone too.
func (p process) lockInCache(ctx context.Context, successes wait.Notes, awaited string) (finish func(ok bool), err error) {
	ctx, cancel := context.WithTimeout(ctx, wait.LockTimeout)
	defer cancel()
	defer wait.Announce(ctx, p.API.Logger, awaited)()
	key := token.NewKey(append([]string{"aws/process-lock"}, p.root.Argv...)...)
	unlock, err := p.Config.Store.Lock(ctx, key)
	if err != nil {
		return nil, err
	}
	if time.Since(successes.Load(key).At).Abs() < signedInFor {
		unlock()
		return func(bool) {}, nil
	}
	return func(ok bool) {
		if ok {
			successes.Save(key, wait.Note{At: time.Now()})
		}
		unlock()
	}, nil
}
