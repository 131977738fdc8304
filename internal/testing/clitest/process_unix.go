//go:build unix

package clitest

import (
	"io"
	"os/exec"
	"syscall"

	"github.com/creack/pty"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
)

// Suspend stops a running command, and returns once it has stopped. On a busy
// machine, its other threads go on for a while after the signal is sent.
func (u *User) Suspend(cmd *exec.Cmd) {
	u.T.Helper()
	check.NoError(u.T, cmd.Process.Signal(syscall.SIGSTOP))
	var status syscall.WaitStatus
	_, err := syscall.Wait4(cmd.Process.Pid, &status, syscall.WUNTRACED, nil)
	check.NoError(u.T, err)
	if status.Exited() {
		u.T.Fatal("the command ended before it was stopped")
	}
}

// StartOnTerminal gives the binary a terminal as its input, as kubectl does.
func (u *User) StartOnTerminal(args ...string) (keyboard io.Writer, wait func() Result) {
	master, tty, err := pty.Open()
	check.NoError(u.T, err)
	u.T.Cleanup(func() { _, _ = tty.Close(), master.Close() })
	go func() { _, _ = io.Copy(io.Discard, master) }()
	cmd := u.Command(args...)
	cmd.Stdin, cmd.SysProcAttr = tty, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	return master, u.Start(cmd)
}
