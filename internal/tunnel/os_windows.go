package tunnel

import (
	"cmp"
	"path/filepath"

	"golang.org/x/sys/windows"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
)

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
