package setup

import (
	"fmt"
	"maps"
	"net/url"
	"slices"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/execcred"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A ContextEntry is what client-go would run to sign a context in.
type ContextEntry struct {
	Invocation execentry.Invocation
	Env        environ.Env      // the shell's variables, and then the entry's
	Request    execcred.Request // what client-go would tell the plugin
}

// ReadContext parses the exec entry of the named context, which is ours or that
// of a plugin which we replace. It runs nothing. The path may be empty.
func ReadContext(path, name string, shell environ.Env) (ContextEntry, error) {
	config, err := kubeconfig.Load(path, shell)
	if err != nil {
		return ContextEntry{}, err
	}
	context := config.Contexts[name]
	if context == nil {
		return ContextEntry{}, errNoContext(name)
	}
	user := orZero(config.AuthInfos[context.AuthInfo])
	if user.Exec == nil || hasOwnCredentials(user) {
		return ContextEntry{}, token.ErrConfig.Errorf("the context %q does not sign in through an exec entry", name).
			WithRemedy("run: %s", shellword.Join(string(execentry.Self), "doctor", "--context", name))
	}
	if _, wrapper := execentry.Unwrap(user.Exec); wrapper != nil || mayBeScript(user.Exec) {
		return ContextEntry{}, token.ErrConfig.Errorf("the context %q runs its plugin through a wrapper, which may choose the identity", name).
			WithRemedy("run the entry's command yourself; this shows it: %s", shellword.Join("kubectl", "config", "view", "--minify", "--context", name))
	}
	entry := ContextEntry{Env: execentry.EntryEnv(shell, user.Exec)}
	if entry.Invocation, err = parse(user.Exec, shell); err != nil {
		return ContextEntry{}, fmt.Errorf("the context %q: %w", name, err)
	}
	if entry.Invocation.Program == execentry.GKEPlugin {
		// Unlike us, it never falls back to other credentials.
		if entry.Invocation, err = translated(user, shell); err != nil {
			return ContextEntry{}, token.ErrConfig.Errorf("the context %q: %w", name, err).WithRemedy("correct its exec entry")
		}
	}
	entry.Request = execcred.Request{APIVersion: user.Exec.APIVersion, NoStdin: user.Exec.InteractiveMode == clientcmdapi.NeverExecInteractiveMode}
	if cluster := config.Clusters[context.Cluster]; cluster != nil && user.Exec.ProvideClusterInfo {
		entry.Request.Server, entry.Request.ProxyURL = cluster.Server, cluster.ProxyURL
	}
	return entry, nil
}

// translated returns our own request for the identity that user's exec entry gives.
func translated(user *clientcmdapi.AuthInfo, shell environ.Env) (execentry.Invocation, error) {
	args, err := execentry.Translate(&clientcmdapi.AuthInfo{Exec: withKnownName(user.Exec)}, shell)
	if err != nil {
		return execentry.Invocation{}, err
	}
	return execentry.Parse(string(execentry.Self), args, execentry.EntryEnv(shell, user.Exec))
}

func errNoContext(name string) error {
	return token.ErrConfig.Errorf("the kubeconfig has no context %q", name).WithRemedy("run: %s kubeconfig list", execentry.Self)
}

// A ListedContext describes one context. It holds no secret.
type ListedContext struct {
	Name      string `json:"name"`
	Current   bool   `json:"current"`
	Cluster   string `json:"cluster"`
	User      string `json:"user"`
	Namespace string `json:"namespace,omitempty"`
	Server    string `json:"server"`
	File      string `json:"file"`

	// Plugin is empty unless it is this one, or one that we replace.
	Plugin execentry.Program `json:"plugin,omitempty"`
	Cloud  execentry.Cloud   `json:"cloud,omitempty"`
	// Identity has the flags and variables by which the entry chooses who signs in.
	Identity string `json:"identity,omitempty"`
	Bastion  string `json:"bastion,omitempty"`
}

// List describes every context, in the order of their names. The path may be empty.
func List(path string, shell environ.Env) ([]ListedContext, error) {
	config, err := kubeconfig.Load(path, shell)
	if err != nil {
		return nil, err
	}
	list := []ListedContext{}
	for _, name := range slices.Sorted(maps.Keys(config.Contexts)) {
		context := config.Contexts[name]
		item := ListedContext{
			Name: name, Current: name == config.CurrentContext, Cluster: context.Cluster, User: context.AuthInfo,
			Namespace: context.Namespace, File: context.LocationOfOrigin,
		}
		if server, err := url.Parse(orZero(config.Clusters[context.Cluster]).Server); err == nil {
			item.Server = server.Redacted()
		}
		if exec := orZero(config.AuthInfos[context.AuthInfo]).Exec; exec != nil {
			exec, _ = execentry.Unwrap(exec)
			inv, err := parse(exec, nil)
			item.Plugin, item.Cloud = inv.Program, inv.Cloud
			if err == nil {
				inv.Env = showableVariables(execentry.EntryEnv(nil, exec))
				item.Identity, item.Bastion = describeIdentity(inv), inv.Common.Tunnel.Bastion
			}
		}
		list = append(list, item)
	}
	return list, nil
}
