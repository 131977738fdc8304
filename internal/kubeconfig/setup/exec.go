package setup

import (
	"cmp"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig/yamledit"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/execcred"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func newExec(command string, args []string, env environ.Env) *clientcmdapi.ExecConfig {
	exec := &clientcmdapi.ExecConfig{
		APIVersion:         execcred.V1beta1, // the version that clients in every language support
		Command:            command,
		Args:               args,
		InstallHint:        execentry.InstallHint,
		InteractiveMode:    clientcmdapi.IfAvailableExecInteractiveMode,
		ProvideClusterInfo: true,
	}
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		exec.Env = append(exec.Env, clientcmdapi.ExecEnvVar{Name: name, Value: value})
	}
	return exec
}

func execFields(exec *clientcmdapi.ExecConfig) yamledit.Map {
	var env yamledit.List
	for _, variable := range exec.Env {
		env = append(env, yamledit.Map{text("name", variable.Name), {Key: "value", Value: yamledit.Text(variable.Value)}})
	}
	envField := yamledit.Field{Key: "env"}
	if env != nil {
		envField.Value = env
	}
	return yamledit.Map{
		text("apiVersion", exec.APIVersion),
		text("command", exec.Command),
		{Key: "args", Value: yamledit.Texts(exec.Args)},
		envField,
		text("installHint", exec.InstallHint),
		text("interactiveMode", string(exec.InteractiveMode)),
		{Key: "provideClusterInfo", Value: yamledit.Bool(exec.ProvideClusterInfo)},
	}
}

// text is a field that is left out, or removed, if its value is empty.
func text(key, value string) yamledit.Field {
	if value == "" {
		return yamledit.Field{Key: key}
	}
	return yamledit.Field{Key: key, Value: yamledit.Text(value)}
}

// repairExec corrects the mistakes that keep client-go from running exec and have
// only one possible fix. It returns the fields that it changed.
func repairExec(exec *clientcmdapi.ExecConfig) (fields yamledit.Map) {
	if exec.APIVersion == execcred.V1alpha1 {
		exec.APIVersion = execcred.V1beta1
		fields = append(fields, text("apiVersion", exec.APIVersion))
	}
	intended := cmp.Or(exec.InteractiveMode, clientcmdapi.IfAvailableExecInteractiveMode) // v1 has no default
	for _, mode := range []clientcmdapi.ExecInteractiveMode{
		clientcmdapi.NeverExecInteractiveMode, clientcmdapi.IfAvailableExecInteractiveMode, clientcmdapi.AlwaysExecInteractiveMode,
	} {
		if mode != exec.InteractiveMode && strings.EqualFold(string(mode), string(intended)) {
			exec.InteractiveMode = mode
			fields = append(fields, text("interactiveMode", string(mode)))
		}
	}
	return fields
}

// validateExec applies client-go's rules to one exec entry, so that a mistake
// elsewhere in the file does not block an edit.
func validateExec(user string, exec *clientcmdapi.ExecConfig) error {
	if err := clientcmd.Validate(clientcmdapi.Config{AuthInfos: map[string]*clientcmdapi.AuthInfo{user: {Exec: exec}}}); err != nil {
		return token.ErrConfig.Errorf("%w", err).WithRemedy("correct that by hand; kubectl refuses it too")
	}
	return nil
}
