//go:build unix

package clitest

import (
	"os/exec"
	"syscall"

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
