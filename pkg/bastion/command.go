package bastion

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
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

var errCommandEnded = errors.New("the proxy command ended")

// A commandConn is a connection made of a program's input and output.
type commandConn struct {
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stdout *os.File
	stderr tailBuffer
	exited chan struct{}
	once   sync.Once
}

func startCommand(argv []string, env environ.Env) (net.Conn, error) {
	c := &commandConn{exited: make(chan struct{})}
	if err := c.start(argv, env); err != nil {
		return nil, token.ErrTunnel.Errorf("cannot run the proxy command %s: %w", argv[0], err).
			WithRemedy("install it, or give its full path")
	}
	return c, nil
}

func (c *commandConn) start(argv []string, env environ.Env) error {
	path, err := child.LookPath(env, argv[0])
	if err != nil {
		return err
	}
	// Not StdoutPipe, which Wait would close with output still unread.
	stdout, writeEnd, err := os.Pipe()
	if err != nil {
		return err
	}
	defer writeEnd.Close()

	c.cmd = child.Command(context.Background(), path, argv[1:]...)
	c.cmd.Env, c.cmd.Stdout, c.cmd.Stderr, c.cmd.WaitDelay = env.ForChild(), writeEnd, &c.stderr, commandGrace
	if c.stdin, err = c.cmd.StdinPipe(); err == nil {
		err = c.cmd.Start()
	}
	if err != nil {
		_ = stdout.Close()
		return err
	}
	c.stdout = stdout
	go func() {
		_ = c.cmd.Wait()
		close(c.exited)
	}()
	return nil
}

func (c *commandConn) Read(p []byte) (int, error)  { return c.stdout.Read(p) }
func (c *commandConn) Write(p []byte) (int, error) { return c.stdin.Write(p) }

// Close returns once the command has exited.
func (c *commandConn) Close() error {
	c.once.Do(func() {
		_ = c.stdin.Close()
		_ = c.stdout.Close()
		select {
		case <-c.exited:
		case <-time.After(commandGrace):
			_ = child.KillTree(c.cmd.Process)
			<-c.exited
		}
	})
	return nil
}

// failure explains a command that was closed without having reached a server.
// It leaves out the arguments, which may be secret.
func (c *commandConn) failure(handshake error) error {
	detail := c.cmd.ProcessState.String()
	if line := c.stderr.lastLine(); line != "" {
		detail += ": " + line
	}
	return token.ErrTunnel.Errorf("%w (%s), and %w", errCommandEnded, detail, handshake).
		WithRemedy("run it by hand to see what it needs, such as a login to its cloud")
}

func (*commandConn) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (*commandConn) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (*commandConn) SetDeadline(time.Time) error      { return errors.ErrUnsupported }
func (*commandConn) SetReadDeadline(time.Time) error  { return errors.ErrUnsupported }
func (*commandConn) SetWriteDeadline(time.Time) error { return errors.ErrUnsupported }

// A tailBuffer keeps the end of what is written to it.
type tailBuffer struct{ data []byte }

func (t *tailBuffer) Write(p []byte) (int, error) {
	const keep = 4 << 10
	t.data = append(t.data, p...)
	t.data = t.data[max(0, len(t.data)-keep):]
	return len(p), nil
}

func (t *tailBuffer) lastLine() string {
	text := string(bytes.TrimSpace(t.data))
	return excerpt(text[strings.LastIndexByte(text, '\n')+1:])
}
