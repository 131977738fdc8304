package bastion

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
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

// connect logs in along the route. It retries while a server drops new connections,
// as sshd does when many clients arrive at once.
func (d *Dialer) connect(ctx context.Context) (*link, error) {
	for retries := 0; ; retries++ {
		l := new(link)
		err := d.logInAll(ctx, l)
		// A reset can discard sshd's line, or fail the dial itself.
		if retries == maxBusyRetries || !l.conn.dropped() && !errors.Is(err, syscall.ECONNRESET) {
			return l, err
		}
		d.cfg.Logger.Debug("retrying a connection that the server dropped", "error", err)
		if delay := firstBusyDelay << retries; !wait.Sleep(ctx, delay/2+rand.N(delay)) {
			return nil, err
		}
	}
}

// logInAll reaches each server through the one before. If it fails, l.base is closed.
func (d *Dialer) logInAll(ctx context.Context, l *link) (err error) {
	d.waitingFor.Store(d.hops[0].label)
	if l.base, err = d.dialFirst(ctx); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = l.base.Close() })()
	err = d.logIn(ctx, l, d.hops[0], l.base)
	for i := 1; err == nil && i < len(d.hops); i++ {
		d.waitingFor.Store(d.hops[i].label)
		var conn net.Conn
		if conn, err = l.dial(ctx, d.hops[i].Addr); err == nil {
			err = d.logIn(ctx, l, d.hops[i], conn)
		}
	}
	if err != nil {
		_ = l.base.Close()
	}
	return err
}

func (d *Dialer) dialFirst(ctx context.Context) (net.Conn, error) {
	if argv := d.cfg.ProxyCommand; len(argv) > 0 {
		return startCommand(argv, d.cfg.Env)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", d.hops[0].Addr)
	if opErr, ok := errors.AsType[*net.OpError](err); ok { // without the address a second time
		err = token.ErrTunnel.Errorf("cannot reach %s: %w", d.hops[0], opErr.Err).
			WithRemedy("check its name and port, that it is running, and your VPN or firewall")
	}
	return conn, err
}

// logIn extends l to the server h, which is at the other end of conn.
func (d *Dialer) logIn(ctx context.Context, l *link, h *hop, conn net.Conn) error {
	l.host, l.conn = h, &wire{Conn: conn}
	if err := l.conn.exchangeVersions(); err != nil {
		return errHandshake(h, conn, err)
	}
	checker, err := newHostKeyChecker(h, d.cfg.Logger)
	if err != nil {
		return err
	}
	keys := &authKeys{host: h, dialer: d}
	ctx, closeAgent := context.WithCancel(ctx)
	defer closeAgent()

	sshConn, channels, requests, err := ssh.NewClientConn(l.conn, h.Addr, &ssh.ClientConfig{
		ClientVersion:     clientVersion,
		User:              h.User,
		Auth:              []ssh.AuthMethod{ssh.PublicKeysCallback(func() ([]ssh.Signer, error) { return keys.load(ctx), nil })},
		HostKeyAlgorithms: checker.algorithms(),
		HostKeyCallback:   checker.check,
	})
	if err == nil {
		d.cfg.Logger.Debug("logged in to "+h.label, "user", h.User)
		l.client = ssh.NewClient(sshConn, channels, requests)
		return nil
	}
	if ours, ok := errors.AsType[*token.Error](err); ok {
		return ours
	}
	if _, broke := errors.AsType[*net.OpError](err); checker.accepted.Load() != nil && !broke && !errors.Is(err, io.EOF) {
		return keys.loginError(err)
	}
	return errHandshake(h, conn, err)
}

func errHandshake(h *hop, conn net.Conn, cause error) error {
	err := token.ErrTunnel.Errorf("the SSH handshake with %s failed: %s", h, excerpt(cause.Error()))
	if command, ok := conn.(*commandConn); ok {
		return command.failure(err)
	}
	return err.WithRemedy("check that an SSH server listens on that port, and see its log")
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

// dropped reports whether there was a server, and it hung up as a busy one does. A proxy
// command that ends without a word does not count, as it may be slow or costly to run again.
func (w *wire) dropped() bool {
	if w == nil || w.in != nil {
		return false
	}
	_, isCommand := w.Conn.(*commandConn)
	return w.lastLine == "Exceeded MaxStartups" || w.lastLine == "Not allowed at this time" || w.lastLine == "" && !isCommand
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

// commandGrace is how long a proxy command has to exit once its input is closed.
// Those of SSM and IAP use it to end their session.
const commandGrace = time.Second

// A commandConn is a connection made of a program's input and output.
type commandConn struct {
	io.Reader
	io.Writer
	cmd    *exec.Cmd
	stderr child.Buffer
	close  func() error
}

func startCommand(argv []string, env environ.Env) (*commandConn, error) {
	c := &commandConn{cmd: child.Command(context.Background(), env, argv...), stderr: child.Buffer{Limit: 4 << 10}}
	c.cmd.Stderr = &c.stderr
	stdin, inErr := c.cmd.StdinPipe()
	stdout, outErr := c.cmd.StdoutPipe()
	err := cmp.Or(inErr, outErr)
	if err == nil {
		err = c.cmd.Start()
	}
	if err != nil {
		return nil, token.ErrTunnel.Errorf("cannot run the proxy command %s: %w", argv[0], err).WithRemedy("install it, or give its full path")
	}
	c.Reader, c.Writer = stdout, stdin
	c.close = sync.OnceValue(func() error {
		_, _ = stdin.Close(), stdout.Close()
		defer time.AfterFunc(commandGrace, func() { _ = child.KillTree(c.cmd.Process) }).Stop()
		return c.cmd.Wait()
	})
	return c, nil
}

// Close returns once the command has exited.
func (c *commandConn) Close() error { return c.close() }

// failure closes a command that has not reached a server, and explains it.
// It leaves out the arguments, which may be secret.
func (c *commandConn) failure(handshake error) error {
	_ = c.Close()
	detail := c.cmd.ProcessState.String()
	if text := strings.TrimSpace(string(c.stderr.Bytes())); text != "" {
		detail += ": " + excerpt(text[strings.LastIndexByte(text, '\n')+1:])
	}
	return token.ErrTunnel.Errorf("the proxy command ended (%s), and %w", detail, handshake).
		WithRemedy("run it by hand to see what it needs, such as a login to its cloud")
}

func (*commandConn) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (*commandConn) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (*commandConn) SetDeadline(time.Time) error      { return errors.ErrUnsupported }
func (*commandConn) SetReadDeadline(time.Time) error  { return errors.ErrUnsupported }
func (*commandConn) SetWriteDeadline(time.Time) error { return errors.ErrUnsupported }
