// Package wait reports long waits, shortens those that have a fallback, and passes
// notes between callers that wait for each other.
package wait

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const announceAfter = 2 * time.Second

// Announce logs the warning "waiting for " + what, unless done is called within
// 2 seconds. Nothing is logged after done returns.
func Announce(ctx context.Context, logger *slog.Logger, what string) (done func()) {
	logged := make(chan struct{})
	timer := time.AfterFunc(announceAfter, func() {
		defer close(logged)
		logger.WarnContext(ctx, "waiting for "+what)
	})
	return func() {
		if !timer.Stop() {
			<-logged
		}
	}
}

// Sleep reports whether ctx outlasts d.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Call returns what f does, or the error of ctx if that ends first. It is for a call
// that cannot be cancelled, whose goroutine is then abandoned. A panic in f is
// raised again in the caller, where it can be recovered, or dropped if that has left.
func Call[T any](ctx context.Context, f func() (T, error)) (result T, _ error) {
	var value T
	done := make(chan error, 1)
	panicked := make(chan string, 1)
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				panicked <- fmt.Sprintf("%v\n\n%s", cause, debug.Stack())
			}
		}()
		var err error
		value, err = f()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case report := <-panicked:
		panic(report)
	case <-ctx.Done():
		return result, ctx.Err()
	}
}

// AgainIfSuspended calls get, and once more if its result expired on the way here,
// as it does when this process is suspended. A zero expiry never passes.
func AgainIfSuspended(now func() time.Time, get func() (expiry time.Time)) {
	asked := now().Round(0) // the monotonic clock stops during sleep
	if expiry := get(); expiry.After(asked) && !now().Round(0).Before(expiry) {
		get()
	}
}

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

type lingerKey struct{}

// MayLinger marks ctx as that of a process that will ask again, so that a slow step
// is better finished than started anew. See [Lingering].
func MayLinger(ctx context.Context) context.Context { return context.WithValue(ctx, lingerKey{}, true) }

// Lingers reports whether ctx has a deadline that work may go on past.
func Lingers(ctx context.Context) bool {
	_, hasDeadline := ctx.Deadline()
	return hasDeadline && ctx.Value(lingerKey{}) == true
}

// Lingering returns a context that ends some minutes after the deadline of one that
// [Lingers], which leaves a helper its own timeout. Cancellation still ends it at once.
func Lingering(ctx context.Context) (context.Context, context.CancelFunc) {
	if !Lingers(ctx) {
		return ctx, func() {}
	}
	deadline, _ := ctx.Deadline()
	longer, cancel := context.WithDeadline(context.WithValue(context.WithoutCancel(ctx), lingerKey{}, false), deadline.Add(3*time.Minute))
	stop := context.AfterFunc(ctx, func() {
		// A caller that has timed out may cancel before its context's own timer fires.
		if time.Now().Before(deadline) {
			cancel()
		}
	})
	return longer, func() { stop(); cancel() }
}

// A NoteHolder is embedded in a cache store to give it a second one, for notes. With
// those, the callers that share it tell each other things such as "the cloud is
// unreachable". A note holds no secret, displaces no token, and may be lost: its reader
// then finds out for itself. The one method is unexported, and so is no public API.
type NoteHolder[Store any] struct{ store Store }

// HoldNotes returns a NoteHolder for notes, which may be nil.
func HoldNotes[Store any](notes Store) NoteHolder[Store] { return NoteHolder[Store]{notes} }

func (h NoteHolder[Store]) notes() Store { return h.store }

// NotesOf returns the notes of a cache store, or nil if it embeds no [NoteHolder].
func NotesOf[Store any](store Store) (notes Store) {
	if holder, ok := any(store).(interface{ notes() Store }); ok {
		return holder.notes()
	}
	return notes
}
