package tunnel

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/ssm"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/connectproxy"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	// ServeCommand is the hidden subcommand of "tunnel" that must call [Serve].
	ServeCommand = "serve"

	maxSpec    = 1 << 20
	normalHeap = 32 << 20

	// The idle timeout until a dial succeeds, so that a broken tunnel frees its port.
	startupIdleTimeout = 15 * time.Second

	// How long a closing tunnel waits for replies in progress.
	shutdownGrace = 2 * time.Second
)

// Serve is the tunnel's process. It reads what [Ensure] sends it from in, tells
// it on out whether it listens, and returns when it is idle or stopped.
func Serve(ctx context.Context, in io.Reader, out io.Writer) error {
	// A packet passes through several goroutines, which is quickest on one
	// thread, and each packet is a new allocation on a heap that is otherwise tiny.
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(400)

	s, err := listen(in)
	if err := json.NewEncoder(out).Encode(failureOf(err)); err != nil {
		return err
	}
	if err == nil {
		s.run(ctx)
	}
	return err
}

// A dialer leads to the API server, through SSH or Systems Manager.
type dialer interface {
	// DialContext fails with a [token.ErrTunnel] that has a remedy. If that wraps
	// [ssm.ErrEnded], the tunnel exits, and the plugin starts a new one.
	DialContext(ctx context.Context, network, addr string) (net.Conn, error)

	// Connected reports, without waiting, whether a dial is expected to succeed.
	Connected() bool

	// Close returns once the session and any child process have ended.
	Close() error
}

// A server is a running tunnel.
type server struct {
	spec
	dialer   dialer
	listener net.Listener
	instance string
	started  time.Time

	closeDialer func() error // a second call waits for the first

	mu      sync.Mutex // also guards Idle
	streams int
	checks  int
	lastUse time.Time
	reached bool // by the last dial
	worked  bool
	closing bool
	stopped bool // on request
}

func listen(in io.Reader) (s *server, err error) {
	s = &server{instance: rand.Text(), started: time.Now(), lastUse: time.Now()}
	if err := json.NewDecoder(io.LimitReader(in, maxSpec)).Decode(&s.spec); err != nil || s.SSH == nil && s.SSM == nil {
		return nil, token.ErrConfig.Errorf("this command is only for the plugin to run").
			WithRemedy("pass --bastion to eks or gke, which start the tunnel")
	}
	// Keepalives and Multipath TCP do nothing on loopback, and slow each new connection.
	plainTCP := net.ListenConfig{KeepAlive: -1}
	plainTCP.SetMultipathTCP(false)
	if s.listener, err = plainTCP.Listen(context.Background(), "tcp", s.Listen); err != nil {
		return nil, token.ErrTunnel.Errorf("the tunnel cannot listen on its port: %w", err).
			WithRemedy("choose another port for the proxy URL, above 1023")
	}
	if s.SSM != nil {
		s.dialer, err = ssm.Forward(*s.SSM)
	} else {
		s.dialer, err = s.SSH.dialer()
	}
	if err != nil {
		return nil, err
	}
	s.closeDialer = sync.OnceValue(s.dialer.Close)
	s.addMarker()
	return s, nil
}

// addMarker ignores errors: a tunnel with no marker is only missing from the list.
func (s *server) addMarker() { _ = os.WriteFile(s.Dir.marker(s.Listen), nil, 0o600) }

func (s *server) run(ctx context.Context) {
	streams, closeStreams := context.WithCancel(ctx)
	httpServer := connectproxy.NewServer(streams, s)
	defer context.AfterFunc(ctx, s.close)()
	go s.closeWhenIdle(min(s.Idle, startupIdleTimeout) / 3)
	_ = httpServer.Serve(s.listener)
	s.close()

	shutdown, cancel := context.WithTimeout(ctx, shutdownGrace)
	defer cancel()
	_ = httpServer.Shutdown(shutdown)
	closeStreams()
	_ = s.closeDialer()
}

func (s *server) closeWhenIdle(interval time.Duration) {
	isIdle := func() bool { return s.unusedFor(s.Idle) || !s.worked && s.unusedFor(startupIdleTimeout) }
	for !s.closeIf(isIdle) {
		time.Sleep(interval)

		// The buffers of stalled streams are up to 2 MB each. Once they close, an idle
		// process allocates too little to start a collection.
		var stats runtime.MemStats
		if runtime.ReadMemStats(&stats); stats.HeapSys-stats.HeapReleased > normalHeap {
			debug.FreeOSMemory()
		}
	}
}

// closeWhenUnused gives up if the tunnel stays in use. A client that the plugin
// has just answered may connect at any time within [AdvertisedLife].
func (s *server) closeWhenUnused() {
	deadline := time.Now().Add(2 * AdvertisedLife)
	for time.Now().Before(deadline) && !s.closeIf(func() bool { return s.unusedFor(AdvertisedLife) }) {
		time.Sleep(retryDelay)
	}
}

func (s *server) unusedFor(d time.Duration) bool {
	return s.streams == 0 && s.checks == 0 && time.Since(s.lastUse) >= d
}

func (s *server) close() { s.closeIf(func() bool { return true }) }

// closeIf frees the port if due returns true, and reports whether it is free. It calls
// due with s.mu held.
func (s *server) closeIf(due func() bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closing && due() {
		s.closing = true
		_ = os.Remove(s.Dir.marker(s.Listen)) // first, or it could be the next tunnel's marker
		_ = s.listener.Close()
	}
	return s.closing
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
	if errors.Is(err, ssm.ErrEnded) {
		s.close()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reached = err == nil
	if err != nil {
		return nil, token.ErrTunnel.Errorf("%w", err).WithRemedy("%s", remedy.ForCLI(err))
	}
	s.worked = true
	return conn, nil
}

func (s *server) serveControl(w http.ResponseWriter, r *http.Request) {
	var q query
	body, err := io.ReadAll(io.LimitReader(r.Body, maxMessage))
	key, keyErr := s.Dir.key()
	signature := sign(key, "query", s.Listen, body)
	if err != nil || keyErr != nil || !hasSignature(r.Header, signature) || json.Unmarshal(body, &q) != nil {
		w.Header().Set(signatureHeader, "refused")
		w.WriteHeader(http.StatusForbidden)
		return
	}
	body, _ = json.Marshal(s.handleQuery(r.Context(), q)) // plain fields cannot fail
	w.Header().Set(signatureHeader, sign(key, "reply", signature, body))
	_, _ = w.Write(body)
}

func (s *server) handleQuery(ctx context.Context, q query) reply {
	var failed error
	var parts map[string]string
	switch {
	case q.Op == opStatus && q.Settings != "" && q.Settings != s.Settings:
		parts = s.routeParts()
	case q.Op == opCheck && q.Instance == s.instance:
		failed = s.check(ctx, q.Wait)
	case q.Op == opStop && q.Instance == s.instance && q.IfUnused:
		s.closeWhenUnused()
	case q.Op == opStop && q.Instance == s.instance:
		s.closeIf(func() bool { s.stopped = true; return true })
		_ = s.closeDialer() // before the reply, since a CI job may lose its machine right after it
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		failed = nil // the route is not at fault, so the client starts a new tunnel
	}
	if q.Settings == s.Settings && !s.closing {
		s.lastUse, s.Idle = time.Now(), cmp.Or(q.Idle, s.Idle)
		s.addMarker() // in case the cache directory was deleted
	}
	return reply{
		Protocol: protocol, Instance: s.instance, Settings: s.Settings, Route: parts,
		Cluster: s.Cluster, Bastion: s.Bastion, Target: s.Target, PID: os.Getpid(), Started: s.started.Unix(), Streams: s.streams,
		Ready: s.reached && s.dialer.Connected(), Worked: s.worked, Closing: s.closing, Failure: failureOf(failed),
		PlainSSH: s.SSH != nil && s.SSH.ProxyCommand == nil,
	}
}

// check dials the API server. A tunnel that cannot, and has no streams, exits,
// so that the next one starts with current flags, SSH config and environment.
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
