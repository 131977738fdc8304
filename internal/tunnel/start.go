package tunnel

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/bastion"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/execcred"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// ServeCommand is the hidden subcommand of "tunnel" that must call [Serve].
const ServeCommand = "serve"

const program = "kube-cloud-auth"

const idleLimit = 15 * time.Minute

// A spec is all that a tunnel needs to know. It goes to the new process on its
// standard input, since a proxy command's arguments may be secret.
type spec struct {
	Listen, Target string
	Name           string // the bastion as the user wrote it
	Settings       string
	Directory      directory
	Idle           time.Duration
	Route          bastion.Config
}

// A greeting is all that the new process prints.
type greeting struct {
	Failure *failure // nil once it listens
}

// start returns once a new tunnel listens.
func (c *client) start(ctx context.Context) error {
	route, err := resolveRoute(ctx, c.settings, c.Env)
	if err != nil {
		return err
	}
	route.Timeout = max(c.Timeout, defaultTimeout)
	if _, err := bastion.New(route); err != nil {
		return err
	}
	c.Logger.DebugContext(ctx, "starting a tunnel", "bastion", route.Bastion.User+"@"+route.Bastion.Addr,
		"jumps", len(route.Jumps), "proxyCommand", route.ProxyCommand != nil)

	hello, err := spawn(ctx, inheritance(c.Env, route), spec{
		Listen: listenAddr(c.settings.proxy), Target: c.settings.target, Name: c.settings.Bastion,
		Settings: c.settings.digest(), Directory: c.directory, Idle: idleLimit, Route: route,
	})
	switch {
	case err != nil:
		return token.ErrTunnel.Errorf("cannot start the tunnel's process: %w", cmp.Or(ctx.Err(), err)).
			WithRemedy("check that this binary may run itself in the background, or allow a longer --timeout")
	case hello.Failure != nil:
		return hello.Failure.err()
	}
	return nil
}

// inheritance is the environment of a new tunnel. Only a proxy command, such as
// that of SSM or IAP, has a use for the cloud's secrets.
func inheritance(env environ.Env, route bastion.Config) []string {
	if route.ProxyCommand != nil {
		return env.With(execcred.EnvVar + "=")
	}
	kept := []string{} // nil would mean this process's
	for _, name := range []string{"SystemRoot", "LOCALDOMAIN", "RES_OPTIONS", "GODEBUG"} {
		if value, ok := env.Lookup(name); ok {
			kept = append(kept, name+"="+value)
		}
	}
	return kept
}

// spawn leaves the new process nothing of the client's: a client waits for its
// plugin's output to close, and Ctrl-C goes to the whole session.
func spawn(ctx context.Context, env []string, s spec) (greeting, error) {
	self, err := os.Executable()
	if err != nil {
		return greeting{}, err
	}
	input, err := json.Marshal(s)
	if err != nil {
		return greeting{}, err
	}
	output, theirs, err := os.Pipe()
	if err != nil {
		return greeting{}, err
	}
	defer output.Close()

	cmd, err := startDetached(func() *exec.Cmd {
		cmd := exec.Command(self, "tunnel", ServeCommand)
		cmd.Args[0] = program // under a peer's name it would take that peer's arguments
		cmd.Env, cmd.Stdin, cmd.Stdout = env, bytes.NewReader(input), theirs
		cmd.Dir = filepath.VolumeName(self) + string(filepath.Separator) // so that it keeps no directory busy
		return cmd
	})
	_ = theirs.Close()
	if err != nil {
		return greeting{}, err
	}
	go func() { _ = cmd.Wait() }()
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })()

	var hello greeting
	err = json.NewDecoder(io.LimitReader(output, maxMessage)).Decode(&hello)
	return hello, err
}
