package child

import (
	"os/exec"
	"syscall"

	"golang.org/x/sys/windows"
)

// StartDetached starts a command that outlives this process, and gets none of its
// terminal's signals. It may call newCmd more than once.
func StartDetached(newCmd func() *exec.Cmd) (*exec.Cmd, error) {
	// A hidden console rather than none, or a proxy command would open a window.
	const detached = windows.CREATE_NEW_PROCESS_GROUP | windows.CREATE_NO_WINDOW

	cmd := newCmd()
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: detached | windows.CREATE_BREAKAWAY_FROM_JOB}
	if cmd.Start() == nil {
		return cmd, nil
	}
	// The client's job object forbids breakaway, so the command ends with that job.
	cmd = newCmd()
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: detached}
	return cmd, cmd.Start()
}
