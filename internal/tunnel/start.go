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

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// ServeCommand is the hidden subcommand of "tunnel" that must call [Serve].
const ServeCommand = "serve"

const (
	program            = "kube-cloud-auth"
	defaultIdleTimeout = 15 * time.Minute
)

// A spec is what the plugin sends to a new tunnel process, on its standard input.
// The process prints a [failure], or null once it listens.
type spec struct {
	Listen, Target string
	Name           string // the bastion as the user wrote it
	Settings       string // their digest
	Dir            stateDir
	Idle           time.Duration
	Route          route
}

// start returns once a new tunnel listens.
func (c *client) start(ctx context.Context) error {
	r, err := resolveRoute(ctx, c.settings, c.Env)
	if err != nil {
		return err
	}
	env, err := r.transport().Prepare(ctx, c.Config)
	if err != nil {
		return err
	}
	for _, name := range []string{"SystemRoot", "LOCALDOMAIN", "RES_OPTIONS", "GODEBUG"} {
		if value, ok := c.Env.Lookup(name); ok {
			env = append(env, name+"="+value)
		}
	}
	failed, err := spawn(ctx, env, spec{
		Listen: listenAddr(c.settings.proxy), Target: c.settings.target, Name: c.settings.Bastion,
		Settings: c.settings.digest(), Dir: c.dir, Idle: cmp.Or(c.settings.IdleTimeout, defaultIdleTimeout), Route: r,
	})
	if err == nil && failed == nil {
		return nil
	}
	r.transport().Abort(c.Config)
	if err != nil {
		return token.ErrTunnel.Errorf("cannot start the tunnel's process: %w", cmp.Or(ctx.Err(), err)).
			WithRemedy("check that this binary may run itself in the background, or allow a longer --timeout")
	}
	return failed.err()
}

// spawn detaches the new process: a client waits for its plugin's output to
// close, and Ctrl-C goes to the whole process group.
func spawn(ctx context.Context, env environ.Env, s spec) (failed *failure, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	input, _ := json.Marshal(s) // plain fields cannot fail
	output, writeEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer output.Close()

	cmd, err := child.StartDetached(func() *exec.Cmd {
		cmd := exec.Command(self, "tunnel", ServeCommand)
		cmd.Args[0] = program // under another plugin's name it would parse that plugin's flags
		cmd.Env, cmd.Stdin, cmd.Stdout = env.ForChild(), bytes.NewReader(input), writeEnd
		cmd.Dir = filepath.VolumeName(self) + string(filepath.Separator) // so that it keeps no directory busy
		return cmd
	})
	_ = writeEnd.Close()
	if err != nil {
		return nil, err
	}
	go func() { _ = cmd.Wait() }()
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })()

	err = json.NewDecoder(io.LimitReader(output, maxMessage)).Decode(&failed)
	return failed, err
}
