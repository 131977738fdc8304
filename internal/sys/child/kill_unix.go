//go:build unix

package child

import (
	"os"
	"slices"
	"syscall"
)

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
