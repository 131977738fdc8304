package bastion

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/connectproxy"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// retryDelay follows a failed attempt to connect, so that a client in a tight
// loop does not get its user banned from the bastion.
const retryDelay = time.Second

// A Dialer opens TCP connections from a bastion. It is safe for concurrent use.
type Dialer struct {
	route     route
	timeout   time.Duration
	keepAlive time.Duration

	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	latest *attempt
}

// An attempt is one try at connecting, shared by all who wait for it.
type attempt struct {
	waitingFor atomic.Pointer[string] // the server or agent, for a timeout error

	done     chan struct{} // closed once the fields below are set
	link     *link
	err      error
	finished time.Time
}

// New checks cfg, and does no I/O. Its errors are of kind [token.ErrConfig].
func New(cfg Config) (*Dialer, error) {
	if cfg.Timeout < 0 || cfg.KeepAlive < 0 {
		return nil, token.ErrConfig.Errorf("the bastion's Timeout or KeepAlive is negative").
			WithRemedy("leave it zero for the default")
	}
	d := &Dialer{
		route:     route{command: cfg.ProxyCommand, env: environ.OrProcess(cfg.Env), log: cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))},
		timeout:   cmp.Or(cfg.Timeout, httpx.DefaultTimeout),
		keepAlive: cmp.Or(cfg.KeepAlive, defaultKeepAlive),
	}
	for i, host := range slices.Concat(cfg.Jumps, []Host{cfg.Bastion}) {
		role := "jump host"
		if i == len(cfg.Jumps) {
			role = "bastion"
		}
		h, err := newHop(host, role)
		if err != nil {
			return nil, err
		}
		d.route.hops = append(d.route.hops, h)
	}
	d.ctx, d.cancel = context.WithCancel(context.Background())
	return d, nil
}

// DialContext has the bastion resolve addr and connect to it. The network must
// be "tcp". The connection outlives ctx, and does not support deadlines.
//
// Any failure on the way is a [token.ErrTunnel], with a remedy.
func (d *Dialer) DialContext(ctx context.Context, network, addr string) (net.Conn, error) {
	if _, port, err := net.SplitHostPort(addr); err != nil || !connectproxy.ValidPort(port) || network != "tcp" {
		return nil, token.ErrConfig.Errorf("cannot dial %s %q through a bastion", network, addr).
			WithRemedy(`give the network "tcp" and an address written as HOST:PORT, with the port as a number`)
	}
	ctx, cancel := context.WithTimeout(ctx, d.timeout)
	defer cancel()

	conn, err := d.dialOnce(ctx, addr)
	if errors.Is(err, errLost) {
		// A connection that died while idle is often detected only when it is used.
		conn, err = d.dialOnce(ctx, addr)
	}
	return conn, err
}

// Connected reports, without waiting, whether there is a connection on which
// the bastion has sent something since about the last keepalive.
func (d *Dialer) Connected() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	a := d.latest
	return a != nil && isClosed(a.done) && a.err == nil && a.link.recentlyActive()
}

// Close ends the connection, its streams and the proxy command. Later dials fail.
func (d *Dialer) Close() error {
	d.mu.Lock()
	d.cancel()
	d.mu.Unlock()
	d.running.Wait()
	return nil
}

func (d *Dialer) dialOnce(ctx context.Context, addr string) (net.Conn, error) {
	a, err := d.current()
	if err != nil {
		return nil, err
	}
	select {
	case <-ctx.Done():
		return nil, errNoAnswer(*a.waitingFor.Load(), ctx.Err())
	case <-a.done:
	}
	if a.err != nil {
		return nil, a.err
	}
	return a.link.open(ctx, addr)
}

// current returns the attempt that is under way or still good, or starts one.
func (d *Dialer) current() (*attempt, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ctx.Err() != nil {
		return nil, errClosed()
	}
	var pause time.Duration
	switch last := d.latest; {
	case last == nil:
	case !isClosed(last.done):
		return last, nil
	case last.err != nil:
		pause = retryDelay - time.Since(last.finished)
	case !isClosed(last.link.lost):
		return last, nil
	}
	a := &attempt{done: make(chan struct{})}
	a.waitingFor.Store(new(d.route.hops[0].String()))
	d.latest = a
	d.running.Go(func() { d.run(a, pause) })
	return a, nil
}

// run connects in the background, since one caller may give up while others
// wait, and then monitors the connection for as long as it lasts.
func (d *Dialer) run(a *attempt, pause time.Duration) {
	select {
	case <-time.After(pause):
	case <-d.ctx.Done():
	}
	ctx, cancel := context.WithTimeout(d.ctx, d.timeout)
	a.link, a.err = d.route.connect(ctx, d.keepAlive, func(who string) { a.waitingFor.Store(&who) })
	switch {
	case a.err == nil:
	case d.ctx.Err() != nil:
		a.err = errClosed()
	case ctx.Err() != nil:
		a.err = errNoAnswer(*a.waitingFor.Load(), ctx.Err())
	}
	cancel()
	a.finished = time.Now()
	close(a.done)

	if a.err == nil {
		a.link.watch(d.ctx)
		d.route.log.Debug("the connection to " + a.link.peer.String() + " has ended")
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func errNoAnswer(who string, cause error) error {
	return token.ErrTunnel.Errorf("no answer from %s: %w", who, cause).
		WithRemedy("check that it is up and that no firewall is in the way, or allow a longer timeout")
}

func errClosed() error {
	return token.ErrTunnel.Errorf("the bastion's dialer is closed: %w", net.ErrClosed).
		WithRemedy("close it only after the clients that use it")
}

// A Proxy is an HTTP CONNECT proxy on loopback that goes to one server, through
// a [Dialer]. The client still speaks TLS to that server, under its real name.
//
// A failure reaches the client as text, with its remedy. To have it as a
// [*token.Error] instead, try [Dialer.DialContext] first.
type Proxy struct {
	addr     string
	password string
	cancel   context.CancelFunc
	stopped  chan struct{}
}

const proxyUser = "bastion"

// Proxy starts a proxy to the server with the given https URL. It does not
// connect to the bastion, and lasts until it or d is closed.
func (d *Dialer) Proxy(server string) (*Proxy, error) {
	target, err := connectproxy.Target(server)
	if err != nil {
		return nil, err
	}
	if d.ctx.Err() != nil {
		return nil, errClosed()
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		listener, err = net.Listen("tcp", "[::1]:0")
	}
	if err != nil {
		return nil, token.ErrTunnel.Errorf("cannot start a proxy on loopback: %w", err).
			WithRemedy("allow this process to listen on 127.0.0.1")
	}

	ctx, cancel := context.WithCancel(d.ctx)
	p := &Proxy{addr: listener.Addr().String(), password: rand.Text(), cancel: cancel, stopped: make(chan struct{})}
	httpServer := connectproxy.NewServer(ctx, p.requirePassword(connectproxy.Handler{Target: target, Dial: d.DialContext}))
	go func() {
		defer close(p.stopped)
		_ = httpServer.Serve(listener)
	}()
	context.AfterFunc(ctx, func() { _ = httpServer.Close() })
	return p, nil
}

// URL is the address to give [http.ProxyURL]. Other users of the machine share
// its loopback, so the URL holds a random password: log it with [url.URL.Redacted].
func (p *Proxy) URL() *url.URL {
	return &url.URL{Scheme: "http", User: url.UserPassword(proxyUser, p.password), Host: p.addr}
}

// Close stops the proxy and ends its streams. It leaves the [Dialer] open.
func (p *Proxy) Close() error {
	p.cancel()
	<-p.stopped
	return nil
}

func (p *Proxy) requirePassword(next http.Handler) http.Handler {
	want := []byte("Basic " + base64.StdEncoding.EncodeToString([]byte(proxyUser+":"+p.password)))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Proxy-Authorization")), want) != 1 {
			w.Header().Set("Proxy-Authenticate", `Basic realm="bastion"`)
			connectproxy.Refuse(w, http.StatusProxyAuthRequired, "this tunnel needs the password in its URL")
			return
		}
		next.ServeHTTP(w, r)
	})
}
