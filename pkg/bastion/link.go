package bastion

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Silence is counted in ticks rather than read from a clock, so that a pause of
// this process does not count against the server.
const (
	keepAlive         = 5 * time.Second
	ticksPerKeepAlive = 10
	idleSilenceTicks  = ticksPerKeepAlive / 2
	busySilenceTicks  = ticksPerKeepAlive * 2
)

var errLost = errors.New("the connection was lost")

// A link is one try at an SSH connection to the bastion, shared by all who wait for it.
type link struct {
	peer       *hop
	tick       time.Duration
	waitingFor atomic.Value // names the server or agent, for a timeout error

	ctx   context.Context // ends when the link has failed or is lost
	close context.CancelFunc

	ready  chan struct{} // closed once the next four are set
	client *ssh.Client
	conn   *wire // to the bastion, whose silence a jump host must not hide
	err    error
	failed time.Time

	streams   atomic.Int64
	hasOpened atomic.Bool   // it has answered a request for a stream
	probeNow  chan struct{} // asks for a keepalive now
}

func (l *link) recentlyActive() bool {
	select {
	case <-l.ready:
		if l.ctx.Err() != nil {
			return false
		}
		age := time.Since(time.Unix(0, l.conn.lastRead.Load()))
		return age >= 0 && age < (ticksPerKeepAlive+2)*l.tick
	default:
		return false
	}
}

// watch returns once the link has been closed, has ended or has stopped answering.
func (l *link) watch() {
	defer l.close()
	go func() {
		_ = l.client.Wait()
		l.close()
	}()
	for alive := true; alive; alive = l.sendKeepAlive() {
		select {
		case <-l.ctx.Done():
			return
		case <-l.probeNow:
		case <-time.After(ticksPerKeepAlive * l.tick):
		}
	}
}

// sendKeepAlive reports whether the server answers.
func (l *link) sendKeepAlive() bool {
	answer := make(chan error, 1)
	go func() {
		// Servers refuse this request, and a refusal is an answer.
		_, _, err := l.client.SendRequest("keepalive@openssh.com", true, nil)
		answer <- err
	}()
	for silent := 0; silent < l.silenceLimit(); silent++ {
		before := l.conn.lastRead.Load()
		select {
		case err := <-answer:
			return err == nil
		case <-l.ctx.Done():
			return false
		case <-time.After(l.tick):
		}
		if l.conn.lastRead.Load() != before {
			silent = -1
		}
	}
	return false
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
	if l.err != nil {
		return nil, l.err
	}
	slow := time.AfterFunc(l.tick, func() {
		select {
		case l.probeNow <- struct{}{}:
		default:
		}
	})
	defer slow.Stop()

	conn, err := l.client.DialContext(ctx, "tcp", addr)
	if err == nil {
		l.hasOpened.Store(true)
		l.streams.Add(1)
		return &stream{Conn: conn, link: l}, nil
	}
	if ctx.Err() != nil && !l.recentlyActive() {
		return nil, errNoAnswer(fmt.Sprint(l.peer), ctx.Err())
	}
	err = errCannotOpen(ctx, l.peer, addr, err)
	if errors.Is(err, errLost) {
		l.close()
	}
	return nil, err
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

func errCannotOpen(ctx context.Context, from *hop, addr string, err error) error {
	const checkPath = "check the address, and that firewalls, security groups and authorized networks let the %s in"
	openErr, refused := errors.AsType[*ssh.OpenChannelError](err)
	switch {
	case refused && openErr.Reason != ssh.ConnectionFailed:
		return token.ErrTunnel.Errorf("%s forbids forwarding to %s", from, addr).
			WithRemedy("allow it there: see AllowTcpForwarding and PermitOpen in sshd_config, and the key's options in authorized_keys")
	case refused:
		return token.ErrTunnel.Errorf("%s cannot reach %s: %s", from, addr, excerpt(openErr.Message)).
			WithRemedy(checkPath, from.role)
	case ctx.Err() != nil:
		return token.ErrTunnel.Errorf("%s got no answer from %s: %w", from, addr, ctx.Err()).
			WithRemedy(checkPath, from.role)
	default:
		return token.ErrTunnel.Errorf("%s did not open a stream to %s: %w", from, addr, errLost).
			WithRemedy("check the network, and the SSH server's log")
	}
}
