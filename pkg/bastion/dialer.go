package bastion

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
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
	cfg       Config
	hops      []*hop // the servers to log in to, each through the one before
	keepAlive time.Duration

	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	latest *link
}

// New checks cfg, and does no I/O. Its errors are of kind [token.ErrConfig].
func New(cfg Config) (*Dialer, error) {
	if cfg.Timeout < 0 {
		return nil, token.ErrConfig.Errorf("the bastion's Timeout is negative").WithRemedy("leave it zero for the default")
	}
	cfg.Env, cfg.Timeout = environ.OrProcess(cfg.Env), cmp.Or(cfg.Timeout, httpx.DefaultTimeout)
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	d := &Dialer{cfg: cfg, keepAlive: keepAlive}
	for i, host := range slices.Concat(cfg.Jumps, []Host{cfg.Bastion}) {
		role := "jump host"
		if i == len(cfg.Jumps) {
			role = "bastion"
		}
		h, err := newHop(host, role)
		if err != nil {
			return nil, err
		}
		d.hops = append(d.hops, h)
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
	ctx, cancel := context.WithTimeout(ctx, d.cfg.Timeout)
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
	return d.latest != nil && d.latest.recentlyActive()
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
	l := d.current()
	if l == nil {
		return nil, errClosed()
	}
	select {
	case <-ctx.Done():
		return nil, errNoAnswer(l.waitingFor.Load().(string), ctx.Err())
	case <-l.ready:
		return l.open(ctx, addr)
	}
}

// current returns the link that is connecting or still good, or starts one. It
// returns nil once d is closed.
func (d *Dialer) current() *link {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ctx.Err() != nil {
		return nil
	}
	var pause time.Duration
	if last := d.latest; last != nil && last.ctx.Err() == nil {
		return last
	} else if last != nil {
		pause = retryDelay - time.Since(last.failed)
	}
	l := &link{peer: d.hops[len(d.hops)-1], tick: d.keepAlive / ticksPerKeepAlive, ready: make(chan struct{}), probeNow: make(chan struct{}, 1)}
	l.ctx, l.close = context.WithCancel(d.ctx)
	l.waitingFor.Store(fmt.Sprint(d.hops[0]))
	d.latest = l
	d.running.Go(func() { d.run(l, pause) })
	return l
}

// run connects in the background, since one caller may give up while others
// wait, and then monitors the connection for as long as it lasts.
func (d *Dialer) run(l *link, pause time.Duration) {
	sleep(d.ctx, pause)
	ctx, cancel := context.WithTimeout(d.ctx, d.cfg.Timeout)
	defer cancel()
	base, err := d.connect(ctx, l)
	switch {
	case err == nil:
		close(l.ready)
		l.watch()
		_ = base.Close()
		d.cfg.Logger.Debug(fmt.Sprintf("the connection to %s has ended", l.peer))
		return
	case d.ctx.Err() != nil:
		err = errClosed()
	case ctx.Err() != nil:
		err = errNoAnswer(l.waitingFor.Load().(string), ctx.Err())
	}
	l.err, l.failed = err, time.Now()
	l.close()
	close(l.ready)
}

// sleep reports false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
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
type Proxy struct{ url url.URL }

// Proxy starts a proxy to the server with the given https URL. It does not
// connect to the bastion, and lasts until d is closed.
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
	password := rand.Text()
	want := []byte("Basic " + base64.StdEncoding.EncodeToString([]byte("bastion:"+password)))
	httpServer := connectproxy.NewServer(d.ctx, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Proxy-Authorization")), want) == 1 {
			connectproxy.Handler{Target: target, Dial: d.DialContext}.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Proxy-Authenticate", `Basic realm="bastion"`)
		connectproxy.Refuse(w, http.StatusProxyAuthRequired, "this tunnel needs the password in its URL")
	}))
	go func() { _ = httpServer.Serve(listener) }()
	context.AfterFunc(d.ctx, func() { _ = httpServer.Close() })
	return &Proxy{url.URL{Scheme: "http", User: url.UserPassword("bastion", password), Host: listener.Addr().String()}}, nil
}

// URL is the address to give [http.ProxyURL]. Other users of the machine share
// its loopback, so the URL holds a random password: log it with [url.URL.Redacted].
func (p *Proxy) URL() *url.URL { return new(p.url) }
