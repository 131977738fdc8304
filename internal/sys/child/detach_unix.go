//go:build unix

package child

import (
	"os"
	"os/exec"
	"strconv"
	"syscall"
)

// StartDetached starts a command that outlives this process, and gets none of its
// terminal's signals. It may call newCmd more than once.
func StartDetached(newCmd func() *exec.Cmd) (*exec.Cmd, error) {
	// Descriptors that a shell or make left open, as with 3>&1, must not be inherited.
	// Not os.ReadDir, which on macOS stops at a descriptor that it cannot stat.
	if dir, err := os.Open("/dev/fd"); err == nil {
		names, _ := dir.Readdirnames(0)
		_ = dir.Close()
		for _, name := range names {
			if fd, err := strconv.Atoi(name); err == nil && fd > 2 {
				syscall.CloseOnExec(fd)
			}
		}
	}
	cmd := newCmd()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd, cmd.Start()
}
