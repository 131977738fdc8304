// Package tunnel runs the background proxy through which clients reach a private
// API server: one detached copy of this binary for each port, which all of the
// user's processes share.
package tunnel

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"golang.org/x/crypto/ssh"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/ssm"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/bastion"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// AdvertisedLife is how long a client is told that its token lasts while a tunnel
// is in use. client-go runs the plugin again at expiry but not when a dial fails,
// so this is how soon a killed tunnel is started again.
const AdvertisedLife = 3 * time.Second

const (
	// A tunnel may exit during a request, so a closed connection is retried.
	maxAttempts = 8
	retryDelay  = 25 * time.Millisecond
)

// A Config describes the tunnel that a client needs.
type Config struct {
	// Flags has Server and ProxyURL filled in, if need be from the cluster info.
	Flags Options

	// Dir is the cache directory. If it is empty or unusable, a private
	// directory in the temporary directory is used.
	Dir string

	Cluster string // its name, for the list; it may be empty
	Env     environ.Env
	Timeout time.Duration // for everything; zero means 30 seconds
	Logger  *slog.Logger

	// SSM must be set for a bastion that [IsSSM].
	SSM SSMStarter
}

// An SSMStarter is the AWS identity that signs in to the cluster.
type SSMStarter interface {
	StartSSM(context.Context, ssm.Target) (ssm.Session, error)
	Credentials(context.Context) (*awsapi.Client, aws.Credentials, error)
}

// Ensure returns once this user's tunnel, with these settings, holds the proxy's
// port and can reach the API server. It starts the tunnel if there is none.
//
// Bad flags or files are a [token.ErrConfig], and all else a [token.ErrTunnel].
func Ensure(ctx context.Context, req Config) error {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(req.Timeout, httpx.DefaultTimeout))
	defer cancel()
	c, err := newClient(ctx, req)
	if err != nil {
		return err
	}
	defer wait.Announce(ctx, c.Logger, "the tunnel through "+c.settings.Bastion)()
	for attempt := 1; ; attempt++ {
		err := c.ensureOnce(ctx)
		if !errors.Is(err, errNoTunnel) && !errors.Is(err, errClosed) || attempt == maxAttempts {
			return c.explain(err)
		}
		time.Sleep(retryDelay)
	}
}

// A client is the plugin's side of one tunnel.
type client struct {
	Config
	controlClient
	settings settings
	digest   string // of those settings, or of a running tunnel's equivalent ones
	dir      stateDir
}

func newClient(ctx context.Context, req Config) (*client, error) {
	s, err := parseSettings(req.Flags, req.Env)
	if err != nil {
		return nil, err
	}
	req.Logger = cmp.Or(req.Logger, slog.New(slog.DiscardHandler))
	dir, key, err := openStateDir(ctx, req)
	return &client{Config: req, settings: s, digest: s.digest(), dir: dir, controlClient: controlClient{s.proxy, key}}, err
}

func (c *client) ensureOnce(ctx context.Context) error {
	status, err := c.status(ctx)
	if errors.Is(err, errNoTunnel) {
		status, err = c.startLocked(ctx)
	}
	switch {
	case err != nil:
		return err
	case status.Closing:
		return errNoTunnel
	case status.Protocol != protocol:
		return c.replace(ctx, status, "from another version of "+program)
	case status.Settings != c.digest:
		return c.shareOrReplace(ctx, status)
	case !status.Ready:
		return c.check(ctx, status)
	}
	c.Logger.DebugContext(ctx, "the tunnel is up", "proxy", c.addr, "pid", status.PID)
	return nil
}

func (c *client) status(ctx context.Context) (reply, error) {
	return c.send(ctx, query{Op: opStatus, Settings: c.digest, Idle: c.settings.IdleTimeout})
}

// startLocked starts a tunnel unless another process has. The lock only saves
// work: without it, binding the port would still pick one winner. So it gets half
// of the time, and in the rest this client can find out what delays the others.
func (c *client) startLocked(ctx context.Context) (reply, error) {
	deadline, _ := ctx.Deadline()
	lockCtx, cancel := context.WithTimeout(ctx, time.Until(deadline)/2)
	defer cancel()
	if unlock, err := safefile.Lock(lockCtx, c.dir.path(listenAddr(c.addr)+".lock")); err == nil {
		defer unlock()
	}
	if status, err := c.status(ctx); !errors.Is(err, errNoTunnel) {
		return status, err
	}

	startErr := c.start(ctx)
	status, err := c.status(ctx) // even after a failure, since another may have taken the port
	if startErr != nil && (errors.Is(err, errNoTunnel) || ctx.Err() != nil) {
		return reply{}, startErr
	}
	return status, err
}

// check asks the tunnel to dial the API server.
func (c *client) check(ctx context.Context, status reply) error {
	// The tunnel times out first, since its error says what it was waiting for.
	deadline, _ := ctx.Deadline()
	left := time.Until(deadline)
	result, err := c.send(ctx, query{Op: opCheck, Instance: status.Instance, Wait: left - min(left/5, time.Second)})
	switch {
	case err != nil:
		return err
	case result.Instance != status.Instance, result.Failure == nil && result.Closing:
		return errNoTunnel
	case result.Failure == nil:
		c.Logger.DebugContext(ctx, "the tunnel reached "+status.Target, "proxy", c.addr, "pid", status.PID)
		return nil
	case result.Worked && result.Closing && time.Until(deadline) > left/2:
		// Its agent socket, SSH config or cloud session may just be out of date.
		c.Logger.DebugContext(ctx, "replacing a tunnel that no longer works", "error", result.Failure.Cause)
		return errNoTunnel
	}
	return result.Failure.err()
}

// explain adds a remedy to the error of a control request.
func (c *client) explain(err error) error {
	if _, explained := errors.AsType[*token.Error](err); explained || err == nil {
		return err
	}
	held := token.ErrTunnel.Errorf("%s is held by %w", c.addr, err)
	switch {
	case errors.Is(err, errNoTunnel):
		return token.ErrTunnel.Errorf("the tunnel on %s keeps exiting", c.addr).
			WithRemedy("check that nothing on this machine stops background processes")
	case errors.Is(err, errOtherUser):
		return held.WithRemedy("give all clients the same --cache-dir, or choose another port for the proxy URL; in CI, end each job with: %s tunnel stop --all", program)
	default:
		return held.WithRemedy("end that program, or choose another port for the proxy URL")
	}
}

// shareOrReplace handles a tunnel that was started with other flags. It is shared
// if they resolve to the same route. Only such a client pays for resolving it.
func (c *client) shareOrReplace(ctx context.Context, status reply) error {
	s, err := c.resolve(ctx)
	if err != nil {
		return err
	}
	ours := s.routeParts()
	differing := slices.DeleteFunc(slices.Sorted(maps.Keys(ours)), func(name string) bool { return ours[name] == status.Route[name] })
	if len(differing) == 0 {
		c.digest = status.Settings
		return c.ensureOnce(ctx)
	}
	return c.replace(ctx, status, "with other settings ("+strings.Join(differing, ", ")+"), to "+status.Target+" through "+status.Bastion)
}

// replace stops a tunnel that this client cannot use, unless another is using it.
func (c *client) replace(ctx context.Context, status reply, which string) error {
	if status.Streams == 0 {
		c.Logger.DebugContext(ctx, "replacing an unused tunnel "+which, "pid", status.PID)
		result, err := c.send(ctx, query{Op: opStop, Instance: status.Instance, IfUnused: true})
		if !errors.Is(err, errNoAnswer) && (err != nil || result.Closing || result.Instance != status.Instance) {
			return errNoTunnel
		}
	}
	_, port, _ := net.SplitHostPort(c.addr)
	return token.ErrTunnel.Errorf("%s is held by a tunnel %s, which is in use", c.addr, which).
		WithRemedy("give each cluster its own port and each client the same settings; or let its clients finish, or run: %s tunnel stop %s", program, port)
}

// A spec is what the plugin sends to a new tunnel process, on its standard input,
// so it may hold secrets. The process prints a [failure], or null once it listens.
type spec struct {
	Listen, Target   string
	Cluster, Bastion string // as the user wrote them
	Settings         string // their digest
	Dir              stateDir
	Idle             time.Duration

	// One of these is set. Clients of any identity share a session, since each has
	// its own TLS connection and token.
	SSH *sshRoute
	SSM *ssm.Session // only its Target until it has been started
}

// resolve describes the tunnel that c would start. It contacts no server.
func (c *client) resolve(ctx context.Context) (s spec, err error) {
	s = spec{
		Listen: listenAddr(c.addr), Target: c.settings.target, Cluster: c.Cluster, Bastion: c.Flags.Bastion,
		Settings: c.settings.digest(), Dir: c.dir, Idle: cmp.Or(c.Flags.IdleTimeout, defaultIdleTimeout),
	}
	if IsSSM(s.Bastion) {
		instance := strings.TrimPrefix(s.Bastion, ssmScheme)
		s.SSM = &ssm.Session{Target: ssm.Target{Bastion: instance, Document: c.settings.SSMDocument, Address: s.Target}}
	} else {
		s.SSH, err = resolveSSH(ctx, c.settings, c.Env)
	}
	return s, err
}

// routeParts is what must be equal for two clients to share a tunnel, by the names that
// an error shows. What may be secret is a digest.
func (s spec) routeParts() map[string]string {
	if s.SSM != nil {
		return map[string]string{"API server": s.Target, "bastion": s.Bastion, "SSM document": s.SSM.Document}
	}
	var jumps string
	for _, jump := range s.SSH.Jumps {
		jumps += fmt.Sprint(hostParts(jump, s.SSH.KeyData))
	}
	parts := hostParts(s.SSH.Bastion, s.SSH.KeyData)
	parts["API server"] = s.Target
	parts["jump hosts"] = token.NewKey(jumps).String()
	parts["ProxyCommand"] = token.NewKey(s.SSH.ProxyCommand...).String()
	return parts
}

// hostParts counts files by their contents, so a copy of a key is the same key.
func hostParts(h bastion.Host, keyData string) map[string]string {
	return map[string]string{
		"SSH user":          h.User,
		"bastion address":   strings.ToLower(h.Addr),
		"SSH key":           contentsDigest(keyData, h.KeyFiles...),
		"SSH certificate":   contentsDigest("", h.CertificateFiles...),
		"trusted host keys": cmp.Or(fingerprint(h.HostKey), contentsDigest("", h.KnownHosts...)),
		"HostKeyAlias":      h.HostKeyAlias,
		"RevokedHostKeys":   contentsDigest("", h.RevokedHostKeys),
	}
}

// fingerprint takes a key or its fingerprint.
func fingerprint(pin string) string {
	if key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(pin)); err == nil {
		return ssh.FingerprintSHA256(key)
	}
	return strings.TrimSpace(pin)
}

// contentsDigest covers text and the files' contents. It ignores order, repeats,
// and what is empty or missing.
func contentsDigest(text string, files ...string) string {
	contents := []string{"", text}
	for _, file := range files {
		data, _ := safefile.Read(file, maxSSHFile)
		contents = append(contents, string(data))
	}
	slices.Sort(contents)
	return token.NewKey(slices.Compact(contents)...).String()
}

// start returns once a new tunnel listens.
func (c *client) start(ctx context.Context) error {
	s, err := c.resolve(ctx)
	if err != nil {
		return err
	}
	env := c.Env.Only("SystemRoot", "LOCALDOMAIN", "RES_OPTIONS", "GODEBUG")
	c.Logger.DebugContext(ctx, "starting a tunnel through "+s.Bastion)
	if s.SSM != nil {
		env = env.With(ssm.InheritedEnv(c.Env)...)
		if *s.SSM, err = c.SSM.StartSSM(ctx, s.SSM.Target); err != nil {
			return err
		}
	} else {
		c.Logger.DebugContext(ctx, "resolved the bastion", "to", s.SSH.Bastion, "jumps", len(s.SSH.Jumps), "proxyCommand", s.SSH.ProxyCommand != nil)
		if s.SSH.ProxyCommand != nil { // which may need the cloud's credentials
			env = c.Env.With("KUBERNETES_EXEC_INFO=")
		}
		s.SSH.Timeout = max(c.Timeout, httpx.DefaultTimeout)
	}
	err = spawn(ctx, env, s)
	if err != nil && s.SSM != nil {
		s.SSM.Terminate()
	}
	return err
}

// spawn detaches the new process: a client waits for its plugin's output to
// close, and Ctrl-C goes to the whole process group.
func spawn(ctx context.Context, env environ.Env, s spec) error {
	input, _ := json.Marshal(s) // plain fields cannot fail
	var output io.Reader
	cmd, err := child.StartDetached(func() *exec.Cmd {
		cmd := child.Self(context.WithoutCancel(ctx), env, "tunnel", ServeCommand)
		cmd.Dir = filepath.VolumeName(cmd.Path) + string(filepath.Separator) // so that it keeps no directory busy
		cmd.Stdin = bytes.NewReader(input)
		pipe, err := cmd.StdoutPipe()
		output, cmd.Err = pipe, cmp.Or(cmd.Err, err)
		return cmd
	})
	var failed *failure
	if err == nil {
		defer context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })()
		err = json.NewDecoder(io.LimitReader(output, maxMessage)).Decode(&failed)
		go func() { _ = cmd.Wait() }()
	}
	if err != nil {
		return token.ErrTunnel.Errorf("cannot start the tunnel's process: %w", cmp.Or(ctx.Err(), err)).
			WithRemedy("check that this binary may run itself in the background, or allow a longer --timeout")
	}
	return failed.err()
}
