package cloud

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	// An optional service has this long for its first answer: enough for a second attempt.
	patience = 8 * time.Second

	// A service that has answered is given up after this many calls in a row have failed.
	maxFailures = 3
)

// ErrSilent is the cause of a failure at a [Service] that has never given a usable answer.
var ErrSilent = errors.New("no answer")

// A Service is an API in one place, such as EKS in a region, whoever calls it.
type Service struct {
	Name      string
	PerSecond int  // the pace of calls, until it throttles them
	Optional  bool // the user did not name it
}

// At returns a context whose calls all count as calls to service. They slow down together
// when it throttles them, and fail at once when the run has given up on it.
func (s *Search) At(ctx context.Context, service Service) context.Context {
	g, _ := Once(context.WithoutCancel(ctx), s, []string{"service", service.Name}, func() (*gate, error) {
		g := &gate{search: s, fastest: rate.Limit(service.PerSecond), limiter: rate.NewLimiter(rate.Limit(service.PerSecond), service.PerSecond/5)}
		g.open, g.close = context.WithCancelCause(context.Background())
		if service.Optional {
			limit := min(patience, cmp.Or(s.Timeout/2, patience))
			time.AfterFunc(limit, func() {
				g.closeIfSilent(token.ErrUnreachable.Errorf("no answer within %s", limit).WithRemedy("check the network and HTTPS_PROXY"))
			})
		}
		return g, nil
	})
	return httpx.WithGate(ctx, g)
}

// A gate is the state of a [Service]. It implements [httpx.Gate].
type gate struct {
	search *Search
	open   context.Context // ends when the service is given up, with the reason as its cause
	close  context.CancelCauseFunc

	queue   sync.Mutex // only its holder has a turn reserved, so a new pace applies at once
	limiter *rate.Limiter
	fastest rate.Limit

	mu                     sync.Mutex
	answered               bool
	failures               int
	throttledSince, slowed time.Time
}

func (g *gate) Call(ctx context.Context, send func(context.Context) (throttled bool, _ error)) error {
	defer wait.Announce(ctx, g.search.Logger, waitingFor)()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(g.open, cancel)()
	for g.open.Err() == nil {
		g.queue.Lock()
		err := g.limiter.Wait(ctx)
		g.queue.Unlock()
		var throttled bool
		if err == nil {
			throttled, err = send(ctx)
		}
		if ctx.Err() == nil {
			g.record(throttled, err)
		}
		if !throttled && (err == nil || g.open.Err() == nil) {
			return err
		}
	}
	return context.Cause(g.open)
}

// record halves the pace at most once a second while calls are throttled, and otherwise
// raises it by about one call a second, each second.
func (g *gate) record(throttled bool, err error) {
	failed := !throttled && token.KindOf(err) == token.ErrUnreachable
	if failed {
		g.closeIfSilent(err)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	switch pace, now := g.limiter.Limit(), time.Now(); {
	case failed:
		if g.failures++; g.failures == maxFailures {
			g.close(err)
		}
	case !throttled:
		g.answered, g.failures, g.throttledSince = true, 0, time.Time{}
		g.limiter.SetLimit(min(pace+1/pace, g.fastest))
	case now.Sub(g.slowed) >= time.Second:
		g.answered, g.slowed, g.throttledSince = true, now, cmp.Or(g.throttledSince, now)
		g.limiter.SetLimit(max(pace/2, 1))
		g.limiter.SetBurst(1)
		if now.Sub(g.throttledSince) >= httpx.DefaultTimeout {
			g.close(err)
		}
	}
}

func (g *gate) closeIfSilent(err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.answered {
		g.close(remedy.WithText(errors.Join(err, ErrSilent), err.Error()))
	}
}
