package httpx

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Attempts is how often a call is made before its failure is reported. The delays
// between them add up to at least 3 seconds, which outlasts a burst of throttling
// and the start of a pod's metadata server.
const Attempts = 5

const (
	firstBackoff = 200 * time.Millisecond

	// The first attempt gets a third of the call's time, within these bounds.
	minAttemptTimeout = 2 * time.Second
	maxAttemptTimeout = 5 * time.Second

	// How long a single-use request that has been sent outlives a cancellation.
	singleUseGrace = 3 * time.Second
)

// A Call says how to run one request to a cloud.
type Call struct {
	// Name completes "waiting for ...", which is logged if the call is slow.
	Name   string
	Logger *slog.Logger

	// Timeout covers all attempts.
	Timeout time.Duration

	// Transient reports whether another attempt could succeed. An attempt that
	// times out is always repeated, and one with an untrusted or oversize reply never.
	Transient func(error) bool

	// Throttled reports whether the server asks for fewer calls. It may be nil.
	Throttled func(error) bool

	// SingleUse says that the request uses up a refresh token or an MFA code, so
	// its reply is worth waiting for. The first attempt gets half the time, and one
	// that has been sent goes on for 3 seconds after a cancellation.
	SingleUse bool
}

// Do calls try until it succeeds, fails for good, has had its [Attempts], or runs
// out of time, and returns the last result. If ctx is cancelled, the error is
// [context.Canceled]. The context of try ends when try returns.
func Do[T any](ctx context.Context, call Call, try func(context.Context) (T, error)) (result T, err error) {
	if ctx.Value(offlineKey{}) != nil {
		return result, errors.New("the network is not to be used")
	}
	gate, ok := ctx.Value(gateKey{}).(Gate)
	if !ok || call.SingleUse || call.Throttled == nil {
		defer wait.Announce(ctx, call.Logger, call.Name)()
		return attempts(ctx, call, try)
	}
	transient := call.Transient
	call.Transient = func(err error) bool { return transient(err) && !call.Throttled(err) }
	err = gate.Call(ctx, func(ctx context.Context) (bool, error) {
		result, err = attempts(ctx, call, try)
		return call.Throttled(err), err
	})
	return result, err
}

// A Gate paces many calls to one server. It announces their waits, and decides
// when to repeat one that was throttled.
type Gate interface {
	Call(ctx context.Context, send func(context.Context) (throttled bool, _ error)) error
}

type gateKey struct{}

// WithGate returns a context in which [Do] goes through gate, unless a call is single-use.
func WithGate(ctx context.Context, gate Gate) context.Context {
	return context.WithValue(ctx, gateKey{}, gate)
}

func attempts[T any](ctx context.Context, call Call, try func(context.Context) (T, error)) (result T, err error) {
	ctx, cancel := context.WithTimeout(ctx, call.Timeout)
	defer cancel()

	deadline, _ := ctx.Deadline()
	timeout := min(max(time.Until(deadline)/3, minAttemptTimeout), maxAttemptTimeout)
	if call.SingleUse {
		timeout = max(timeout, time.Until(deadline)/2)
	}
	for attempt := 1; ; attempt++ {
		attemptCtx, endAttempt := call.attemptContext(ctx, timeout)
		result, err = try(attemptCtx)
		timedOut := attemptCtx.Err() != nil
		endAttempt()
		if timedOut {
			timeout *= 2 // the server may just be slow
		}
		if err == nil || attempt == Attempts || IsUntrusted(err) || IsTooLarge(err) {
			break
		}
		// The delay doubles each time, and is partly random, so that many clients spread out.
		delay := firstBackoff << (attempt - 1)
		if !timedOut && !call.Transient(err) || !wait.Sleep(ctx, delay+rand.N(delay/2)) {
			break
		}
	}
	if err != nil && errors.Is(ctx.Err(), context.Canceled) {
		err = ctx.Err()
	}
	return result, err
}

func (c Call) attemptContext(parent context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if !c.SingleUse || parent.Err() != nil {
		return context.WithTimeout(parent, timeout)
	}
	deadline, _ := parent.Deadline()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(parent), min(timeout, time.Until(deadline)))
	stop := context.AfterFunc(parent, func() { time.AfterFunc(singleUseGrace, cancel) })
	return ctx, func() { stop(); cancel() }
}

type offlineKey struct{}

// Offline returns a context in which [Do] fails without sending anything.
func Offline(ctx context.Context) context.Context {
	return context.WithValue(ctx, offlineKey{}, true)
}

// At 100 items a page, far more than any quota of accounts, projects or clusters.
const maxPages = 1000

// Pages returns the items of every page of a list. It calls get with "", and then
// with each token that get returns, until that is "".
func Pages[T any](what string, get func(page string) (items []T, next string, err error)) (all []T, _ error) {
	var page string
	for range maxPages {
		items, next, err := get(page)
		if err != nil {
			return nil, err
		}
		if all = append(all, items...); next == "" {
			return all, nil
		}
		if next == page {
			break
		}
		page = next
	}
	return nil, token.ErrUnreachable.Errorf("the list of %s does not end", what).WithRemedy("check any endpoint override, then try again")
}

// A SendTime is a moment before a request was sent. A token's lifetime is counted
// from it, since the process may be suspended while the reply is on its way.
type SendTime struct{ at time.Time }

// BeforeSending reads the wall clock. The monotonic clock stops during sleep.
func BeforeSending() SendTime { return SendTime{time.Now().Round(0)} }

// ExpiresIn returns the expiry for a reply that gives a lifetime in seconds.
func (s SendTime) ExpiresIn(seconds int64) time.Time {
	return s.at.Add(time.Duration(seconds) * time.Second)
}

// ExpiresAt returns the expiry for a reply that gives one by the server's clock,
// along with its Date, which may be zero. If the local clock is behind the
// server's, the result is earlier by that much.
func (s SendTime) ExpiresAt(expiry, date time.Time) time.Time {
	if date.After(s.at) && !expiry.IsZero() {
		return expiry.Add(-date.Sub(s.at))
	}
	return expiry
}

// Skew returns how far the local clock, which read local, is ahead of the one that
// dated a reply. It is 0 for a reply with no date.
func Skew(local time.Time, reply http.Header) time.Duration {
	date, err := http.ParseTime(reply.Get("Date"))
	if err != nil {
		return 0
	}
	return local.Sub(date).Truncate(time.Second)
}

// A Principal is who a cloud's reply says the caller is.
type Principal struct {
	Name      string        // an ARN, or a Google account's email address
	ID        string        // AWS's UserId
	ClockSkew time.Duration // how far the local clock is ahead of the cloud's, to about a second
}
