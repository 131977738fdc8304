package execentry

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/execcred"
)

// Translate returns our arguments for the identity that a peer's entry gives.
// shell is the environment that the entry inherits.
func Translate(user *clientcmdapi.AuthInfo, shell environ.Env) ([]string, error) {
	switch {
	case user.Exec != nil && user.AuthProvider != nil:
		return nil, errors.New("it has both exec and auth-provider, which client-go refuses")
	case user.Exec != nil:
		return translateExec(user.Exec, shell)
	case user.AuthProvider.Name != "gcp":
		return nil, fmt.Errorf("the auth-provider %q is not one that %s replaces", user.AuthProvider.Name, Self)
	}
	return translateGCP(user.AuthProvider.Config)
}

func translateExec(exec *clientcmdapi.ExecConfig, shell environ.Env) ([]string, error) {
	env := EntryEnv(nil, exec)
	inv, err := Parse(exec.Command, exec.Args, env)
	if err != nil {
		return nil, err
	}
	if !slices.Contains([]string{execcred.V1, execcred.V1beta1, execcred.V1alpha1}, exec.APIVersion) {
		return nil, fmt.Errorf("its apiVersion %q is unknown", exec.APIVersion)
	}

	switch {
	case inv.Program == IAMAuthenticator:
		// The shell of the moment is no part of the entry, yet we would not read this from it.
		inherited, _ := Parse(exec.Command, exec.Args, shell.With(env...))
		if !slices.Equal(inherited.EKS.RoleARNs, inv.EKS.RoleARNs) {
			return nil, errors.New("its role comes from DEFAULT_ROLE in the shell; give it as -r ARN first")
		}
	case inv.Program == GKEPlugin && inv.GKE.Source == "":
		inv.GKE.Source = "gcloud" // the peer never falls back to ADC
	case inv.Program == GKEPlugin && (inv.GKE.Account != "" || len(inv.GKE.Impersonate) > 0):
		return nil, fmt.Errorf("with application default credentials %s ignores the account and impersonation flags, and %s would not; remove one or the other first",
			GKEPlugin, Self)
	}

	// The entry's env is never edited, so that no secret in it is ever copied.
	args := inv.Args()
	for _, variable := range inv.Env {
		bundle, ok := strings.CutPrefix(variable, "AWS_CA_BUNDLE=")
		if !ok {
			return nil, errors.New("one of its flags has no counterpart")
		}
		args = append(args, "--ca-bundle="+bundle)
	}
	return args, nil
}

// translateGCP reads the auth-provider that client-go dropped in 1.26. It ran the
// command in cmd-path, or without one used application default credentials.
func translateGCP(config map[string]string) ([]string, error) {
	for _, key := range slices.Sorted(maps.Keys(config)) {
		if !slices.Contains([]string{"access-token", "expiry", "cmd-path", "cmd-args", "token-key", "expiry-key", "time-fmt"}, key) {
			return nil, fmt.Errorf("the gcp auth-provider's setting %q has no counterpart", key)
		}
	}
	inv := Invocation{Cloud: CloudGKE, GKE: GKE{Source: "adc"}}
	command, hasCommand := config["cmd-path"]
	if !hasCommand {
		return inv.Args(), nil
	}

	args, hasArgs := strings.Fields(config["cmd-args"]), config["cmd-args"] != ""
	if words := strings.Fields(command); !hasArgs && len(words) > 0 {
		command, args = words[0], words[1:]
	}
	if baseName(command) != "gcloud" || config["token-key"] != "{.credential.access_token}" {
		return nil, errors.New("its gcp auth-provider does not take gcloud's access token")
	}
	var err error
	inv.GKE, err = readConfigHelper(args)
	return inv.Args(), err
}

// readConfigHelper reads the arguments of "gcloud config config-helper".
func readConfigHelper(args []string) (GKE, error) {
	var identity GKE
	flags := newFlagSet()
	identity.Bind(flags)
	format := flags.String("format", "", "")
	if flags.Parse(args) != nil || *format != "json" || !slices.Equal(flags.Args(), []string{"config", "config-helper"}) {
		return identity, errors.New("its gcp auth-provider runs gcloud with arguments that have no counterpart")
	}
	identity.Source = "gcloud"
	return identity, nil
}
