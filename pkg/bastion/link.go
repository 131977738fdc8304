package bastion

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Silence is counted in ticks rather than read from a clock, so that a pause of
// this process does not count against the server.
const (
	ticksPerKeepAlive = 10
	idleSilenceTicks  = ticksPerKeepAlive / 2
	busySilenceTicks  = ticksPerKeepAlive * 2
)

var errLost = errors.New("the connection was lost")

// An activityConn records when it last read a byte. Any byte shows that the server
// is alive, which matters when a keepalive's answer is queued behind a download.
type activityConn struct {
	net.Conn
	lastRead atomic.Int64 // by the wall clock, which runs on while a laptop sleeps
}

func (c *activityConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.lastRead.Store(time.Now().UnixNano())
	}
	return n, err
}

// A link is one live SSH connection to the bastion.
type link struct {
	peer   *hop
	client *ssh.Client
	conn   *activityConn
	tick   time.Duration

	streams   atomic.Int64
	hasOpened atomic.Bool   // it has answered a request for a stream
	probeNow  chan struct{} // asks for a keepalive now
	lost      chan struct{}
	close     func()
}

func newLink(peer *hop, client *ssh.Client, base io.Closer, conn *activityConn, keepAlive time.Duration) *link {
	l := &link{
		peer: peer, client: client, conn: conn, tick: keepAlive / ticksPerKeepAlive,
		probeNow: make(chan struct{}, 1), lost: make(chan struct{}),
	}
	l.close = sync.OnceFunc(func() {
		close(l.lost)
		_ = base.Close()
	})
	return l
}

func (l *link) recentlyActive() bool {
	age := time.Since(time.Unix(0, l.conn.lastRead.Load()))
	return !isClosed(l.lost) && age >= 0 && age < (ticksPerKeepAlive+2)*l.tick
}

// watch closes the link once it ends or stops answering, or when ctx ends.
func (l *link) watch(ctx context.Context) {
	defer l.close()
	defer context.AfterFunc(ctx, l.close)()
	go func() {
		_ = l.client.Wait()
		l.close()
	}()
	for {
		select {
		case <-l.lost:
			return
		case <-l.probeNow:
		case <-time.After(ticksPerKeepAlive * l.tick):
		}
		if !l.sendKeepAlive() {
			return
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
		case <-l.lost:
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
		return nil, errNoAnswer(l.peer.String(), ctx.Err())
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

const (
	clientVersion = "SSH-2.0-Go"

	// maxPreamble limits the text that may come before a server's version line.
	maxPreamble = 256 << 10
)

// A noVersionError means that a connection ended before the server's version line.
type noVersionError struct {
	cause    error
	lastLine string // from the server, or from a proxy command
}

func (e *noVersionError) Error() string {
	if e.lastLine == "" {
		return excerpt(e.cause.Error())
	}
	return "the last line received was: " + excerpt(e.lastLine)
}

// isBusy reports whether the line is what sshd sends when it is over MaxStartups.
func (e *noVersionError) isBusy() bool {
	return slices.Contains([]string{"Exceeded MaxStartups", "Not allowed at this time"}, e.lastLine)
}

// exchangeVersions returns once the server has sent its version line. Package ssh
// does this too, but it drops the text before that line, and needs the known
// hosts first, which a proxy command may still be writing. It repeats the exchange
// on the returned connection, without the server seeing that.
func exchangeVersions(conn net.Conn) (net.Conn, error) {
	sent, _ := io.WriteString(conn, clientVersion+"\r\n") // if this fails, so does a read
	in := bufio.NewReader(conn)
	failure := &noVersionError{cause: errors.New("no version line")}
	for total := 0; total < maxPreamble; {
		line, err := in.ReadSlice('\n')
		if err == nil && bytes.HasPrefix(line, []byte("SSH-")) {
			return &replayConn{Conn: conn, in: io.MultiReader(strings.NewReader(string(line)), in), skip: sent}, nil
		}
		if text := bytes.TrimSpace(line); len(text) > 0 {
			failure.lastLine = string(text)
		}
		if err != nil {
			failure.cause = err
			break
		}
		total += len(line)
	}
	return nil, failure
}

// A replayConn reads from in, and drops the first skip bytes that are written.
type replayConn struct {
	net.Conn
	in   io.Reader
	skip int
}

func (c *replayConn) Read(p []byte) (int, error) { return c.in.Read(p) }

func (c *replayConn) Write(p []byte) (int, error) {
	skipped := min(c.skip, len(p))
	c.skip -= skipped
	if skipped == len(p) {
		return skipped, nil
	}
	n, err := c.Conn.Write(p[skipped:])
	return skipped + n, err
}
