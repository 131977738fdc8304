package bastion

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	// maxExcerpt is how much of another program's text an error repeats.
	maxExcerpt = 300

	// The delay doubles, so a busy server gets about 6 seconds in all.
	maxBusyRetries = 6
	firstBusyDelay = 100 * time.Millisecond
)

var errHandshake = errors.New("the SSH handshake")

// A route is the servers to log in to, each through the one before.
type route struct {
	hops    []*hop
	command []string
	env     environ.Env
	log     *slog.Logger
}

// connect logs in along the route, and reports each wait to waitingFor. It retries
// while a server drops new connections, as sshd does when many clients arrive at once.
func (r *route) connect(ctx context.Context, keepAlive time.Duration, waitingFor func(string)) (*link, error) {
	for retries := 0; ; retries++ {
		l, err := r.connectOnce(ctx, keepAlive, waitingFor)
		if retries == maxBusyRetries || !wasDropped(err) {
			return l, err
		}
		r.log.Debug("retrying a connection that the server dropped", "error", err)
		delay := firstBusyDelay << retries
		select {
		case <-ctx.Done():
			return nil, err
		case <-time.After(delay/2 + rand.N(delay)):
		}
	}
}

// wasDropped is false for a proxy command that failed, which may be slow or
// costly to run again. A reset can discard sshd's line, or fail the dial itself.
func wasDropped(err error) bool {
	if early, ok := errors.AsType[*noVersionError](err); ok {
		return early.isBusy() || early.lastLine == "" && !errors.Is(err, errCommandEnded)
	}
	return errors.Is(err, syscall.ECONNRESET)
}

func (r *route) connectOnce(ctx context.Context, keepAlive time.Duration, waitingFor func(string)) (*link, error) {
	waitingFor(r.hops[0].String())
	base, err := r.dialFirst(ctx)
	if err != nil {
		return nil, err
	}
	// Every hop runs over base, so closing it interrupts them all.
	keepOpen := context.AfterFunc(ctx, func() { _ = base.Close() })
	client, last, err := r.logInThrough(ctx, base, waitingFor)
	if !keepOpen() {
		err = ctx.Err()
	}
	if err != nil {
		_ = base.Close()
		if command, ok := base.(*commandConn); ok && last.Conn == base && errors.Is(err, errHandshake) {
			return nil, command.failure(err)
		}
		return nil, err
	}
	return newLink(r.hops[len(r.hops)-1], client, base, last, keepAlive), nil
}

func (r *route) dialFirst(ctx context.Context) (net.Conn, error) {
	if len(r.command) > 0 {
		return startCommand(r.command, r.env)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", r.hops[0].addr())
	if err != nil {
		if opErr, ok := errors.AsType[*net.OpError](err); ok {
			err = opErr.Err // without the address a second time
		}
		return nil, token.ErrTunnel.Errorf("cannot reach %s: %w", r.hops[0], err).
			WithRemedy("check its name and port, that it is running, and your VPN or firewall")
	}
	return conn, nil
}

// logInThrough returns the connection to the last hop that it tried, even on failure.
func (r *route) logInThrough(ctx context.Context, conn net.Conn, waitingFor func(string)) (*ssh.Client, *activityConn, error) {
	for i := 0; ; i++ {
		h, w := r.hops[i], &activityConn{Conn: conn}
		client, err := r.logIn(ctx, h, w, waitingFor)
		if err != nil || i == len(r.hops)-1 {
			return client, w, err
		}
		next := r.hops[i+1]
		waitingFor(next.String())
		if conn, err = client.DialContext(ctx, "tcp", next.addr()); err != nil {
			return nil, w, errCannotOpen(ctx, h, next.addr(), err)
		}
	}
}

func (r *route) logIn(ctx context.Context, h *hop, conn net.Conn, waitingFor func(string)) (*ssh.Client, error) {
	failed := func(cause error) error {
		return token.ErrTunnel.Errorf("%w with %s failed: %w", errHandshake, h, cause).
			WithRemedy("check that an SSH server listens on that port, and see its log")
	}
	conn, err := exchangeVersions(conn)
	if err != nil {
		return nil, failed(err)
	}
	checker, err := newHostKeyChecker(h, r.log)
	if err != nil {
		return nil, err
	}
	keys := &authKeys{host: h, waitingFor: waitingFor}
	ctx, closeAgent := context.WithCancel(ctx)
	defer closeAgent()

	var verified atomic.Bool
	sshConn, channels, requests, err := ssh.NewClientConn(conn, h.addr(), &ssh.ClientConfig{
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
		r.log.Debug("logged in to "+h.String(), "user", h.User)
		return ssh.NewClient(sshConn, channels, requests), nil
	}
	if ours, ok := errors.AsType[*token.Error](err); ok {
		return nil, ours
	}
	if _, broke := errors.AsType[*net.OpError](err); verified.Load() && !broke && !errors.Is(err, io.EOF) {
		return nil, keys.loginError(err)
	}
	return nil, failed(errors.New(excerpt(err.Error())))
}

// excerpt shortens another program's text to one line for an error.
func excerpt(text string) string {
	text = strings.TrimPrefix(text, "ssh: handshake failed: ")
	return oneline.Of(text[:min(len(text), maxExcerpt)])
}
