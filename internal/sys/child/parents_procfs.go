//go:build unix && !darwin

package child

import (
	"bytes"
	"os"
	"strconv"
)

// parents maps each process to its parent. It is empty where there is no /proc.
func parents() map[int]int {
	table := map[int]int{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		// "pid (name) state parent ...", where the name may hold anything.
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
		if len(fields) < 2 {
			continue
		}
		if parent, err := strconv.Atoi(string(fields[1])); err == nil {
			table[pid] = parent
		}
	}
	return table
}
