//go:build unix

package child

import (
	"context"
	"os/exec"
)

// Command is [exec.CommandContext], but safe for a batch file on Windows.
func Command(ctx context.Context, path string, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, path, args...)
}
