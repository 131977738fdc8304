package doctor

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/entry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig/setup"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/tunnel"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/execcred"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const runAdd = "kube-cloud-auth kubeconfig add"

// inSameFile completes a kubeconfig command's arguments, for the file that was checked.
func (c *checker) inSameFile(args ...string) string {
	if c.Kubeconfig != "" {
		args = append(args, "--kubeconfig", c.Kubeconfig)
	}
	return shellword.Join(args...)
}

// addAgain returns the command that looks the cluster up again, and keeps the identity.
func (c *checker) addAgain() string {
	name := c.target.entryName
	if name == "" {
		return runAdd
	} else if !strings.Contains(name, "/") {
		name = cmp.Or(c.inv.Config.ClusterName(), name)
	}
	return runAdd + " " + c.inSameFile(c.inv.CloudName(), "--name", name, "--alias", c.target.context)
}

func (c *checker) checkKubeconfig(_ context.Context, s *Step) error {
	if c.Flags != nil {
		return c.useFlags(s)
	}
	config, chosen, err := c.loadContext()
	if err != nil {
		return err
	}
	user := config.AuthInfos[chosen.AuthInfo]
	if user == nil {
		return token.ErrConfig.Errorf("context %q has no user, so requests arrive as system:anonymous", config.CurrentContext).
			WithRemedy("name a user that exists in %s, or write the context again, with its --alias and the flags of its identity: %s", chosen.LocationOfOrigin, runAdd)
	}
	if err := checkUserEntry(user, c.Host.Env); err != nil {
		return token.ErrConfig.Errorf("user %q in %s %w", chosen.AuthInfo, user.LocationOfOrigin, err)
	}
	if err := c.useEntry(user, config.Clusters[chosen.Cluster]); err != nil {
		return token.ErrConfig.Errorf("user %q in %s: %w", chosen.AuthInfo, user.LocationOfOrigin, err)
	}
	if err := clientcmd.ConfirmUsable(*config, config.CurrentContext); err != nil {
		return token.ErrConfig.Errorf("%w", err).WithRemedy("correct that in %s", user.LocationOfOrigin)
	}
	c.target.Impersonate = rest.ImpersonationConfig{
		UserName: user.Impersonate, UID: user.ImpersonateUID, Groups: user.ImpersonateGroups, Extra: user.ImpersonateUserExtra,
	}

	s.summarize("context %q in %s uses %s for %s", config.CurrentContext, chosen.LocationOfOrigin, c.inv.Program, c.inv.Subject())
	if _, err := child.LookPath(c.Host.Env, user.Exec.Command); err != nil {
		s.warn("kubectl will fail in this shell, where the entry's command is not found; put %s on PATH, or give its full path", c.inv.Program)
	}
	if c.inv.Program != execentry.Self {
		s.note("%s is not run: the steps below do what it would", c.inv.Program)
	}
	return nil
}

// loadContext returns the kubeconfig with the chosen context as its current one,
// and makes that context's cluster the target.
func (c *checker) loadContext() (*clientcmdapi.Config, *clientcmdapi.Context, error) {
	config, err := kubeconfig.Load(c.Kubeconfig, c.Host.Env)
	if err != nil {
		return nil, nil, err
	}
	if c.Context != "" {
		config.CurrentContext = c.Context
	}
	chosen := config.Contexts[config.CurrentContext]
	if chosen == nil {
		return nil, nil, c.errNoContext(config)
	}
	cluster := config.Clusters[chosen.Cluster]
	if cluster == nil || cluster.Server == "" {
		return nil, nil, token.ErrConfig.Errorf("context %q names the cluster %q, which is not defined or has no server", config.CurrentContext, chosen.Cluster).
			WithRemedy("correct it in %s, or write it again, with its --alias: %s", chosen.LocationOfOrigin, runAdd)
	}
	t := &c.target
	t.CAData, t.ServerName, t.Insecure = cluster.CertificateAuthorityData, cluster.TLSServerName, cluster.InsecureSkipTLSVerify
	if err := t.set(cluster.Server, cluster.ProxyURL, cluster.CertificateAuthority); err != nil {
		return nil, nil, token.ErrConfig.Errorf("cluster %q in %s: %w", chosen.Cluster, cluster.LocationOfOrigin, err)
	}
	t.context, t.entryName, t.namespace = config.CurrentContext, chosen.Cluster, chosen.Namespace
	return config, chosen, nil
}

func (c *checker) errNoContext(config *clientcmdapi.Config) error {
	const maxListed = 10
	names := slices.Sorted(maps.Keys(config.Contexts))
	if len(names) > maxListed {
		names = append(names[:maxListed], "...")
	}
	choose := "pass --context with one of: " + strings.Join(names, ", ")
	switch paths, _ := kubeconfig.Paths(c.Kubeconfig, c.Host.Env); {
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
func checkUserEntry(user *clientcmdapi.AuthInfo, shell environ.Env) error {
	orConvert := func(byHand string) string {
		if setup.CanConvert(user, shell) {
			return byHand + ", or run: kube-cloud-auth kubeconfig convert"
		}
		return byHand
	}
	static := entry.OwnCredentials(user)
	switch exec := user.Exec; {
	case user.AuthProvider != nil && static == "":
		return token.ErrConfig.Errorf("has the %s auth-provider, which kubectl 1.26 removed", user.AuthProvider.Name).
			WithRemedy("%s", orConvert(`replace it with "`+runAdd+` --replace" and the flags of its identity`))
	case exec == nil:
		return token.ErrConfig.Errorf("has no exec entry, so no plugin signs it in").
			WithRemedy("add another context with %q and a new --alias; to look at a pasted token, use: kube-cloud-auth inspect", runAdd)
	case static != "":
		return token.ErrConfig.Errorf("has a static %s, which disables its exec entry", static).
			WithRemedy("remove the %s from that user", static)
	case exec.APIVersion != execcred.V1 && exec.APIVersion != execcred.V1beta1:
		return token.ErrConfig.Errorf("has the exec apiVersion %q, which clients since Kubernetes 1.24 refuse", exec.APIVersion).
			WithRemedy("%s", orConvert("set it to "+execcred.V1beta1))
	case exec.InteractiveMode == "":
		return token.ErrConfig.Errorf("has no interactiveMode, which %s requires", execcred.V1).
			WithRemedy(`add "interactiveMode: IfAvailable" to its exec entry`)
	}
	return nil
}

func (c *checker) useEntry(user *clientcmdapi.AuthInfo, cluster *clientcmdapi.Cluster) error {
	for _, variable := range user.Exec.Env {
		// A name may be written as NAME=value.
		if name, _, _ := strings.Cut(variable.Name, "="); !entry.Variables().Has(variable.Name, cloud.Harmless) {
			c.secrets.hide(variable.Value, "$"+name)
		}
	}
	e, err := entry.Follow(entry.WithCluster(user, cluster), c.Host.Env)
	if c.inv, c.env = e.Invocation, execentry.Env(c.Host.Env, user.Exec); err != nil {
		return c.explainParseError(user.Exec, err)
	}
	c.Host.Request = e.Request(cluster)
	c.open()

	ends := c.session.TunnelConfig(nil).Flags
	if err := tunnel.Validate(ends); err != nil {
		return err
	}
	if ends.Bastion != "" && c.target.proxyURL == "" {
		return token.ErrConfig.Errorf("it starts a tunnel that clients will not use, since the cluster has no proxy-url").
			WithRemedy("set the cluster's proxy-url to %s", ends.ProxyURL)
	}
	return nil
}

func (c *checker) explainParseError(exec *clientcmdapi.ExecConfig, err error) error {
	const byHand = "give doctor the plugin's flags, under any wrapper that the entry uses: kube-cloud-auth doctor eks|gke FLAGS --context NAME"
	switch plugin := entry.PluginOf(exec); {
	case plugin.MayBeScript && plugin.Wrapper == nil && plugin.Program == execentry.ProgramOf(exec.Command):
		return token.ErrConfig.Errorf("its command %s is a script, which may choose the identity, and doctor never runs one", plugin.Program).WithRemedy(byHand)
	case c.inv.Program == "":
		// A command that is more than one word may be a whole line, secrets and all.
		name := exec.Command[strings.LastIndexAny(exec.Command, `/\`)+1:]
		if strings.ContainsAny(exec.Command, " =") {
			name = "its command"
		}
		return token.ErrConfig.Errorf("doctor does not know what %s does, and never runs a command that a kubeconfig names", name).WithRemedy(byHand)
	case errors.Is(err, errors.ErrUnsupported) && c.inv.Program != execentry.Self:
		return token.ErrConfig.Errorf("doctor cannot follow this %s entry: %w", c.inv.Program, err).WithRemedy(byHand)
	}
	return err
}

// useFlags takes the identity from the user's flags, and the cluster from them or
// from a context.
func (c *checker) useFlags(s *Step) error {
	c.inv = *c.Flags
	s.skip("the flags replace an exec entry, for " + c.inv.Subject())
	if c.Kubeconfig != "" || c.Context != "" {
		config, chosen, err := c.loadContext()
		if err != nil {
			return err
		}
		s.Status = StatusOK
		s.summarize("context %q in %s gives the server, and the flags replace its user", config.CurrentContext, chosen.LocationOfOrigin)
	}
	if err := c.target.set(c.inv.Common.Tunnel.Server, c.inv.Common.Tunnel.ProxyURL, c.CAFile); err != nil {
		return err
	}
	c.Host.Request.Server, c.Host.Request.ProxyURL = c.target.Host, c.target.proxyURL
	c.open()
	return nil
}
