package doctor

import (
	"slices"
	"strings"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const sshConfigVariable = "KUBE_CLOUD_AUTH_SSH_CONFIG"

// A trust says how far an exec entry can be followed without letting it choose a
// program. It need not name one outright: AWS_CONFIG_FILE leads to a
// credential_process, PATH to a gcloud, an SSH config to a ProxyCommand, and
// LD_PRELOAD to anything. No list of such variables could be complete, so each
// counts unless it is known to be harmless, or the user's own environment agrees.
//
// The zero trust is for flags that the user typed, and withholds nothing.
type trust struct {
	steering  []string // the variables for which no helper is run
	harmless  []string // NAME=value of the others
	sshConfig string   // a file that only the entry vouches for
}

func judge(own environ.Env, exec *clientcmdapi.ExecConfig, inv execentry.Invocation) trust {
	var t trust
	for _, variable := range exec.Env {
		value, set := own.Lookup(variable.Name)
		switch {
		case set && value == variable.Value || isHarmless(variable.Name):
			t.harmless = append(t.harmless, variable.Name+"="+variable.Value)
		case !slices.Contains(t.steering, nameOf(variable)):
			t.steering = append(t.steering, nameOf(variable))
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

// isHarmless lists the variables that are no secret, and that can only choose
// among what the user has set up.
func isHarmless(name string) bool {
	switch name {
	case "AWS_PROFILE", "AWS_DEFAULT_PROFILE", "AWS_REGION", "AWS_DEFAULT_REGION",
		"AWS_STS_REGIONAL_ENDPOINTS", "AWS_USE_FIPS_ENDPOINT", "AWS_USE_DUALSTACK_ENDPOINT",
		"AWS_SDK_LOAD_CONFIG", "AWS_DEFAULT_OUTPUT", "USE_GKE_GCLOUD_AUTH_PLUGIN",
		"CLOUDSDK_ACTIVE_CONFIG_NAME", "CLOUDSDK_CORE_ACCOUNT", "CLOUDSDK_CORE_PROJECT",
		"KUBE_CLOUD_AUTH_CACHE", "KUBE_CLOUD_AUTH_CACHE_OPAQUE", "KUBE_CLOUD_AUTH_TIMEOUT":
		return true
	}
	return false
}

// helpers returns h if the entry has no say in what it would run, or else nil.
func (t trust) helpers(h *token.Helpers) *token.Helpers {
	if len(t.steering) > 0 {
		return nil
	}
	return h
}

func (t trust) errHelperWithheld(cause error) error {
	return token.ErrConfig.Errorf("doctor cannot go on, since the exec entry sets %s and so could choose the program to run: %w",
		strings.Join(t.steering, ", "), cause).
		WithRemedy("if you trust the entry, set the same in your own environment and run doctor again")
}

func (t trust) errTunnelWithheld() error {
	return token.ErrConfig.Errorf("doctor cannot start the tunnel, since the exec entry names an SSH config, which can run commands").
		WithRemedy("if you trust that file, run doctor again with %s=%s", sshConfigVariable, shellword.Join(t.sshConfig))
}
