package cloud

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	// An optional service has this long for its first answer: enough for a second attempt.
	patience = 7 * time.Second

	// A service is given up after this many calls in a row have failed, each with its retries.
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
		pace := rate.Limit(service.PerSecond)
		g := &gate{logger: s.Logger, queue: make(chan struct{}, 1), fastest: pace, limiter: rate.NewLimiter(pace, service.PerSecond/5)}
		g.open, g.close = context.WithCancelCause(context.Background())
		if service.Optional {
			limit := min(patience, cmp.Or(s.Timeout/2, patience))
			time.AfterFunc(limit, func() {
				if !g.answered.Load() {
					g.close(token.ErrUnreachable.Errorf("%w within %s", ErrSilent, limit).WithRemedy("check the network and HTTPS_PROXY"))
				}
			})
		}
		return g, nil
	})
	return httpx.WithGate(ctx, g)
}

// A gate is the state of a [Service]. It implements [httpx.Gate].
type gate struct {
	logger *slog.Logger
	open   context.Context // ends when the service is given up, with the reason as its cause
	close  context.CancelCauseFunc

	queue   chan struct{} // only its holder has a turn reserved, so a new pace applies at once
	limiter *rate.Limiter
	fastest rate.Limit

	answered atomic.Bool

	mu                     sync.Mutex
	failures               int
	throttledSince, slowed time.Time
}

func (g *gate) Call(ctx context.Context, send func(context.Context) (throttled bool, _ error)) error {
	defer wait.Announce(ctx, g.logger, waitingFor)()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(g.open, cancel)()
	for g.open.Err() == nil {
		g.queue <- struct{}{}
		err := g.limiter.Wait(ctx)
		<-g.queue
		var throttled bool
		if err == nil {
			throttled, err = send(ctx)
		}
		if ctx.Err() == nil {
			err = g.record(throttled, err)
		}
		if !throttled && (err == nil || g.open.Err() == nil) {
			return err
		}
	}
	return context.Cause(g.open)
}

// record halves the pace at most once a second while calls are throttled, and otherwise
// raises it by about one call a second, each second.
func (g *gate) record(throttled bool, err error) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch pace, now := g.limiter.Limit(), time.Now(); {
	case !throttled && token.KindOf(err) == token.ErrUnreachable:
		if !g.answered.Load() {
			err = remedy.WithText(errors.Join(err, ErrSilent), err.Error())
		}
		if g.failures++; g.failures == maxFailures {
			g.close(err)
		}
		return err
	case !throttled:
		g.failures, g.throttledSince = 0, time.Time{}
		g.limiter.SetLimit(min(pace+1/pace, g.fastest))
	case now.Sub(g.slowed) >= time.Second:
		g.slowed, g.throttledSince = now, cmp.Or(g.throttledSince, now)
		g.limiter.SetLimit(max(pace/2, 1))
		g.limiter.SetBurst(1)
		if now.Sub(g.throttledSince) >= httpx.DefaultTimeout {
			g.close(err)
		}
	}
	g.answered.Store(true)
	return err
}
