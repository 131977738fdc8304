package wait

import (
	"context"
	"errors"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// LockTimeout is how long to wait for another caller that is signing in. It is
// longer than that one may spend at a prompt. After it, go on without the lock.
const LockTimeout = 150 * time.Second

// FallbackTimeout is how long to wait for a new token or login while the old one
// still works.
const FallbackTimeout = 3 * time.Second

var errSoftTimeout = errors.New("no answer in time")

type softTimeoutKey struct{}

type softTimeout struct {
	timer    *time.Timer
	duration time.Duration
	outer    context.Context
}

// WithSoftTimeout returns a context that is cancelled after d, unless [Suspend]
// stops the timer. Pass the errors that it causes through [Explain].
func WithSoftTimeout(parent context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	soft := &softTimeout{time.AfterFunc(d, func() { cancel(errSoftTimeout) }), d, parent}
	return context.WithValue(ctx, softTimeoutKey{}, soft), func() {
		soft.timer.Stop()
		cancel(nil)
	}
}

// Suspend stops the soft timeouts of ctx during a step in which a person may
// have to answer a prompt. Resuming starts them again from zero.
func Suspend(ctx context.Context) (resume func()) {
	soft, ok := ctx.Value(softTimeoutKey{}).(*softTimeout)
	if !ok || !soft.timer.Stop() {
		return func() {}
	}
	resumeOuter := Suspend(soft.outer)
	return func() {
		resumeOuter()
		soft.timer.Reset(soft.duration)
	}
}

// Explain replaces the cancellation that a soft timeout caused by an error of kind
// [token.ErrUnreachable]. It returns any other error as it is.
func Explain(ctx context.Context, err error) error {
	if errors.Is(err, context.Canceled) && errors.Is(context.Cause(ctx), errSoftTimeout) {
		return token.ErrUnreachable.Errorf("%w", errSoftTimeout).WithRemedy("check the network")
	}
	return err
}
