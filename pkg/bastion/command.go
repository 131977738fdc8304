package bastion

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// commandGrace is how long a proxy command has to exit once its input is closed.
// Those of SSM and IAP use it to end their session.
const commandGrace = time.Second

// A commandConn is a connection made of a program's input and output.
type commandConn struct {
	io.Reader
	io.Writer
	cmd    *exec.Cmd
	stderr tailBuffer
	close  func() error
}

func startCommand(argv []string, env environ.Env) (*commandConn, error) {
	path, err := child.LookPath(env, argv[0])
	if err != nil {
		return nil, err
	}
	c := &commandConn{cmd: child.Command(context.Background(), path, argv[1:]...)}
	c.cmd.Env, c.cmd.Stderr, c.cmd.WaitDelay = env.ForChild(), &c.stderr, commandGrace
	stdin, inErr := c.cmd.StdinPipe()
	stdout, outErr := c.cmd.StdoutPipe()
	if err := cmp.Or(inErr, outErr); err != nil {
		return nil, err
	}
	c.Reader, c.Writer = stdout, stdin
	c.close = sync.OnceValue(func() error {
		_, _ = stdin.Close(), stdout.Close()
		defer time.AfterFunc(commandGrace, func() { _ = child.KillTree(c.cmd.Process) }).Stop()
		return c.cmd.Wait()
	})
	return c, c.cmd.Start()
}

// Close returns once the command has exited.
func (c *commandConn) Close() error { return c.close() }

// failure explains a command that was closed without having reached a server.
// It leaves out the arguments, which may be secret.
func (c *commandConn) failure(handshake error) error {
	detail := c.cmd.ProcessState.String()
	if text := strings.TrimSpace(string(c.stderr)); text != "" {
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

// A tailBuffer keeps the end of what is written to it.
type tailBuffer []byte

func (t *tailBuffer) Write(p []byte) (int, error) {
	const keep = 4 << 10
	*t = append(*t, p...)[max(0, len(*t)+len(p)-keep):]
	return len(p), nil
}
