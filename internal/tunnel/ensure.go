// Package tunnel runs the background proxy through which clients reach a private
// API server: one detached copy of this binary for each port, which all of the
// user's processes share.
package tunnel

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// AdvertisedLife is how long a client is told that its token lasts while a tunnel
// is in use. client-go runs the plugin again at expiry but not when a dial fails,
// so this is how soon a killed tunnel is started again.
const AdvertisedLife = 3 * time.Second

const (
	defaultTimeout = 30 * time.Second

	// A tunnel may exit just as it is asked, so a hang-up proves nothing at first.
	maxRounds  = 8
	roundPause = 25 * time.Millisecond
)

// errAgain means that the tunnel went away, and a new one may do better.
var errAgain = errors.New("the tunnel exited")

// A Request says which tunnel is wanted.
type Request struct {
	// Flags has Server and ProxyURL filled in, if need be from the cluster info.
	Flags Options

	// Dir is the cache directory. If it is empty or unusable, a private directory among
	// the temporary files stands in for it.
	Dir string

	Env     environ.Env
	Timeout time.Duration // for everything; zero means 30 seconds
	Logger  *slog.Logger
}

// Ensure returns once this user's tunnel, with these settings, holds the proxy's
// port and can reach the API server. It starts the tunnel if there is none.
//
// Bad flags or files are a [token.ErrConfig], and all else a [token.ErrTunnel].
func Ensure(ctx context.Context, req Request) error {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(req.Timeout, defaultTimeout))
	defer cancel()
	c, err := newClient(ctx, req)
	if err != nil {
		return err
	}
	for round := 1; ; round++ {
		err := c.ensureOnce(ctx)
		if !errors.Is(err, errAgain) && !errors.Is(err, errHungUp) || round == maxRounds {
			return c.explain(err)
		}
		time.Sleep(roundPause)
	}
}

// A client is the plugin's side of one tunnel.
type client struct {
	Request
	settings  settings
	wanted    string // the digest of those settings, or of others that come to the same
	directory directory
	remote    remote
	replaced  bool // it has already given a failed tunnel a second chance
}

func newClient(ctx context.Context, req Request) (*client, error) {
	s, err := parseSettings(req.Flags)
	if err != nil {
		return nil, err
	}
	s.anchor(req.Env)
	if req.Logger == nil {
		req.Logger = slog.New(slog.DiscardHandler)
	}
	f, key, err := openDirectory(ctx, req)
	return &client{Request: req, settings: s, wanted: s.digest(), directory: f, remote: remote{addr: s.proxy, key: key}}, err
}

func (c *client) ensureOnce(ctx context.Context) error {
	status, err := c.status(ctx)
	if errors.Is(err, errAbsent) {
		status, err = c.startInTurn(ctx)
	}
	switch {
	case err != nil:
		return err
	case status.Closing:
		return errAgain
	case status.Protocol != protocol:
		return c.retire(ctx, status)
	case status.Settings != c.wanted:
		return c.share(ctx, status)
	case !status.Ready:
		return c.check(ctx, status)
	}
	c.Logger.DebugContext(ctx, "the tunnel is up", "proxy", c.remote.addr, "pid", status.PID)
	return nil
}

func (c *client) status(ctx context.Context) (reply, error) {
	return c.remote.ask(ctx, query{Op: opStatus, Settings: c.wanted})
}

// startInTurn starts a tunnel unless someone else is first. The lock only saves
// work: without it, binding the port would still pick one winner.
func (c *client) startInTurn(ctx context.Context) (reply, error) {
	unlock, err := safefile.Lock(ctx, c.directory.path(fileStem(listenAddr(c.remote.addr))+".lock"))
	if err == nil {
		defer unlock()
	} else if ctx.Err() != nil {
		return reply{}, token.ErrTunnel.Errorf("another process is still starting the tunnel on %s", c.remote.addr).
			WithRemedy("try again, or allow a longer --timeout")
	}
	if status, err := c.status(ctx); !errors.Is(err, errAbsent) {
		return status, err
	}

	startErr := c.start(ctx)
	if startErr != nil && ctx.Err() != nil {
		return reply{}, startErr
	}
	status, err := c.status(ctx)
	if errors.Is(err, errAbsent) {
		err = cmp.Or(startErr, errAgain)
	}
	return status, err
}

// retire makes way for this version's tunnel, if that cuts nobody off.
func (c *client) retire(ctx context.Context, status reply) error {
	if status.Streams > 0 {
		return token.ErrTunnel.Errorf("%s is held by a tunnel from another version of %s, which is in use", c.remote.addr, program).
			WithRemedy("let its clients finish, or run: %s", c.stopCommand())
	}
	c.Logger.DebugContext(ctx, "stopping a tunnel from another version", "pid", status.PID)
	_, _ = c.remote.ask(ctx, query{Op: opStop, Instance: status.Instance}) // the next round shows how it went
	return errAgain
}

// check has the tunnel reach the API server.
func (c *client) check(ctx context.Context, status reply) error {
	// The tunnel gives up a little sooner, since it knows what it was waiting for.
	deadline, _ := ctx.Deadline()
	left := time.Until(deadline)
	result, err := c.remote.ask(ctx, query{Op: opCheck, Instance: status.Instance, Wait: left - min(left/5, time.Second)})
	switch {
	case errors.Is(err, errAbsent):
		return errAgain
	case err != nil:
		return err
	case result.Instance != status.Instance, result.Failure == nil && result.Closing:
		return errAgain
	case result.Failure == nil:
		c.Logger.DebugContext(ctx, "the tunnel reached "+status.Target, "proxy", c.remote.addr, "pid", status.PID)
		return nil
	case result.Worked && result.Closing && !c.replaced && time.Until(deadline) > left/2:
		// It may fail only for holding an old agent socket, SSH config or cloud login.
		c.Logger.DebugContext(ctx, "replacing a tunnel that no longer works", "error", result.Failure.Cause)
		c.replaced = true
		return errAgain
	}
	return result.Failure.err()
}

// explain gives the failures of the control exchange their remedies.
func (c *client) explain(err error) error {
	if _, explained := errors.AsType[*token.Error](err); explained || err == nil {
		return err
	}
	held := token.ErrTunnel.Errorf("%s is held by %w", c.remote.addr, err)
	switch {
	case errors.Is(err, errAgain):
		return token.ErrTunnel.Errorf("the tunnel on %s keeps exiting", c.remote.addr).
			WithRemedy("check that nothing on this machine stops background processes")
	case errors.Is(err, errStranger):
		return held.WithRemedy("choose another port for the proxy URL, or give all clients the same --cache-dir")
	default:
		return held.WithRemedy("end that program, or choose another port for the proxy URL")
	}
}

func (c *client) stopCommand() string {
	_, port, _ := net.SplitHostPort(c.remote.addr)
	return program + " tunnel stop " + port
}
