package lab

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
)

// Timeout bounds every command and wait. It is long because machines that run
// several API servers at once are slow.
const Timeout = 5 * time.Minute

// Command is [exec.Command] for a program that is killed when the test ends.
// Its children are killed with the test binary's process namespace.
func Command(t testing.TB, path string, args ...string) *exec.Cmd {
	return command(t.Context(), path, args)
}

func command(ctx context.Context, path string, args []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, path, args...)
	// A grandchild that holds the output pipes open is an error, not a hang.
	cmd.WaitDelay = 10 * time.Second
	return cmd
}

// A Daemon is a program that runs in the background.
type Daemon struct {
	*os.Process

	name, log string
	exited    chan struct{}
}

// StartDaemon starts cmd and kills it when the test ends. Its output goes to a
// file, whose end is shown if it exits while [Daemon.WaitUntil] is waiting.
func StartDaemon(t testing.TB, cmd *exec.Cmd) *Daemon {
	t.Helper()
	log, err := os.Create(filepath.Join(TempDir(t), "log"))
	check.NoError(t, err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	check.NoError(t, cmd.Start())

	d := &Daemon{Process: cmd.Process, name: filepath.Base(cmd.Path), log: log.Name(), exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait()
		close(d.exited)
	}()
	t.Cleanup(d.Stop)
	return d
}

// Stop kills the daemon, and waits until it is gone.
func (d *Daemon) Stop() {
	_ = d.Kill()
	<-d.exited
}

// Log returns what the daemon has written so far.
func (d *Daemon) Log() string {
	data, _ := os.ReadFile(d.log)
	return string(data)
}

// WaitUntil is [Eventually] for a condition that needs the daemon alive.
func (d *Daemon) WaitUntil(t testing.TB, ready func() bool) {
	t.Helper()
	Eventually(t, d.name+" to be ready", func() bool {
		select {
		case <-d.exited:
			lines := strings.Split(d.Log(), "\n")
			t.Fatalf("%s exited:\n%s", d.name, strings.Join(lines[max(0, len(lines)-20):], "\n"))
		default:
		}
		return ready()
	})
}

// Eventually polls done until it is true, and fails the test after [Timeout].
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Timeout); !done(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
	}
}

var portsAllocated atomic.Int32

// FreePort returns a port that nothing else will take: the network namespace is
// this process's own, and the kernel picks only higher ones.
func FreePort() int {
	return 10000 + int(portsAllocated.Add(1))
}
