package child

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/windows"
)

// cmd.exe interprets these outside quotes.
const operators = "&|<>^"

// Command is [exec.CommandContext], but safe for a batch file such as gcloud.cmd.
// Windows runs one with cmd.exe, whose quoting rules os/exec does not follow: an
// argument could start another command, and a path with a space fails if an
// argument has one too.
func Command(ctx context.Context, path string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, path, args...)
	if ext := strings.ToLower(filepath.Ext(path)); cmd.Err != nil || ext != ".cmd" && ext != ".bat" {
		return cmd
	}
	// A quote, or a variable that expands to one, would expose the operators.
	all := strings.Join(args, " ")
	if strings.ContainsAny(all, "\r\n") || strings.ContainsAny(all, operators) && strings.ContainsAny(all, `"%`) {
		cmd.Err = errors.New(`a batch file's arguments cannot have a line break, or one of ` + operators + ` together with " or %`)
		return cmd
	}
	line := `"` + filepath.FromSlash(path) + `"`
	for _, arg := range args {
		if strings.ContainsAny(arg, operators) {
			backslashes := arg[len(strings.TrimRight(arg, `\`)):] // they would escape the closing quote
			line += ` "` + arg + backslashes + `"`
		} else {
			line += " " + syscall.EscapeArg(arg)
		}
	}
	system, err := windows.GetSystemDirectory()
	cmd.Path, cmd.Err = filepath.Join(system, "cmd.exe"), err
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: `cmd.exe /d /v:off /s /c "` + line + `"`}
	return cmd
}
