package doctor

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/tunnel"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	execV1      = "client.authentication.k8s.io/v1"
	execV1beta1 = "client.authentication.k8s.io/v1beta1"

	runConvert = "run: kube-cloud-auth kubeconfig convert"
	runAdd     = "kube-cloud-auth kubeconfig add"
)

func (e *exam) checkKubeconfig(_ context.Context, s *Step) error {
	if e.Flags != nil {
		return e.useFlags(s)
	}
	config, chosen, err := e.loadContext()
	if err != nil {
		return err
	}
	user := config.AuthInfos[chosen.AuthInfo]
	if user == nil {
		return token.ErrConfig.Errorf("context %q has no user, so requests arrive as system:anonymous", config.CurrentContext).
			WithRemedy("name a user that exists in %s, or write the context anew with: %s", chosen.LocationOfOrigin, runAdd)
	}
	if err := checkUserEntry(user); err != nil {
		return token.ErrConfig.Errorf("user %q in %s %w", chosen.AuthInfo, user.LocationOfOrigin, err)
	}
	if err := e.useEntry(user.Exec); err != nil {
		return token.ErrConfig.Errorf("user %q in %s: %w", chosen.AuthInfo, user.LocationOfOrigin, err)
	}
	if err := clientcmd.ConfirmUsable(*config, config.CurrentContext); err != nil {
		return token.ErrConfig.Errorf("%w", err).WithRemedy("correct that in %s", user.LocationOfOrigin)
	}
	e.target.impersonate(user)

	s.say("context %q in %s uses %s for %s", config.CurrentContext, chosen.LocationOfOrigin, e.inv.Program, e.subject())
	if _, err := child.LookPath(e.Host.Env, user.Exec.Command); err != nil {
		s.warn("kubectl will fail in this shell, where the entry's command is not found; put %s on PATH, or give its full path", e.inv.Program)
	}
	if e.inv.Program != execentry.Self {
		s.note("%s is not run: the steps below do what it would", e.inv.Program)
	}
	return nil
}

// loadContext returns the kubeconfig with the chosen context as its current one,
// and makes that context's cluster the target.
func (e *exam) loadContext() (*clientcmdapi.Config, *clientcmdapi.Context, error) {
	config, err := kubeconfig.Load(e.Kubeconfig, e.Host.Env)
	if err != nil {
		return nil, nil, err
	}
	if e.Context != "" {
		config.CurrentContext = e.Context
	}
	chosen := config.Contexts[config.CurrentContext]
	if chosen == nil {
		return nil, nil, e.errNoContext(config)
	}
	cluster := config.Clusters[chosen.Cluster]
	if cluster == nil {
		return nil, nil, token.ErrConfig.Errorf("context %q names the cluster %q, which is not defined", config.CurrentContext, chosen.Cluster).
			WithRemedy("correct it in %s, or write it anew with: %s", chosen.LocationOfOrigin, runAdd)
	}
	if e.target, err = targetOf(cluster); err != nil {
		return nil, nil, token.ErrConfig.Errorf("cluster %q in %s: %w", chosen.Cluster, cluster.LocationOfOrigin, err)
	}
	e.target.entryName, e.target.namespace = chosen.Cluster, chosen.Namespace
	return config, chosen, nil
}

func (e *exam) errNoContext(config *clientcmdapi.Config) error {
	const maxListed = 10
	names := slices.Sorted(maps.Keys(config.Contexts))
	if len(names) > maxListed {
		names = append(names[:maxListed], "...")
	}
	choose := "pass --context with one of: " + strings.Join(names, ", ")
	switch paths, _ := kubeconfig.Paths(e.Kubeconfig, e.Host.Env); {
	case len(names) == 0:
		return token.ErrConfig.Errorf("there is no context in %s", strings.Join(paths, ", ")).
			WithRemedy("write one with %q, or pass the plugin's own arguments, as in: kube-cloud-auth doctor eks --cluster-name NAME", runAdd)
	case config.CurrentContext == "":
		return token.ErrConfig.Errorf("the kubeconfig has no current context").WithRemedy("%s", choose)
	}
	return token.ErrConfig.Errorf("there is no context %q", config.CurrentContext).WithRemedy("%s", choose)
}

// checkUserEntry finds what keeps client-go from running a plugin. Its errors
// follow the user's name.
func checkUserEntry(user *clientcmdapi.AuthInfo) error {
	static := staticCredential(user)
	switch exec := user.Exec; {
	case user.AuthProvider != nil && user.AuthProvider.Name == "gcp":
		return token.ErrConfig.Errorf("has the gcp auth-provider, which kubectl 1.26 removed").WithRemedy(runConvert)
	case exec == nil:
		return token.ErrConfig.Errorf("has no exec entry, so no plugin signs it in").
			WithRemedy("write one with %q; to look at a pasted token, use: kube-cloud-auth inspect", runAdd)
	case static != "":
		return token.ErrConfig.Errorf("has a static %s, which disables its exec entry", static).
			WithRemedy("remove the %s from that user", static)
	case exec.APIVersion != execV1 && exec.APIVersion != execV1beta1:
		return token.ErrConfig.Errorf("has the exec apiVersion %q, which clients since Kubernetes 1.24 refuse", exec.APIVersion).
			WithRemedy("set it to %s, or %s", execV1beta1, runConvert)
	case exec.InteractiveMode == "":
		return token.ErrConfig.Errorf("has no interactiveMode, which %s requires", execV1).
			WithRemedy(`add "interactiveMode: IfAvailable" to its exec entry`)
	}
	return nil
}

func staticCredential(user *clientcmdapi.AuthInfo) string {
	switch {
	case user.Token != "":
		return "token"
	case user.TokenFile != "":
		return "tokenFile"
	case user.Username != "":
		return "username and password"
	case user.ClientCertificate != "" || len(user.ClientCertificateData) > 0:
		return "client certificate"
	}
	return ""
}

func (e *exam) useEntry(exec *clientcmdapi.ExecConfig) error {
	for _, variable := range exec.Env {
		if !isHarmless(variable.Name) {
			e.secrets.hide(variable.Value, "$"+nameOf(variable))
		}
	}
	e.env = execentry.EntryEnv(e.Host.Env, exec)
	var err error
	if e.inv, err = execentry.Parse(exec.Command, exec.Args, e.env); err != nil {
		return e.explainUnread(exec, err)
	}
	e.trust = judge(e.Host.Env, exec, e.inv)

	host := e.Host
	host.Request.NoStdin = exec.InteractiveMode == clientcmdapi.NeverExecInteractiveMode
	if exec.ProvideClusterInfo {
		host.Request.Server, host.Request.ProxyURL = e.target.Host, e.target.proxyURL()
	}
	e.open(host)

	ends := e.session.TunnelRequest().Flags
	if err := tunnel.Validate(ends); err != nil {
		return err
	}
	if ends.Bastion != "" && e.target.proxy == nil {
		return token.ErrConfig.Errorf("it starts a tunnel that clients will not use, since the cluster has no proxy-url").
			WithRemedy("set the cluster's proxy-url to %s", ends.ProxyURL)
	}
	return nil
}

func (e *exam) explainUnread(exec *clientcmdapi.ExecConfig, err error) error {
	const byHand = "give doctor the plugin's flags, under any wrapper that the entry uses: kube-cloud-auth doctor eks|gke FLAGS --context NAME"
	switch {
	case e.inv.Program == "":
		// A command that is more than one word may be a whole line, secrets and all.
		name := exec.Command[strings.LastIndexAny(exec.Command, `/\`)+1:]
		if strings.ContainsAny(exec.Command, " =") {
			name = "its command"
		}
		return token.ErrConfig.Errorf("doctor does not know what %s does, and never runs a command that a kubeconfig names", name).WithRemedy(byHand)
	case errors.Is(err, errors.ErrUnsupported) && e.inv.Program != execentry.Self:
		return token.ErrConfig.Errorf("doctor cannot follow this %s entry: %w", e.inv.Program, err).WithRemedy(byHand)
	}
	return err
}

// useFlags takes the identity from the user's flags, and the cluster from them or
// from a context.
func (e *exam) useFlags(s *Step) error {
	e.inv = *e.Flags
	s.skip("the flags stand in for an exec entry, for " + e.subject())
	if e.Kubeconfig != "" || e.Context != "" {
		config, chosen, err := e.loadContext()
		if err != nil {
			return err
		}
		s.Status = StatusOK
		s.say("context %q in %s gives the server, and the flags stand in for its user", config.CurrentContext, chosen.LocationOfOrigin)
	}
	if err := e.target.override(e.inv.Common.Tunnel, e.CAFile); err != nil {
		return err
	}
	host := e.Host
	host.Request.Server, host.Request.ProxyURL = e.target.Host, e.target.proxyURL()
	e.open(host)
	return nil
}

func (e *exam) subject() string {
	if e.inv.Cloud == execentry.CloudEKS {
		return "EKS cluster " + e.inv.EKS.Cluster
	}
	return "GKE"
}
