package tunnel

import (
	"cmp"
	"os/exec"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/windows"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
)

func startDetached(newCmd func() *exec.Cmd) (*exec.Cmd, error) {
	// A hidden console rather than none, or a proxy command would open a window.
	const detached = windows.CREATE_NEW_PROCESS_GROUP | windows.CREATE_NO_WINDOW

	cmd := newCmd()
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: detached | windows.CREATE_BREAKAWAY_FROM_JOB}
	if cmd.Start() == nil {
		return cmd, nil
	}
	// The client's job object forbids breakaway, so the tunnel ends with that job.
	cmd = newCmd()
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: detached}
	return cmd, cmd.Start()
}

// shellCommand runs a ProxyCommand as ssh does, which on Windows is with no shell.
func shellCommand(line string, _ environ.Env) ([]string, error) {
	return windows.DecomposeCommandLine(line)
}

func defaultAgent(env environ.Env) string {
	return cmp.Or(env.Get("SSH_AUTH_SOCK"), `\\.\pipe\openssh-ssh-agent`)
}

func systemKnownHosts(env environ.Env) string {
	return filepath.Join(cmp.Or(env.Get("ProgramData"), `C:\ProgramData`), "ssh", "ssh_known_hosts")
}
