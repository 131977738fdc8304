package setup

import (
	"cmp"
	"maps"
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

// existing is the kubeconfig that new entries have to fit into.
type existing struct {
	*clientcmdapi.Config
	byCluster, byUser map[string][]contextRef
}

// A contextRef is a context, with the cluster and user that it names.
type contextRef struct {
	context, cluster, user string
	tunnelled              bool
}

func indexContexts(config *clientcmdapi.Config) existing {
	x := existing{config, map[string][]contextRef{}, map[string][]contextRef{}}
	for _, name := range slices.Sorted(maps.Keys(config.Contexts)) {
		context := config.Contexts[name]
		u := contextRef{context: name, cluster: context.Cluster, user: context.AuthInfo}
		if exec := orZero(config.AuthInfos[u.user]).Exec; exec != nil && orZero(config.Clusters[u.cluster]).ProxyURL != "" {
			// Whatever the binary is called, --bastion is ours.
			inv, err := execentry.Parse(string(execentry.Self), exec.Args, execentry.EntryEnv(nil, exec))
			u.tunnelled = err == nil && inv.Common.Tunnel.Bastion != ""
		}
		x.byCluster[u.cluster] = append(x.byCluster[u.cluster], u)
		x.byUser[u.user] = append(x.byUser[u.user], u)
	}
	return x
}

func (x existing) isTunnelled(cluster string) bool {
	return slices.ContainsFunc(x.byCluster[cluster], func(u contextRef) bool { return u.tunnelled })
}

// reconcile checks the entries, and gives a port to those that need one.
func (x existing) reconcile(entries []Entry, choose PortChooser) error {
	for i, e := range entries {
		if err := x.checkOtherContexts(e); err != nil {
			return err
		}
		if e.hasBastion() && e.ProxyURL == "" && x.isTunnelled(e.Cluster) {
			entries[i].ProxyURL = x.Clusters[e.Cluster].ProxyURL // a tunnel keeps its port
		}
	}
	var taken []string
	for _, cluster := range x.Clusters {
		if cluster.ProxyURL != "" {
			taken = append(taken, cluster.ProxyURL)
		}
	}
	return finish(entries, taken, choose)
}

func (x existing) checkOtherContexts(e Entry) error {
	user := orZero(x.AuthInfos[e.User])
	if execentry.StaticCredential(user) != "" || user.Password != "" || user.AuthProvider != nil && user.AuthProvider.Name != "gcp" {
		return token.ErrConfig.Errorf("the user %q in %s has credentials of its own, which would be lost", e.User, user.LocationOfOrigin).
			WithRemedy("choose another name with --user-alias, or delete that user first")
	}
	aliasChanges := e.User != e.Cluster && !slices.Equal(orZero(user.Exec).Args, e.Invocation.Args())
	joinsUser := orZero(x.Contexts[e.Context]).AuthInfo != e.User
	for _, u := range x.byUser[e.User] {
		switch {
		case aliasChanges && u.context != e.Context && u.cluster != e.Cluster:
			return token.ErrConfig.Errorf("the context %q needs the user %q for another cluster", u.context, e.User).
				WithRemedy("choose another name with --user-alias")
		case joinsUser && user.Exec != nil && !sameIdentity(user.Exec, e.Invocation):
			return token.ErrConfig.Errorf("the context %q shares the user %q, and would sign in as someone else", u.context, e.User).
				WithRemedy("to keep both, name a new user with --user-alias; to change that context, give %s", shellword.Join("--alias", u.context))
		}
	}
	for _, u := range x.byCluster[e.Cluster] {
		if u.context != e.Context && u.user != e.User && u.tunnelled != e.hasBastion() {
			return token.ErrConfig.Errorf("the context %q shares the cluster %q and its proxy-url, so both or neither must have a bastion", u.context, e.Cluster).
				WithRemedy("delete that context first, or use another file with --kubeconfig")
		}
	}
	return nil
}

// sameIdentity reports whether inv asks for the identity that exec does.
func sameIdentity(exec *clientcmdapi.ExecConfig, inv execentry.Invocation) bool {
	env := execentry.EntryEnv(nil, exec)
	// Our own binary may have any name; a wrapper's arguments do not parse.
	old, err := execentry.Parse(string(cmp.Or(execentry.ProgramOf(exec.Command), execentry.Self)), exec.Args, env)
	old.Env = env
	return err == nil && old.Cloud == inv.Cloud && clouds.For(inv.Cloud).SameIdentity(old, inv)
}

// withOwnSettings adds what the user has set by hand in the entries that are
// replaced: a proxy, and variables. They stay out of reports, as they may be secret.
func (x existing) withOwnSettings(entries []Entry) []Entry {
	entries = slices.Clone(entries)
	for i := range entries {
		e := &entries[i]
		if exec := orZero(x.AuthInfos[e.User]).Exec; exec != nil {
			e.Invocation.Env = slices.Concat(keptVariables(execentry.EntryEnv(nil, exec)), e.Invocation.Env)
		}
		if e.ProxyURL == "" && !x.isTunnelled(e.Cluster) {
			e.ProxyURL = orZero(x.Clusters[e.Cluster]).ProxyURL
		}
	}
	return entries
}

// keptVariables drops the variables that could select an identity or a tunnel.
func keptVariables(env environ.Env) environ.Env {
	known := clouds.Variables()
	return slices.DeleteFunc(slices.Clone(env), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		traits, listed := known.Lookup(name)
		return listed && traits&cloud.Kept == 0
	})
}
