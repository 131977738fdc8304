package ssm

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	// A plugin that cannot resume its session, or was given data while it did, sends no
	// more, but keeps its port open and says nothing. So the session is probed after a
	// resume, and after this long with no data from the server.
	probeAfter   = 10 * time.Second
	probeTimeout = 8 * time.Second

	// How long one attempt to resume may take. An earlier probe would itself be such data.
	resumeTimeout = 30 * time.Second

	// A plugin that is exiting closes its sockets before its last line is read.
	exitDelay = 500 * time.Millisecond

	shutdownGrace = 3 * time.Second

	pluginName = "session-manager-plugin"

	// As the first argument, this makes the plugin read the variable of that name.
	responseVariable = "AWS_SSM_START_SESSION_RESPONSE"
)

// ErrEnded is wrapped by the error of a [Forwarder] that will never work again.
var ErrEnded = errors.New("the Systems Manager session has ended")

// A Forwarder is a running session-manager-plugin. It is safe for concurrent use.
type Forwarder struct {
	keyServer
	cmd *exec.Cmd

	listening chan struct{} // closed once port is set
	port      int
	running   context.Context // its cause says why the plugin has exited

	lastRead atomic.Int64 // when the server last sent data, in Unix nanoseconds
	probed   atomic.Int64 // how many resumes came before the last probe that was answered
}

// Forward starts the plugin for s, and does not wait for it to connect.
func Forward(s Session) (*Forwarder, error) {
	f := &Forwarder{keyServer: keyServer{Session: s}, listening: make(chan struct{})}
	f.onResume = func() {
		if errors.Is(f.probe(context.Background()), ErrEnded) {
			_ = f.Close() // or its streams would hang
		}
	}
	if err := f.start(); err != nil {
		return nil, token.ErrTunnel.Errorf("cannot run %s: %w", s.Plugin, err).WithRemedy("install the Session Manager plugin again")
	}
	return f, nil
}

// start gives the plugin the arguments that the AWS CLI does, with no profile.
func (f *Forwarder) start() error {
	keyVariables, err := f.serveKeys()
	if err != nil {
		return err
	}
	request, _ := json.Marshal(f.Request) // plain fields cannot fail
	response, _ := json.Marshal(f.Response)
	env := InheritedEnv(f.Env).With(keyVariables...).With(
		responseVariable+"="+string(response),
		"AWS_CA_BUNDLE="+f.Network.CABundle,
		"AWS_CONFIG_FILE="+os.DevNull,
		"AWS_SHARED_CREDENTIALS_FILE="+os.DevNull,
		"AWS_EC2_METADATA_DISABLED=true",
	)
	f.cmd = child.Command(context.Background(), env, f.Plugin, responseVariable, f.Network.Region, "StartSession", "", string(request), f.Endpoint)
	endWithParent(f.cmd)
	output, err := f.cmd.StdoutPipe()
	if err != nil {
		return err
	}
	f.cmd.Stderr = f.cmd.Stdout
	if err := f.cmd.Start(); err != nil {
		return err
	}
	running, exited := context.WithCancelCause(context.Background())
	f.running = running
	go func() { exited(f.watch(output)) }()
	return nil
}

// watch reads the plugin's output, where it reports failures too, and returns why it has exited.
func (f *Forwarder) watch(output io.Reader) error {
	last := "nothing"
	for lines := bufio.NewScanner(output); lines.Scan(); {
		switch line := strings.TrimSpace(lines.Text()); {
		case f.port == 0 && strings.HasPrefix(line, "Port "):
			if _, err := fmt.Sscanf(line, "Port %d opened", &f.port); err == nil && f.port != 0 {
				f.opened.Store(true)
				close(f.listening)
			}
		case line != "":
			last = line
		}
	}
	_, _ = io.Copy(io.Discard, output) // after a line that is too long
	if err := f.cmd.Wait(); err != nil {
		last += " (" + err.Error() + ")"
	}
	last = awsapi.Call{Keys: *f.keys.Load(), Secrets: []string{f.Response.TokenValue, f.password}}.Redact(last)
	return token.ErrTunnel.Errorf("%w: %s said: %s", ErrEnded, pluginName, last).
		WithRemedy("try again; if it ends again, check the version and the log of the SSM agent on %s", f.Request.Target)
}

// Connected reports whether the plugin runs, and the server has been heard lately and since any resume.
func (f *Forwarder) Connected() bool {
	return f.running.Err() == nil && time.Since(time.Unix(0, f.lastRead.Load())) < probeAfter && f.probed.Load() == f.resumes.Load()
}

// DialContext connects to the session's target, whatever the address. Its errors
// are of kind [token.ErrTunnel].
func (f *Forwarder) DialContext(ctx context.Context, _, _ string) (net.Conn, error) {
	select {
	case <-f.listening:
	case <-f.running.Done():
	case <-ctx.Done():
		return nil, token.ErrTunnel.Errorf("%s did not open the session's data channel in time", pluginName).
			WithRemedy("allow this identity ssmmessages:OpenDataChannel, check that ssmmessages in %s can be reached, and upgrade the plugin", f.Network.Region)
	}
	if !f.Connected() {
		if err := f.probe(ctx); err != nil {
			return nil, err
		}
	}
	return f.dialPlugin(ctx)
}

func (f *Forwarder) dialPlugin(ctx context.Context) (net.Conn, error) {
	if err := context.Cause(f.running); err != nil { // another program may have the port by now
		return nil, err
	}
	// The plugin listens only on IPv4, so that port of ::1 may be another program's.
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", fmt.Sprint("127.0.0.1:", f.port))
	if err != nil && ctx.Err() == nil {
		err = fmt.Errorf("%w: %w", ErrEnded, err)
	}
	if err != nil {
		return nil, f.unlessExited(ctx, token.ErrTunnel.Errorf("%w", err).WithRemedy("try again"))
	}
	return timedConn{conn, &f.lastRead}, nil
}

// probe sends a TLS hello, since the plugin accepts a connection whether or not
// the instance can make one. Any answer will do.
func (f *Forwarder) probe(ctx context.Context) error {
	conn, err := f.dialPlugin(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	resumes, lastRead := f.resumes.Load(), f.lastRead.Load()
	if hasWorked := lastRead != 0; hasWorked {
		_ = conn.SetDeadline(time.Now().Add(probeTimeout))
	}
	host, _, _ := net.SplitHostPort(f.Address)
	var answered atomic.Int64
	err = tls.Client(timedConn{conn, &answered}, &tls.Config{ServerName: host}).HandshakeContext(ctx)

	switch {
	case answered.Load() != 0:
		f.probed.Store(resumes)
		return nil
	case errors.Is(err, os.ErrDeadlineExceeded) && f.lastRead.Load() != lastRead:
		return nil // the answer is behind other streams' data
	case errors.Is(err, os.ErrDeadlineExceeded):
		return token.ErrTunnel.Errorf("%w: it no longer carries data", ErrEnded).WithRemedy("try again")
	case f.Refusal != "":
		return f.unlessExited(ctx, token.ErrTunnel.Errorf("nothing answers where the document %s leads, and it refused %s: %s", f.Document, f.Address, f.Refusal).
			WithRemedy("check that --ssm-document leads to that server, and that the cluster's security group allows the instance"))
	}
	return f.unlessExited(ctx, token.ErrTunnel.Errorf("the instance %s cannot reach %s", f.Request.Target, f.Address).
		WithRemedy("allow the instance in the cluster's security group, and check that it can resolve that name; the SSM agent's log has the cause"))
}

// unlessExited returns err, or the plugin's own reason if it exits now.
func (f *Forwarder) unlessExited(ctx context.Context, err error) error {
	select {
	case <-f.running.Done():
	case <-time.After(exitDelay):
	case <-ctx.Done():
	}
	return cmp.Or(context.Cause(f.running), err)
}

// Close ends the session and the plugin.
func (f *Forwarder) Close() error {
	// The plugin ends the session on an interrupt, even once the keys have
	// expired. The call is for Windows, and for a plugin that has died.
	_ = f.cmd.Process.Signal(os.Interrupt)
	session := f.Session
	session.Keys = *f.keys.Load()
	session.Terminate()
	select {
	case <-f.running.Done():
		return nil
	case <-time.After(shutdownGrace):
		return child.KillTree(f.cmd.Process)
	}
}

// A timedConn records when it last read data.
type timedConn struct {
	net.Conn
	lastRead *atomic.Int64
}

func (c timedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.lastRead.Store(time.Now().UnixNano())
	}
	return n, err
}

// findPlugin returns the path of a session-manager-plugin that is new enough.
func findPlugin(ctx context.Context, env environ.Env) (string, error) {
	path, err := child.LookPath(env, pluginName)
	if err != nil {
		return "", token.ErrTunnel.Errorf("an ssm:// bastion needs AWS's %s, which is not on PATH", pluginName).
			WithRemedy("install the Session Manager plugin; the AWS CLI is not needed")
	}
	output, err := child.Output(ctx, token.Helpers{}, InheritedEnv(env), []string{path, "--version"})
	if err != nil {
		return "", token.ErrTunnel.Errorf("%w", err).
			WithRemedy("install the Session Manager plugin again; it runs with no HOME, so put the program itself on PATH, not a version manager's shim")
	}
	v := make([]int, 4)
	_, _ = fmt.Sscanf(string(output), "%d.%d.%d.%d", &v[0], &v[1], &v[2], &v[3]) // anything else counts as old
	if slices.Compare(v, []int{1, 2, 497, 0}) <= 0 {
		return "", token.ErrTunnel.Errorf("%s is too old: up to version 1.2.497.0 it takes the session's token as an argument, where other users can read it", path).
			WithRemedy("upgrade the Session Manager plugin")
	}
	return path, nil
}

// InheritedEnv returns the only variables that the plugin gets from the user:
// those for the network and temporary files, PATH for a wrapper script, and
// ProgramFiles, without which it reads its log settings from a directory that any
// user can make. None can select an identity.
func InheritedEnv(env environ.Env) environ.Env {
	return env.Only("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "NO_PROXY", "no_proxy",
		"SSL_CERT_FILE", "SSL_CERT_DIR", "TMPDIR", "TMP", "TEMP", "SystemRoot", "ProgramFiles", "PATH")
}
