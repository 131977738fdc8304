//go:build unix

package tunnel

import (
	"cmp"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
)

// shellCommand runs a ProxyCommand as ssh does.
func shellCommand(line string, env environ.Env) ([]string, error) {
	return []string{cmp.Or(env.Get("SHELL"), "/bin/sh"), "-c", "exec " + line}, nil
}

func defaultAgent(env environ.Env) string { return env.Get("SSH_AUTH_SOCK") }

func systemKnownHosts(environ.Env) string { return "/etc/ssh/ssh_known_hosts" }
