package environ

import (
	"slices"
	"strings"
)

// SSHKeyData is the variable that holds a private key for the bastion.
const SSHKeyData = "KUBE_CLOUD_AUTH_SSH_KEY_DATA"

// ForChild returns the environment for a child process: a copy without
// [SSHKeyData]. It is never nil, which os/exec would take for this process's.
func (e Env) ForChild() []string {
	return slices.DeleteFunc(e.With(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return sameName(name, SSHKeyData)
	})
}
