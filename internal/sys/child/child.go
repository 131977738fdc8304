// Package child runs the helper programs that a user's configuration names, and
// identifies the process that ran this one.
package child

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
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

// Command returns a command that finds its program by the PATH of env, runs in env, and
// is killed with its descendants when ctx ends. It is safe for a batch file on Windows.
func Command(ctx context.Context, env environ.Env, argv ...string) *exec.Cmd {
	path, err := LookPath(env, argv[0])
	cmd := exec.CommandContext(ctx, path, argv[1:]...)
	cmd.Err = cmp.Or(err, cmd.Err)
	cmd.Env = env.ForChild()
	cmd.Cancel = func() error { return KillTree(cmd.Process) }
	cmd.WaitDelay = drainTime
	quoteForBatchFile(cmd)
	return cmd
}

// Self returns a [Command] that runs this binary under its own name. Under another
// plugin's name, it would parse that plugin's flags.
func Self(ctx context.Context, env environ.Env, args ...string) *exec.Cmd {
	path, err := os.Executable()
	cmd := Command(ctx, env, append([]string{path}, args...)...)
	cmd.Args[0], cmd.Err = "kube-cloud-auth", cmp.Or(err, cmd.Err)
	return cmd
}

// Output runs argv, with no shell, in env, and returns what it prints. Errors
// name the program but neither its arguments nor its output, which may be secret.
//
// A program that cannot start or prints too much is a [token.ErrConfig], one
// that runs out of time a [token.ErrUnreachable], and one that exits with a
// failure a [token.ErrLogin] that wraps [*exec.ExitError]. In that last case the
// output is returned too. If ctx is cancelled, the error is [context.Canceled].
func Output(ctx context.Context, h token.Helpers, env environ.Env, argv []string) ([]byte, error) {
	name := argv[0]
	defer wait.Suspend(ctx)()
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(h.Timeout, DefaultTimeout))
	defer cancel()

	var tooLong bool
	stdout := &Buffer{Limit: MaxOutput, overflow: func() { tooLong = true; cancel() }}
	cmd := Command(ctx, env, argv...)
	cmd.Stdout, cmd.Stderr = stdout, h.Stderr
	if h.Stdin != nil {
		cmd.Stdin = h.Stdin
	}

	err := cmd.Run()
	_, failed := errors.AsType[*exec.ExitError](err)
	switch {
	case tooLong:
		return nil, token.ErrConfig.Errorf("%s printed more than the limit of %s", name, safefile.FormatSize(MaxOutput)).
			WithRemedy("check that it is the right command, and that it logs to stderr")
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return stdout.Bytes(), nil
	case errors.Is(ctx.Err(), context.Canceled):
		return nil, ctx.Err()
	case ctx.Err() != nil:
		return nil, token.ErrUnreachable.Errorf("%s did not finish in time, and was killed: %w", name, ctx.Err()).
			WithRemedy("run it by hand to see what it waits for, or allow it a longer timeout")
	case failed:
		return stdout.Bytes(), token.ErrLogin.Errorf("%s failed: %w", name, err).
			WithRemedy("run it by hand to see what it needs")
	default:
		return nil, token.ErrConfig.Errorf("cannot run %s: %w", name, err).
			WithRemedy("install it, or give its full path")
	}
}

// A Buffer keeps the last Limit bytes that are written to it. It is safe for concurrent use.
type Buffer struct {
	Limit    int
	overflow func() // called when it drops any

	mu   sync.Mutex
	data []byte
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.data = append(b.data, p...)
	if len(b.data) > b.Limit && b.overflow != nil {
		b.overflow()
	}
	b.data = b.data[max(0, len(b.data)-b.Limit):]
	return len(p), nil
}

// Bytes returns what it holds.
func (b *Buffer) Bytes() []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data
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
