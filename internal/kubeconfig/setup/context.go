package setup

import (
	"cmp"
	"errors"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/entry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// ReadContext returns what client-go would run to sign the named context in, and what
// it would tell that plugin. It runs nothing. The path and the name may be empty.
func ReadContext(path, name string, shell environ.Env) (e entry.Entry, err error) {
	config, err := kubeconfig.Load(path, shell)
	if err != nil {
		return e, err
	}
	if name = cmp.Or(name, config.CurrentContext); name == "" {
		return e, token.ErrConfig.Errorf("the kubeconfig has no current context").WithRemedy("name one with --context")
	}
	context := config.Contexts[name]
	if context == nil {
		return e, errNoContext(name)
	}
	e, err = entry.Follow(orZero(config.AuthInfos[context.AuthInfo]), config.Clusters[context.Cluster], shell)
	switch failure := token.ErrConfig.Errorf("the context %q: %w", name, err); {
	case err == nil:
		return e, nil
	case errors.Is(err, entry.ErrNoExec):
		return e, failure.WithRemedy("run: %s", shellword.Join(string(execentry.Self), "doctor", "--context", name))
	case errors.Is(err, entry.ErrWrapped):
		return e, failure.WithRemedy("run the entry's command yourself; this shows it: %s", shellword.Join("kubectl", "config", "view", "--minify", "--context", name))
	default:
		return e, failure
	}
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
	Cloud  string            `json:"cloud,omitempty"`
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
	for _, name := range sortedKeys(config.Contexts) {
		context := config.Contexts[name]
		server := urlOf(orZero(config.Clusters[context.Cluster]).Server)
		item := ListedContext{
			Name: name, Current: name == config.CurrentContext, Cluster: context.Cluster, User: context.AuthInfo,
			Namespace: context.Namespace, Server: server.Redacted(), File: context.LocationOfOrigin,
		}
		if exec := orZero(config.AuthInfos[context.AuthInfo]).Exec; exec != nil {
			e, err := entry.Read(exec, nil)
			if item.Plugin, item.Cloud = e.Program, e.CloudName(); err == nil {
				e.Env = filterVariables(e.Environ, isShowable)
				item.Identity, item.Bastion = describeIdentity(e.Invocation), e.Common.Tunnel.Bastion
			}
		}
		list = append(list, item)
	}
	return list, nil
}
