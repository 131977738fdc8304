package child

import (
	"cmp"
	"os/exec"
	"syscall"

	"golang.org/x/sys/windows"
)

// StartDetached starts a command that outlives this process, and gets none of its
// terminal's signals. It may call newCmd more than once.
func StartDetached(newCmd func() *exec.Cmd) (*exec.Cmd, error) {
	// A hidden console rather than none, or a proxy command would open a window.
	const detached = windows.CREATE_NEW_PROCESS_GROUP | windows.CREATE_NO_WINDOW

	start := func(flags uint32) (*exec.Cmd, error) {
		cmd := newCmd()
		cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, new(syscall.SysProcAttr)) // a batch file has one already
		cmd.SysProcAttr.CreationFlags |= flags
		return cmd, cmd.Start()
	}
	if cmd, err := start(detached | windows.CREATE_BREAKAWAY_FROM_JOB); err == nil {
		return cmd, nil
	}
	// The client's job object forbids breakaway, so the command ends with that job.
	return start(detached)
}
