package child

import "golang.org/x/sys/unix"

// parents maps each process to its parent.
func parents() map[int]int {
	table := map[int]int{}
	processes, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	for i := range processes {
		table[int(processes[i].Proc.P_pid)] = int(processes[i].Eproc.Ppid)
	}
	return table
}
