//go:build unix && !darwin

package child

import (
	"os"
	"strconv"
	"strings"
)

// stat returns a process's parent and start time, or "" where there is no /proc.
func stat(pid string) (parent, started string) {
	// "pid (name) state parent ...", where the name may hold anything.
	data, _ := os.ReadFile("/proc/" + pid + "/stat")
	text := string(data)
	fields := strings.Fields(text[strings.LastIndexByte(text, ')')+1:])
	if len(fields) < 20 {
		return "", ""
	}
	return fields[1], fields[19]
}

// parents maps each process to its parent.
func parents() map[int]int {
	table := map[int]int{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			parent, _ := stat(entry.Name())
			table[pid], _ = strconv.Atoi(parent)
		}
	}
	return table
}

// ParentID identifies this process's parent by its ID and start time, since IDs are
// reused: in every container, the first is 1. It is "" if that cannot be done.
func ParentID() string {
	pid, _ := stat("self") // not Getppid: /proc may be that of another PID namespace
	if _, started := stat(pid); pid != "" && started != "" {
		return pid + " " + started
	}
	if pid := os.Getppid(); pid > 1 {
		return strconv.Itoa(pid)
	}
	return ""
}
