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
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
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
	name := c.context.Cluster
	if name == "" {
		return runAdd
	} else if !strings.Contains(name, "/") {
		name = cmp.Or(c.inv.Config.ClusterName(), name)
	}
	return runAdd + " " + c.inSameFile(c.inv.CloudName(), "--name", name, "--alias", c.Context)
}

func (c *checker) checkKubeconfig(_ context.Context, s *Step) error {
	if c.Flags != nil {
		return c.useFlags(s)
	}
	config, err := c.loadContext()
	if err != nil {
		return err
	}
	user := config.AuthInfos[c.context.AuthInfo]
	if user == nil {
		return token.ErrConfig.Errorf("context %q has no user, so requests arrive as system:anonymous", c.Context).
			WithRemedy("name a user that exists in %s, or write the context again, with its --alias and the flags of its identity: %s", c.context.LocationOfOrigin, runAdd)
	}
	if err := c.useEntry(user, config.Clusters[c.context.Cluster]); err != nil {
		return token.ErrConfig.Errorf("user %q in %s: %w", c.context.AuthInfo, user.LocationOfOrigin, err)
	}
	if err := clientcmd.ConfirmUsable(*config, c.Context); err != nil {
		return token.ErrConfig.Errorf("%w", err).WithRemedy("correct that in %s", user.LocationOfOrigin)
	}
	c.target.Impersonate = rest.ImpersonationConfig{
		UserName: user.Impersonate, UID: user.ImpersonateUID, Groups: user.ImpersonateGroups, Extra: user.ImpersonateUserExtra,
	}

	s.summarize("context %q in %s uses %s for %s", c.Context, c.context.LocationOfOrigin, c.inv.Program, c.inv.Subject())
	if _, err := child.LookPath(c.Host.Env, user.Exec.Command); err != nil {
		s.warn("kubectl will fail in this shell, where the entry's command is not found; put %s on PATH, or give its full path", c.inv.Program)
	}
	if c.inv.Program != execentry.Self {
		s.note("%s is not run: the steps below do what it would", c.inv.Program)
	}
	return nil
}

// loadContext reads the chosen context, and makes its cluster the target.
func (c *checker) loadContext() (*clientcmdapi.Config, error) {
	config, err := kubeconfig.Load(c.Kubeconfig, c.Host.Env)
	if err != nil {
		return nil, err
	}
	c.Context = cmp.Or(c.Context, config.CurrentContext)
	if config.Contexts[c.Context] == nil {
		return nil, c.errNoContext(slices.Sorted(maps.Keys(config.Contexts)))
	}
	c.context = *config.Contexts[c.Context]
	cluster := config.Clusters[c.context.Cluster]
	if cluster == nil || cluster.Server == "" {
		return nil, token.ErrConfig.Errorf("context %q names the cluster %q, which is not defined or has no server", c.Context, c.context.Cluster).
			WithRemedy("correct it in %s, or write it again, with its --alias: %s", c.context.LocationOfOrigin, runAdd)
	}
	c.target.CAData = cluster.CertificateAuthorityData
	c.target.ServerName = cluster.TLSServerName
	c.target.Insecure = cluster.InsecureSkipTLSVerify
	if err := c.target.set(cluster.Server, cluster.ProxyURL, cluster.CertificateAuthority); err != nil {
		return nil, token.ErrConfig.Errorf("cluster %q in %s: %w", c.context.Cluster, cluster.LocationOfOrigin, err)
	}
	return config, nil
}

func (c *checker) errNoContext(names []string) error {
	if len(names) == 0 {
		paths, _ := kubeconfig.Paths(c.Kubeconfig, c.Host.Env)
		return token.ErrConfig.Errorf("there is no context in %s", strings.Join(paths, ", ")).
			WithRemedy("write one with %q, or pass the plugin's own arguments, as in: kube-cloud-auth doctor eks --cluster-name NAME", runAdd)
	}
	err := token.ErrConfig.Errorf("there is no context %q", c.Context)
	if c.Context == "" {
		err = token.ErrConfig.Errorf("the kubeconfig has no current context")
	}
	return err.WithRemedy("pass --context with one of: %s", oneline.Clip(strings.Join(names, ", "), 500))
}

// checkUserEntry finds what keeps client-go from running a plugin.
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
		return token.ErrConfig.Errorf("it has the %s auth-provider, which kubectl 1.26 removed", user.AuthProvider.Name).
			WithRemedy("%s", orConvert(`replace it with "`+runAdd+` --replace" and the flags of its identity`))
	case exec == nil:
		return token.ErrConfig.Errorf("it has no exec entry, so no plugin signs it in").
			WithRemedy("add another context with %q and a new --alias; to look at a pasted token, use: kube-cloud-auth inspect", runAdd)
	case static != "":
		return token.ErrConfig.Errorf("it has a static %s, which disables its exec entry", static).
			WithRemedy("remove the %s from that user", static)
	case exec.APIVersion != execcred.V1 && exec.APIVersion != execcred.V1beta1:
		return token.ErrConfig.Errorf("it has the exec apiVersion %q, which clients since Kubernetes 1.24 refuse", exec.APIVersion).
			WithRemedy("%s", orConvert("set it to "+execcred.V1beta1))
	case exec.InteractiveMode == "":
		return token.ErrConfig.Errorf("it has no interactiveMode, which %s requires", execcred.V1).
			WithRemedy(`add "interactiveMode: IfAvailable" to its exec entry`)
	}
	return nil
}

func (c *checker) useEntry(user *clientcmdapi.AuthInfo, cluster *clientcmdapi.Cluster) error {
	if err := checkUserEntry(user, c.Host.Env); err != nil {
		return err
	}
	for _, variable := range user.Exec.Env {
		// A name may be written as NAME=value.
		if name, _, _ := strings.Cut(variable.Name, "="); !entry.Variables().Has(variable.Name, cloud.Harmless) {
			c.secrets.hide(variable.Value, "$"+name)
		}
	}
	e, err := entry.Follow(user, cluster, c.Host.Env)
	c.inv = e.Invocation
	c.env = execentry.Env(c.Host.Env, user.Exec)
	if err != nil {
		return c.explainParseError(user.Exec, err)
	}
	c.Host.Request = e.Request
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
	switch {
	case c.inv.Program == "":
		// A command that is more than one word may be a whole line, secrets and all.
		name := exec.Command[strings.LastIndexAny(exec.Command, `/\`)+1:]
		if strings.ContainsAny(exec.Command, " =") {
			name = "its command"
		}
		return token.ErrConfig.Errorf("%s is a script, a wrapper or an unknown plugin, and doctor never runs one", name).WithRemedy(byHand)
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
		if _, err := c.loadContext(); err != nil {
			return err
		}
		s.Status = StatusOK
		s.summarize("context %q in %s gives the server, and the flags replace its user", c.Context, c.context.LocationOfOrigin)
	}
	if err := c.target.set(c.inv.Common.Tunnel.Server, c.inv.Common.Tunnel.ProxyURL, c.CAFile); err != nil {
		return err
	}
	c.Host.Request.Server, c.Host.Request.ProxyURL = c.target.Host, c.target.proxyURL
	c.open()
	return nil
}
