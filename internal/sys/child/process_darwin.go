package child

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// parents maps each process to its parent.
func parents() map[int]int {
	table := map[int]int{}
	processes, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	for i := range processes {
		table[int(processes[i].Proc.P_pid)] = int(processes[i].Eproc.Ppid)
	}
	return table
}

// ParentID identifies this process's parent by its ID and start time, since IDs are
// reused. It is "" if that cannot be done.
func ParentID() string {
	pid := os.Getppid()
	parent, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil || pid <= 1 {
		return ""
	}
	return fmt.Sprint(pid, parent.Proc.P_starttime.Nano())
}
