package bastion

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	// maxExcerpt is how much of another program's text an error repeats.
	maxExcerpt = 300

	// The delay doubles, so a busy server gets about 6 seconds in all.
	maxBusyRetries = 6
	firstBusyDelay = 100 * time.Millisecond

	clientVersion = "SSH-2.0-Go"

	// maxPreamble limits the text that may come before a server's version line.
	maxPreamble = 256 << 10
)

var errHandshake = errors.New("the SSH handshake")

// connect logs in along the route, and returns the connection over which every hop runs. It
// retries while a server drops new connections, as sshd does when many clients arrive at once.
func (d *Dialer) connect(ctx context.Context, l *link) (base net.Conn, err error) {
	for retries := 0; ; retries++ {
		l.waitingFor.Store(fmt.Sprint(d.hops[0]))
		var dropped bool
		if base, err = d.dialFirst(ctx); err == nil {
			dropped, err = d.logInAll(ctx, l, base)
		}
		// A reset can discard sshd's line, or fail the dial itself.
		if retries == maxBusyRetries || !dropped && !errors.Is(err, syscall.ECONNRESET) {
			return base, err
		}
		d.cfg.Logger.Debug("retrying a connection that the server dropped", "error", err)
		if delay := firstBusyDelay << retries; !sleep(ctx, delay/2+rand.N(delay)) {
			return nil, err
		}
	}
}

func (d *Dialer) dialFirst(ctx context.Context) (net.Conn, error) {
	if argv := d.cfg.ProxyCommand; len(argv) > 0 {
		conn, err := startCommand(argv, d.cfg.Env)
		if err != nil {
			return nil, token.ErrTunnel.Errorf("cannot run the proxy command %s: %w", argv[0], err).WithRemedy("install it, or give its full path")
		}
		return conn, nil
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", d.hops[0].Addr)
	if opErr, ok := errors.AsType[*net.OpError](err); ok { // without the address a second time
		err = token.ErrTunnel.Errorf("cannot reach %s: %w", d.hops[0], opErr.Err).
			WithRemedy("check its name and port, that it is running, and your VPN or firewall")
	}
	return conn, err
}

// logInAll sets l.client and l.conn, or closes base. It reports whether a server dropped the connection,
// but not a proxy command that failed, which may be slow or costly to run again.
func (d *Dialer) logInAll(ctx context.Context, l *link, base net.Conn) (dropped bool, err error) {
	keepOpen := context.AfterFunc(ctx, func() { _ = base.Close() })
	w := &wire{Conn: base}
	l.client, err = d.logIn(ctx, l, d.hops[0], w)
	for i := 1; err == nil && i < len(d.hops); i++ {
		l.waitingFor.Store(fmt.Sprint(d.hops[i]))
		w = new(wire)
		if w.Conn, err = l.client.DialContext(ctx, "tcp", d.hops[i].Addr); err != nil {
			err = errCannotOpen(ctx, d.hops[i-1], d.hops[i].Addr, err)
		} else {
			l.client, err = d.logIn(ctx, l, d.hops[i], w)
		}
	}
	if !keepOpen() {
		err = ctx.Err()
	}
	if err == nil {
		l.conn = w
		return false, nil
	}
	_ = base.Close()
	early := errors.Is(err, errHandshake) && w.in == nil
	busy := early && (w.lastLine == "Exceeded MaxStartups" || w.lastLine == "Not allowed at this time")
	if command, ok := w.Conn.(*commandConn); ok && errors.Is(err, errHandshake) {
		return busy, command.failure(err)
	}
	return busy || early && w.lastLine == "", err
}

func (d *Dialer) logIn(ctx context.Context, l *link, h *hop, conn *wire) (*ssh.Client, error) {
	failed := func(cause error) error {
		return token.ErrTunnel.Errorf("%w with %s failed: %s", errHandshake, h, excerpt(cause.Error())).
			WithRemedy("check that an SSH server listens on that port, and see its log")
	}
	if err := conn.exchangeVersions(); err != nil {
		return nil, failed(err)
	}
	checker, err := newHostKeyChecker(h, d.cfg.Logger)
	if err != nil {
		return nil, err
	}
	keys := &authKeys{host: h, env: d.cfg.Env, link: l}
	ctx, closeAgent := context.WithCancel(ctx)
	defer closeAgent()

	var verified atomic.Bool
	sshConn, channels, requests, err := ssh.NewClientConn(conn, h.Addr, &ssh.ClientConfig{
		ClientVersion:     clientVersion,
		User:              h.User,
		Auth:              []ssh.AuthMethod{ssh.PublicKeysCallback(func() ([]ssh.Signer, error) { return keys.load(ctx), nil })},
		HostKeyAlgorithms: checker.algorithms(),
		HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
			err := checker.check(key)
			verified.Store(err == nil)
			return err
		},
	})
	if err == nil {
		d.cfg.Logger.Debug(fmt.Sprint("logged in to ", h), "user", h.User)
		return ssh.NewClient(sshConn, channels, requests), nil
	}
	if ours, ok := errors.AsType[*token.Error](err); ok {
		return nil, ours
	}
	if _, broke := errors.AsType[*net.OpError](err); verified.Load() && !broke && !errors.Is(err, io.EOF) {
		return nil, keys.loginError(err)
	}
	return nil, failed(err)
}

// excerpt shortens another program's text to one line for an error.
func excerpt(text string) string {
	return oneline.Of(oneline.Clip(strings.TrimPrefix(text, "ssh: handshake failed: "), maxExcerpt))
}

// A wire is the connection to one server.
type wire struct {
	net.Conn
	lastLine string    // before the version line, from the server or a proxy command
	in       io.Reader // from the version line on
	sent     int       // how much of the next writes has been sent already

	// Any byte shows that the server is alive, which matters when a keepalive's answer is
	// queued behind a download. This is by the wall clock, which runs on while a laptop sleeps.
	lastRead atomic.Int64
}

// exchangeVersions returns once the server has sent its version line. Package ssh
// does this too, but it drops the text before that line, and needs the known
// hosts first, which a proxy command may still be writing. It then repeats the
// exchange, without the server seeing that.
func (w *wire) exchangeVersions() error {
	w.sent, _ = io.WriteString(w.Conn, clientVersion+"\r\n") // if this fails, so does a read
	in := bufio.NewReader(io.LimitReader(w.Conn, maxPreamble))
	for {
		line, err := in.ReadString('\n')
		if err == nil && strings.HasPrefix(line, "SSH-") {
			rest, _ := in.Peek(in.Buffered())
			w.in = io.MultiReader(strings.NewReader(line+string(rest)), w.Conn)
			return nil
		}
		w.lastLine = cmp.Or(strings.TrimSpace(line), w.lastLine)
		if err != nil && w.lastLine != "" {
			return errors.New("the last line received was: " + w.lastLine)
		} else if err != nil {
			return err
		}
	}
}

func (w *wire) Read(p []byte) (int, error) {
	n, err := w.in.Read(p)
	if n > 0 {
		w.lastRead.Store(time.Now().UnixNano())
	}
	return n, err
}

func (w *wire) Write(p []byte) (n int, err error) {
	skipped := min(w.sent, len(p))
	if w.sent -= skipped; skipped < len(p) {
		n, err = w.Conn.Write(p[skipped:])
	}
	return skipped + n, err
}
