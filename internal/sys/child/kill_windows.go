package child

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/windows"
)

// KillTree kills p and its descendants.
func KillTree(p *os.Process) error {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	if system, err := windows.GetSystemDirectory(); err == nil {
		taskkill := exec.CommandContext(ctx, filepath.Join(system, "taskkill.exe"), "/T", "/F", "/PID", strconv.Itoa(p.Pid))
		if taskkill.Run() == nil {
			return nil
		}
	}
	return p.Kill()
}
