package bastion

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/connectproxy"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	// retryDelay follows a failed attempt to connect, so that a client in a tight
	// loop does not get its user banned from the bastion.
	retryDelay = time.Second

	// Silence is counted in ticks rather than read from a clock, so that a pause of
	// this process does not count against the server.
	keepAlive         = 5 * time.Second
	ticksPerKeepAlive = 10
	idleSilenceTicks  = ticksPerKeepAlive / 2
	busySilenceTicks  = ticksPerKeepAlive * 2
)

var errLost = errors.New("the connection was lost")

// A Dialer opens TCP connections from a bastion. It is safe for concurrent use.
type Dialer struct {
	cfg       Config
	hops      []*hop // the servers to log in to, each through the one before
	keepAlive time.Duration

	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	running sync.WaitGroup

	latest     atomic.Pointer[link]
	waitingFor atomic.Value // names the server or agent, for a timeout error

	connecting sync.Mutex
	err        error // of the last attempt that failed
	failed     time.Time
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
	d.waitingFor.Store(d.hops[0].label)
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
func (d *Dialer) Connected() bool { return d.latest.Load().recentlyActive() }

// Close ends the connection, its streams and the proxy command. Later dials fail.
func (d *Dialer) Close() error {
	d.cancel()
	d.connecting.Lock()
	defer d.connecting.Unlock()
	d.running.Wait()
	return nil
}

func (d *Dialer) dialOnce(ctx context.Context, addr string) (net.Conn, error) {
	l, err := wait.Call(ctx, d.current) // it goes on if this caller gives up, since others may wait
	switch {
	case err == nil:
		return l.open(ctx, addr)
	case ctx.Err() != nil:
		return nil, errNoAnswer(ctx, d.waitingFor.Load().(string))
	}
	return nil, err
}

// current returns the link that is still good, or makes one. All who wait for an
// attempt share its result.
func (d *Dialer) current() (*link, error) {
	asked := time.Now()
	d.connecting.Lock()
	defer d.connecting.Unlock()
	if l := d.latest.Load(); l.isAlive() {
		return l, nil
	}
	if d.failed.After(asked) {
		return nil, d.err
	}
	if !wait.Sleep(d.ctx, retryDelay-time.Since(d.failed)) {
		return nil, errClosed()
	}

	ctx, cancel := context.WithTimeout(d.ctx, d.cfg.Timeout)
	defer cancel()
	l, err := d.connect(ctx)
	switch {
	case err == nil:
		l.tick = d.keepAlive / ticksPerKeepAlive
		l.ctx, l.end = context.WithCancel(d.ctx)
		d.latest.Store(l)
		d.running.Go(func() { l.watch(d.cfg.Logger) })
		return l, nil
	case d.ctx.Err() != nil:
		err = errClosed()
	case ctx.Err() != nil:
		err = errNoAnswer(ctx, d.waitingFor.Load().(string))
	}
	d.err, d.failed = err, time.Now()
	return nil, err
}

func errNoAnswer(ctx context.Context, who string) error {
	return token.ErrTunnel.Errorf("no answer from %s: %w", who, ctx.Err()).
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

// A link is an SSH connection to the bastion or, while it is being made, to a jump host.
type link struct {
	base   net.Conn // to the first server; every hop runs over it
	host   *hop     // the last server
	conn   *wire    // to that one, whose silence a jump host must not hide
	client *ssh.Client

	ctx  context.Context // ends when the link is lost
	end  context.CancelFunc
	tick time.Duration

	streams   atomic.Int64
	hasOpened atomic.Bool // it has answered a request for a stream
}

func (l *link) isAlive() bool { return l != nil && l.ctx.Err() == nil }

func (l *link) recentlyActive() bool {
	if !l.isAlive() {
		return false
	}
	age := time.Since(time.Unix(0, l.conn.lastRead.Load()))
	return age >= 0 && age < (ticksPerKeepAlive+2)*l.tick
}

// watch sends keepalives until the link ends, and then closes it.
func (l *link) watch(log *slog.Logger) {
	go func() {
		_ = l.client.Wait()
		l.end()
	}()
	for wait.Sleep(l.ctx, ticksPerKeepAlive*l.tick) {
		l.probe()
	}
	_ = l.base.Close()
	log.Debug("the connection to " + l.host.label + " has ended")
}

// probe sends a keepalive, and ends the link unless the server answers.
func (l *link) probe() {
	waiting, answered := context.WithCancel(l.ctx)
	go func() {
		defer answered()
		// Servers refuse this request, and a refusal is an answer.
		if _, _, err := l.client.SendRequest("keepalive@openssh.com", true, nil); err != nil {
			l.end()
		}
	}()
	for silent := 0; silent < l.silenceLimit(); silent++ {
		before := l.conn.lastRead.Load()
		if !wait.Sleep(waiting, l.tick) {
			return
		}
		if l.conn.lastRead.Load() != before {
			silent = -1
		}
	}
	l.end()
}

// silenceLimit is short when closing by mistake costs only a new login. It is long
// for a new link, since sshd answers nothing while it resolves a name.
func (l *link) silenceLimit() int {
	if l.hasOpened.Load() && l.streams.Load() == 0 {
		return idleSilenceTicks
	}
	return busySilenceTicks
}

func (l *link) open(ctx context.Context, addr string) (net.Conn, error) {
	defer time.AfterFunc(l.tick, l.probe).Stop() // a slow answer may mean a dead connection
	conn, err := l.dial(ctx, addr)
	switch {
	case err == nil:
		l.hasOpened.Store(true)
		l.streams.Add(1)
		return &stream{Conn: conn, link: l}, nil
	case ctx.Err() != nil && !l.recentlyActive():
		return nil, errNoAnswer(ctx, l.host.label)
	case errors.Is(err, errLost):
		l.end()
	}
	return nil, err
}

// dial has the last server connect to addr.
func (l *link) dial(ctx context.Context, addr string) (net.Conn, error) {
	const checkPath = "check the address, and that firewalls, security groups and authorized networks let the %s in"
	conn, err := l.client.DialContext(ctx, "tcp", addr)
	openErr, refused := errors.AsType[*ssh.OpenChannelError](err)
	switch {
	case err == nil:
		return conn, nil
	case refused && openErr.Reason != ssh.ConnectionFailed:
		return nil, token.ErrTunnel.Errorf("%s forbids forwarding to %s", l.host, addr).
			WithRemedy("allow it there: see AllowTcpForwarding and PermitOpen in sshd_config, and the key's options in authorized_keys")
	case refused:
		return nil, token.ErrTunnel.Errorf("%s cannot reach %s: %s", l.host, addr, excerpt(openErr.Message)).
			WithRemedy(checkPath, l.host.role)
	case ctx.Err() != nil:
		return nil, token.ErrTunnel.Errorf("%s got no answer from %s: %w", l.host, addr, ctx.Err()).
			WithRemedy(checkPath, l.host.role)
	}
	return nil, token.ErrTunnel.Errorf("%s did not open a stream to %s: %w", l.host, addr, errLost).
		WithRemedy("check the network, and the SSH server's log")
}

// A stream is a connection that its link counts.
type stream struct {
	net.Conn
	link   *link
	closed atomic.Bool
}

func (s *stream) Close() error {
	if s.closed.Swap(true) {
		return net.ErrClosed
	}
	s.link.streams.Add(-1)
	if err := s.Conn.Close(); !errors.Is(err, io.EOF) { // the other end closed first
		return err
	}
	return nil
}
