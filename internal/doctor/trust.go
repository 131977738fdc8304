package doctor

import (
	"slices"
	"strings"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud/clouds"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const sshConfigVariable = "KUBE_CLOUD_AUTH_SSH_CONFIG"

// An entryTrust says how far doctor can follow an exec entry without letting it
// choose a program. The entry need not name one: AWS_CONFIG_FILE leads to a
// credential_process, PATH to a gcloud, an SSH config to a ProxyCommand, and
// LD_PRELOAD to anything. No list of such variables could be complete, so each
// is untrusted unless it is known to be harmless, or the user's own environment agrees.
//
// The zero value is for flags that the user typed, and allows everything.
type entryTrust struct {
	untrusted []string // the variables for which no helper is run
	harmless  []string // NAME=value of the others
	sshConfig string   // a file that only the entry names
}

func trustOf(own environ.Env, exec *clientcmdapi.ExecConfig, inv execentry.Invocation) entryTrust {
	var t entryTrust
	for _, variable := range exec.Env {
		value, set := own.Lookup(variable.Name)
		switch {
		case set && value == variable.Value || isHarmless(variable.Name):
			t.harmless = append(t.harmless, variable.Name+"="+variable.Value)
		case !slices.Contains(t.untrusted, nameOf(variable)):
			t.untrusted = append(t.untrusted, nameOf(variable))
		}
	}
	if file := inv.Common.Tunnel.SSHConfig; file != "none" && file != own.Get(sshConfigVariable) {
		t.sshConfig = file
	}
	return t
}

// nameOf allows for a name that is written as NAME=value.
func nameOf(variable clientcmdapi.ExecEnvVar) string {
	name, _, _ := strings.Cut(variable.Name, "=")
	return name
}

func isHarmless(name string) bool { return clouds.Variables().Has(name, cloud.Harmless) }

func (t entryTrust) errHelperNotRun(cause error) error {
	return token.ErrConfig.Errorf("doctor cannot go on, since the exec entry sets %s and so could choose the program to run: %w",
		strings.Join(t.untrusted, ", "), cause).
		WithRemedy("if you trust the entry, set the same in your own environment and run doctor again")
}

func (t entryTrust) errTunnelNotStarted() error {
	return token.ErrConfig.Errorf("doctor cannot start the tunnel, since the exec entry names an SSH config, which can run commands").
		WithRemedy("if you trust that file, set %s to %s in your own environment and run doctor again", sshConfigVariable, shellword.Join(t.sshConfig))
}
