// Package child runs the helper programs that a user's configuration names, and
// identifies the process that ran this one.
package child

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	// MaxOutput is the most that a helper may print.
	MaxOutput = 1 << 20

	// DefaultTimeout leaves a person time to answer a prompt.
	DefaultTimeout = 2 * time.Minute

	// How long to go on reading once a helper has exited. An agent that it has
	// left running may hold its output open forever.
	drainTime = 500 * time.Millisecond
)

var errTooMuchOutput = errors.New("too much output")

// Output runs argv, with no shell, in env, and returns what it prints. Errors
// name the program but neither its arguments nor its output, which may be secret.
//
// A program that cannot start or prints too much is a [token.ErrConfig], one
// that runs out of time a [token.ErrUnreachable], and one that exits with a
// failure a [token.ErrLogin] that wraps [*exec.ExitError]. In that last case the
// output is returned too. If ctx is cancelled, the error is [context.Canceled].
func Output(ctx context.Context, h token.Helpers, env environ.Env, argv []string) ([]byte, error) {
	name := argv[0]
	path, err := LookPath(env, name)
	if err != nil {
		return nil, cannotStart(name, err)
	}
	defer wait.Suspend(ctx)()
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(h.Timeout, DefaultTimeout))
	defer cancel()

	stdout := &boundedBuffer{overflow: cancel}
	cmd := Command(ctx, path, argv[1:]...)
	cmd.Env = env.ForChild()
	cmd.Stdout, cmd.Stderr = stdout, h.Stderr
	if h.Stdin != nil {
		cmd.Stdin = h.Stdin
	}
	cmd.WaitDelay = drainTime
	cmd.Cancel = func() error { return KillTree(cmd.Process) }

	err = cmd.Run()
	_, failed := errors.AsType[*exec.ExitError](err)
	switch {
	case stdout.overflowed:
		return nil, token.ErrConfig.Errorf("%s printed more than the limit of %s", name, safefile.FormatSize(MaxOutput)).
			WithRemedy("check that it is the right command, and that it logs to stderr")
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return stdout.data.Bytes(), nil
	case errors.Is(ctx.Err(), context.Canceled):
		return nil, ctx.Err()
	case ctx.Err() != nil:
		return nil, token.ErrUnreachable.Errorf("%s did not finish in time, and was killed: %w", name, ctx.Err()).
			WithRemedy("run it by hand to see what it waits for, or allow it a longer timeout")
	case failed:
		return stdout.data.Bytes(), token.ErrLogin.Errorf("%s failed: %w", name, err).
			WithRemedy("run it by hand to see what it needs")
	default:
		return nil, cannotStart(name, err)
	}
}

// Self returns a command that runs this binary under its own name. Under another
// plugin's name, it would parse that plugin's flags.
func Self(ctx context.Context, args ...string) *exec.Cmd {
	path, err := os.Executable()
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Args[0], cmd.Err = "kube-cloud-auth", cmp.Or(err, cmd.Err)
	return cmd
}

func cannotStart(name string, err error) error {
	return token.ErrConfig.Errorf("cannot run %s: %w", name, err).
		WithRemedy("install it, or give its full path")
}

type boundedBuffer struct {
	data       bytes.Buffer
	overflow   func()
	overflowed bool
}

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if b.data.Len()+len(p) > MaxOutput {
		b.overflowed = true
		b.overflow()
		return 0, errTooMuchOutput
	}
	return b.data.Write(p)
}

// LookPath is [exec.LookPath] with the PATH of env. Like it, it never finds a
// program through a relative entry, which would depend on the working directory.
func LookPath(env environ.Env, name string) (string, error) {
	if filepath.Base(name) != name {
		return exec.LookPath(name)
	}
	for _, dir := range filepath.SplitList(env.Get("PATH")) {
		if !filepath.IsAbs(dir) {
			continue
		}
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path, nil
		}
	}
	return "", exec.ErrNotFound
}
