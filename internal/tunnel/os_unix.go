//go:build unix

package tunnel

import (
	"cmp"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
)

func startDetached(newCmd func() *exec.Cmd) (*exec.Cmd, error) {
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

// shellCommand runs a ProxyCommand as ssh does.
func shellCommand(line string, env environ.Env) ([]string, error) {
	return []string{cmp.Or(env.Get("SHELL"), "/bin/sh"), "-c", "exec " + line}, nil
}

func defaultAgent(env environ.Env) string { return env.Get("SSH_AUTH_SOCK") }

func systemKnownHosts(environ.Env) string { return "/etc/ssh/ssh_known_hosts" }
