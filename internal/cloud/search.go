package cloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	maxParallel = 32 // places that are searched at once
	maxNamed    = 3  // places that one line of the report names

	// Every wait of a search has the same words, so the log shows them once.
	waitingFor = "the cloud to answer the search; Ctrl-C ends it, and nothing is written"
)

// ErrUnmatched is the reason that is reported for a pattern or a place that may be misspelt.
var ErrUnmatched = errors.New("it applies to no cluster")

// A Run holds what the searches of one command share: credentials, listings, and the
// state of each [Service]. Their Options must be the same. The zero value is ready to use.
type Run struct{ results sync.Map }

// A Search is a query for all clusters, and what it has found so far.
type Search struct {
	Query
	Found
	Memory  *cache.Memory // lasts for the run
	skips   []Skip
	matched Patterns // those of Exclude that have left something out
}

// Search calls search, which fills in the result. The query's timeout covers it all,
// but for the time that a person takes to sign in.
func (q Query) Search(ctx context.Context, search func(context.Context, *Search) error) (Found, error) {
	if q.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = wait.WithSoftTimeout(ctx, q.Timeout)
		defer cancel()
	}
	q.Run = cmp.Or(q.Run, new(Run))
	s := &Search{Query: q}
	s.Memory, _ = Once(ctx, s, []string{"store"}, func() (*cache.Memory, error) { return cache.NewMemory(0), nil })
	if q.Store != nil {
		s.Store = runStore{s.Memory, q.Store}
	}
	if err := search(ctx, s); err != nil {
		return Found{}, s.explain(ctx, err)
	}
	s.groupSkips(ctx)
	for _, pattern := range s.Exclude {
		if len(s.Listings) > 0 && !slices.Contains(s.matched, pattern) {
			s.Skipped = append(s.Skipped, Skipped{"the exclude pattern " + pattern, ErrUnmatched, true})
		}
	}
	return s.Found, nil
}

// Excludes reports whether the query leaves out the place or cluster with these names.
func (s *Search) Excludes(names ...string) bool {
	matching := slices.DeleteFunc(slices.Clone(s.Exclude), func(pattern string) bool { return !Patterns{pattern}.Match(names...) })
	s.matched = Union(s.matched, matching)
	return len(matching) > 0
}

// A runStore lets identities share a source, and its MFA code, even if the cache is broken.
type runStore struct {
	*cache.Memory
	cache cache.Store
}

func (s runStore) Load(ctx context.Context, key token.Key) (cache.Entry, bool, error) {
	e, found, _ := s.Memory.Load(ctx, key)
	if !found {
		e, found, _ = s.cache.Load(ctx, key) // an error would prevent Save, which reports it instead
	}
	return e, found, nil
}

func (s runStore) Save(ctx context.Context, e cache.Entry) error {
	return errors.Join(s.Memory.Save(ctx, e), s.cache.Save(ctx, e))
}

// explain replaces a cancellation that the timeout caused.
func (s *Search) explain(ctx context.Context, err error) error {
	if errors.Is(err, context.Canceled) && !errors.Is(wait.Explain(ctx, err), context.Canceled) {
		return token.ErrUnreachable.Errorf("the search did not end within %s", s.Timeout).WithRemedy("allow a longer Config.Timeout, or search fewer places")
	}
	return err
}

// SignIn is [Query.WithLogin], with the timeout stopped during a login.
func (s *Search) SignIn(ctx context.Context, identity Config, try func() error) error {
	var resume func()
	err := s.WithLogin(identity, func() error {
		err := try()
		if resume == nil && remedy.LoginID(err) != "" {
			resume = wait.Suspend(ctx)
		}
		return err
	})
	if resume != nil {
		resume()
	}
	return err
}

// Once returns what get returned for the same key in this run. It does not keep a
// result that was cut short, or a failure that a login would fix.
func Once[T any](ctx context.Context, s *Search, key []string, get func() (T, error)) (T, error) {
	id := token.NewKey(key...)
	once, _ := s.Run.results.LoadOrStore(id, sync.OnceValues(get))
	result, err := once.(func() (T, error))()
	if ctx.Err() != nil || remedy.LoginID(err) != "" {
		s.Run.results.Delete(id)
	}
	return result, err
}

// Each calls do for each item, a bounded number at a time, and reports
// progress under the name step.
func Each[T any](ctx context.Context, s *Search, step string, items []T, do func(T)) {
	var (
		group errgroup.Group
		mu    sync.Mutex
		done  int
	)
	defer wait.Announce(ctx, s.Logger, waitingFor)()
	group.SetLimit(maxParallel)
	for _, item := range items {
		group.Go(func() error {
			do(item)
			mu.Lock()
			defer mu.Unlock()
			done++
			s.Progress(step, done, len(items))
			return nil
		})
	}
	_ = group.Wait()
}

// A Skip is one place or cluster that a search leaves out.
type Skip struct {
	Kind, Name string // such as "profile" and "dev"
	Region     string // if only that part of it is left out
	Err        error
	Expected   bool   // as in [Skipped]
	Covers     string // a pattern for the Names of the clusters that are left out

	// Cause is the same for skips that one line can report. By default it is the
	// text of Err, less the name and the region.
	Cause string
}

// Skip records a skip.
func (s *Search) Skip(skip Skip) {
	hidden := &s.Unknown
	if skip.Expected && skip.Kind != "cluster" && token.KindOf(skip.Err) != token.ErrUnreachable {
		hidden = &s.Closed
	}
	*hidden = append(*hidden, strings.ToLower(skip.Covers))
	s.skips = append(s.skips, skip)
}

// SkipInactive records a cluster that nobody can use at present.
func (s *Search) SkipInactive(name, status string) {
	s.Skip(Skip{Kind: "cluster", Name: fmt.Sprintf("%s (%.40s)", name, status), Err: token.ErrUnreachable.Errorf("not active"), Expected: true, Covers: name})
}

// groupSkips reports each cause once, in the words of its first skip.
func (s *Search) groupSkips(ctx context.Context) {
	type group struct {
		Skip
		names, regions []string
	}
	var groups []*group
	for _, skip := range s.skips {
		skip.Err = s.explain(ctx, skip.Err)
		s.Logger.DebugContext(ctx, "skipped "+place(skip.Kind, skip.Name, skip.Region), "error", skip.Err)
		skip.Cause = cmp.Or(skip.Cause, strings.NewReplacer(skip.Name, "", skip.Region, "").Replace(skip.Err.Error()))
		i := slices.IndexFunc(groups, func(g *group) bool {
			return g.Kind == skip.Kind && g.Expected == skip.Expected && (g.Cause == skip.Cause || g.Err.Error() == skip.Err.Error())
		})
		if i < 0 {
			i, groups = len(groups), append(groups, &group{Skip: skip})
		}
		g := groups[i]
		g.names = Union(g.names, []string{skip.Name})
		g.regions = Union(g.regions, strings.Fields(skip.Region))
	}
	for _, g := range groups {
		if len(g.names) > 1 {
			g.Kind += "s"
		}
		if g.Expected && len(s.Listings) > 0 && token.KindOf(g.Err) != token.ErrConfig {
			g.Err = errors.New(g.Err.Error()) // there is nothing for the user to put right
		}
		s.Skipped = append(s.Skipped, Skipped{place(g.Kind, oneline.List(g.names, maxNamed), oneline.List(g.regions, maxNamed)), g.Err, g.Expected})
	}
}

func place(kind, name, region string) string {
	return strings.TrimSuffix(kind+" "+name+" in "+region, " in ")
}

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
