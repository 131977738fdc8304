package tunnel

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/connectproxy"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/bastion"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	maxSpec = 1 << 20

	// A tunnel that has never worked does not keep the port from one that might.
	trialLimit = 15 * time.Second

	// How long a closing tunnel gives its last replies.
	farewell = 2 * time.Second
)

// Serve is the tunnel's process. It reads what [Ensure] sends it from in, tells
// it on out whether it listens, and returns when it is idle or stopped.
func Serve(ctx context.Context, in io.Reader, out io.Writer) error {
	// A packet passes through several goroutines in turn, which is quickest on one
	// thread, and each packet is a new allocation on a heap that is otherwise tiny.
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(400)

	s, err := listen(in)
	if err := json.NewEncoder(out).Encode(greeting{Failure: failureOf(err)}); err != nil {
		return err
	}
	if err == nil {
		s.run(ctx)
	}
	return err
}

// A server is a running tunnel.
type server struct {
	spec
	dialer   *bastion.Dialer
	listener net.Listener
	instance string
	started  time.Time
	closed   chan struct{}

	mu      sync.Mutex
	streams int
	checks  int
	lastUse time.Time
	reached bool // by the last dial
	worked  bool
	closing bool
}

func listen(in io.Reader) (s *server, err error) {
	s = &server{instance: rand.Text(), started: time.Now(), lastUse: time.Now(), closed: make(chan struct{})}
	if err := json.NewDecoder(io.LimitReader(in, maxSpec)).Decode(&s.spec); err != nil {
		return nil, token.ErrConfig.Errorf("this command is only for the plugin to run").
			WithRemedy("pass --bastion to eks or gke, which start the tunnel")
	}
	if s.dialer, err = bastion.New(s.Route); err != nil {
		return nil, err
	}
	if s.listener, err = net.Listen("tcp", s.Listen); err != nil {
		return nil, token.ErrTunnel.Errorf("the tunnel cannot have its port: %w", err).
			WithRemedy("choose another port for the proxy URL, above 1023")
	}
	s.Directory.mark(s.Listen)
	return s, nil
}

func (s *server) run(ctx context.Context) {
	streams, endStreams := context.WithCancel(ctx)
	httpServer := connectproxy.NewServer(streams, s)
	go func() {
		_ = httpServer.Serve(s.listener)
		s.closeIf(always)
	}()
	defer context.AfterFunc(ctx, func() { s.closeIf(always) })()

	for open := true; open; {
		select {
		case <-s.closed:
			open = false
		case <-time.After(min(s.Idle, trialLimit) / 3):
			s.closeIf(s.isIdle)
		}
	}
	lastReplies, cancel := context.WithTimeout(ctx, farewell)
	defer cancel()
	_ = httpServer.Shutdown(lastReplies)
	endStreams()
	_ = s.dialer.Close()
}

func always() bool { return true }

func (s *server) isIdle() bool {
	limit := s.Idle
	if !s.worked {
		limit = min(limit, trialLimit)
	}
	return s.streams == 0 && s.checks == 0 && time.Since(s.lastUse) >= limit
}

// closeIf frees the port if due, which runs under the lock, says so.
func (s *server) closeIf(due func() bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing || !due() {
		return
	}
	s.closing = true
	s.Directory.unmark(s.Listen) // while the marker cannot be a successor's
	_ = s.listener.Close()
	close(s.closed)
}

// count adds n to one of the counters of work in progress.
func (s *server) count(counter *int, n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*counter += n
	s.lastUse = time.Now()
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodPost && r.RequestURI == controlPath {
		s.serveControl(w, r)
		return
	}
	s.count(&s.streams, 1)
	defer s.count(&s.streams, -1)
	connectproxy.Handler{Target: s.Target, Dial: s.dial}.ServeHTTP(w, r)
}

func (s *server) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := s.dialer.DialContext(ctx, network, addr)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reached = err == nil
	s.worked = s.worked || s.reached
	return conn, namingFlags(err)
}

func (s *server) serveControl(w http.ResponseWriter, r *http.Request) {
	var q query
	body, err := io.ReadAll(io.LimitReader(r.Body, maxMessage))
	key, keyErr := s.Directory.key()
	signature := signQuery(key, s.Listen, body)
	if err != nil || keyErr != nil || !signedAs(r.Header, signature) || json.Unmarshal(body, &q) != nil {
		w.Header().Set(signatureHeader, "refused")
		w.WriteHeader(http.StatusForbidden)
		return
	}
	body, _ = json.Marshal(s.carryOut(r.Context(), q)) // plain fields cannot fail
	w.Header().Set(signatureHeader, signReply(key, signature, body))
	_, _ = w.Write(body)
}

func (s *server) carryOut(ctx context.Context, q query) reply {
	var failed error
	var route string
	switch {
	case q.Op == opStatus && q.Settings != "" && q.Settings != s.Settings:
		route = routeDigest(s.Target, s.Route)
	case q.Op == opCheck && q.Instance == s.instance:
		failed = s.check(ctx, q.Wait)
	case q.Op == opStop && q.Instance == s.instance:
		s.closeIf(always)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if q.Settings == s.Settings && !s.closing {
		s.lastUse = time.Now()
		s.Directory.mark(s.Listen) // in case the cache directory was deleted
	}
	return reply{
		Protocol: protocol, Instance: s.instance, Settings: s.Settings, Route: route,
		Bastion: s.Name, Target: s.Target, PID: os.Getpid(), Started: s.started.Unix(), Streams: s.streams,
		Ready: s.reached && s.dialer.Connected(), Worked: s.worked, Closing: s.closing, Failure: failureOf(failed),
	}
}

// check dials the API server. A tunnel that cannot, and serves nobody, exits: the
// next one starts from the flags, SSH config and environment of that time.
func (s *server) check(ctx context.Context, wait time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	s.count(&s.checks, 1)
	conn, err := s.dial(ctx, "tcp", s.Target)
	s.count(&s.checks, -1)
	if err == nil {
		_ = conn.Close()
		return nil
	}
	// If only this caller's time ran out, others may still get through.
	s.closeIf(func() bool { return s.streams == 0 && (s.checks == 0 || ctx.Err() == nil) })
	return err
}
