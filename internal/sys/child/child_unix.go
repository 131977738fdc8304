//go:build unix

package child

import (
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"
)

func quoteForBatchFile(*exec.Cmd) {}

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

// KillTree kills p and its descendants.
//
// A process group would be simpler, but a helper outside the terminal's
// foreground group can neither prompt on it nor receive Ctrl-C. So the tree is
// walked, and each process is stopped first so that it starts no more.
func KillTree(p *os.Process) error {
	if err := p.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	tree := []int{p.Pid}
	for known := 0; known < len(tree); {
		known = len(tree)
		for pid, parent := range parents() {
			if slices.Contains(tree, parent) && !slices.Contains(tree, pid) {
				_ = syscall.Kill(pid, syscall.SIGSTOP)
				tree = append(tree, pid)
			}
		}
	}
	// Children first: while its parent is stopped, an ID cannot be reused.
	for _, pid := range slices.Backward(tree[1:]) {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
	return p.Kill()
}
