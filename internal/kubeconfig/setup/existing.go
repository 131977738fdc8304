package setup

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/entry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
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
	tunnel                 execentry.Tunnel
}

func (ref contextRef) isTunnelled() bool { return ref.tunnel.Bastion != "" }

func indexContexts(config *clientcmdapi.Config) existing {
	x := existing{config, map[string][]contextRef{}, map[string][]contextRef{}}
	for _, name := range slices.Sorted(maps.Keys(config.Contexts)) {
		context := config.Contexts[name]
		ref := contextRef{context: name, cluster: context.Cluster, user: context.AuthInfo}
		if exec := x.user(ref.user).Exec; exec != nil && orZero(config.Clusters[ref.cluster]).ProxyURL != "" {
			// Whatever the binary is called, --bastion is ours.
			exec = entry.PluginOf(exec).Exec
			if inv, err := entry.Parse(execentry.Self, exec.Args, execentry.Env(nil, exec)); err == nil {
				ref.tunnel = inv.Common.Tunnel
			}
		}
		x.byCluster[ref.cluster] = append(x.byCluster[ref.cluster], ref)
		x.byUser[ref.user] = append(x.byUser[ref.user], ref)
	}
	return x
}

// user returns an empty user for one that is not defined.
func (x existing) user(name string) *clientcmdapi.AuthInfo { return orZero(x.AuthInfos[name]) }

// tunnelOf returns the tunnel that a cluster's proxy-url leads to, if any.
func (x existing) tunnelOf(cluster string) (execentry.Tunnel, bool) {
	for _, ref := range x.byCluster[cluster] {
		if ref.isTunnelled() {
			return ref.tunnel, true
		}
	}
	return execentry.Tunnel{}, false
}

// chooseUser returns a name under which e's user can be written without changing
// who another context signs in as. The reserved names are those of all the entries
// that are being added.
func (x existing) chooseUser(e Entry, reserved map[string]bool) (string, error) {
	// "add --all" names a user after its context. Writing another would leave that one unused.
	if refs := x.byUser[e.Context]; !e.userNamed && len(refs) == 1 && refs[0].context == e.Context && refs[0].cluster == e.Cluster &&
		runsUs(x.user(e.Context).Exec) && !hasOwnCredentials(x.user(e.Context)) {
		return e.Context, nil
	}
	if user := x.user(e.User); hasOwnCredentials(user) {
		return "", token.ErrConfig.Errorf("the user %q in %s has credentials of its own, which would be lost", e.User, user.LocationOfOrigin).
			WithRemedy("choose another name with --user-alias, or delete that user first")
	}
	other, taken := x.otherContextOf(e.User, e)
	switch {
	case !taken:
		return e.User, nil
	case e.userNamed && other.cluster != e.Cluster:
		return "", token.ErrConfig.Errorf("the context %q needs the user %q for another cluster", other.context, e.User).
			WithRemedy("choose another name with --user-alias")
	case e.userNamed:
		return "", token.ErrConfig.Errorf("the context %q shares the user %q, and would sign in as someone else", other.context, e.User).
			WithRemedy("choose another name with --user-alias, or leave that flag out")
	}
	present := orZero(x.Contexts[e.Context]).AuthInfo
	for n, name := 2, e.Context; ; n, name = n+1, e.Context+"-"+strconv.Itoa(n) {
		_, taken := x.otherContextOf(name, e)
		if !taken && !reserved[name] && (x.AuthInfos[name] == nil || name == present && !hasOwnCredentials(x.user(name))) {
			return name, nil
		}
	}
}

// otherContextOf returns a context besides e's whose identity would change if e's
// user were written under name.
func (x existing) otherContextOf(name string, e Entry) (contextRef, bool) {
	// A command that we do not know could be a script that chooses the identity.
	old := orZero(x.user(name).Exec).Command
	sameProgram := old == e.Command || isPlugin(old) && isPlugin(e.Command)
	same := sameProgram && sameIdentity(x.user(name), e.Invocation)
	for _, ref := range x.byUser[name] {
		// The user also decides which bastion leads to another context's cluster.
		ref.tunnel.Server, ref.tunnel.ProxyURL = "", ""
		if ref.context != e.Context && (!same || ref.cluster != e.Cluster && ref.tunnel != e.Invocation.Common.Tunnel) {
			return ref, true
		}
	}
	return contextRef{}, false
}

// servesOtherClusters reports whether e's user is also that of another cluster.
func (x existing) servesOtherClusters(e Entry) bool {
	return slices.ContainsFunc(x.byUser[e.User], func(ref contextRef) bool { return ref.context != e.Context && ref.cluster != e.Cluster })
}

// assignPorts gives a port to each entry that has a bastion and lacks one, and
// validates them all.
func (x existing) assignPorts(entries []Entry, choose PortChooser) error {
	for i, e := range entries {
		if _, tunnelled := x.tunnelOf(e.Cluster); tunnelled && e.hasBastion() && e.ProxyURL == "" {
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

// withoutSettings clears the flags that are known to have no effect on who signs
// in. Any other flag, including one that is added later, counts as identity.
func withoutSettings(inv cloud.Invocation) cloud.Invocation {
	c := &inv.Common
	c.Cache, c.CacheDir, c.CacheOpaque, c.Refresh, c.Login = "", "", false, false, ""
	c.Timeout, c.TokenOnly, c.Verbose, c.Tunnel = 0, false, false, execentry.Tunnel{}
	return inv
}

// sameIdentity reports whether user and inv sign in alike in every shell. So an
// entry that follows the shell's profile differs from one that pins it.
func sameIdentity(user *clientcmdapi.AuthInfo, inv cloud.Invocation) bool {
	old, ok := direct(user)
	return ok && slices.Equal(withoutSettings(old).Args(), withoutSettings(inv).Args()) &&
		slices.Equal(identityVariables(execentry.Env(nil, user.Exec)), identityVariables(inv.Env))
}

// describeIdentity writes inv's identity as it would be typed, with no secret.
func describeIdentity(inv cloud.Invocation) string {
	words := identityVariables(inv.Env)
	inv.Config = inv.Config.WithoutCluster()
	return shellword.Join(append(words, maskArgs(withoutSettings(inv).Args()[1:])...)...)
}

func identityVariables(env environ.Env) environ.Env {
	env = filterVariables(env, func(traits cloud.Trait, _ bool) bool { return traits&cloud.Identity != 0 })
	slices.Sort(env)
	return env
}

// keptVariables drops the variables that could select an identity or a tunnel.
func keptVariables(env environ.Env) environ.Env {
	return filterVariables(env, func(traits cloud.Trait, listed bool) bool { return !listed || traits&cloud.Kept != 0 })
}

// showableVariables drops the variables that could hold a secret.
func showableVariables(env environ.Env) environ.Env {
	return filterVariables(env, func(traits cloud.Trait, _ bool) bool { return traits&(cloud.Path|cloud.Harmless) != 0 })
}

// hasSecretIdentity reports whether env may hold credentials, such as AWS keys.
func hasSecretIdentity(env environ.Env) bool {
	identity := identityVariables(env)
	return len(showableVariables(identity)) < len(identity)
}

func filterVariables(env environ.Env, keep func(traits cloud.Trait, listed bool) bool) environ.Env {
	known := entry.Variables()
	return slices.DeleteFunc(slices.Clone(env), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return !keep(known.Lookup(name))
	})
}

func hasOwnCredentials(user *clientcmdapi.AuthInfo) bool { return entry.OwnCredentials(user) != "" }

// needsCacheOpaque reports whether inv is cached only with that flag in env.
func needsCacheOpaque(inv cloud.Invocation, env environ.Env, files *safefile.Memo) bool {
	snapshot, err := inv.Config.Snapshot(cloud.Options{Common: inv.Common, Env: env, Files: files})
	return err == nil && snapshot.NeedsCacheOpaque()
}

// direct returns what a user asks of a plugin that it runs with no wrapper.
func direct(user *clientcmdapi.AuthInfo) (cloud.Invocation, bool) {
	if user.Exec == nil {
		return cloud.Invocation{}, false
	}
	e, err := entry.Read(user.Exec, nil)
	return e.Invocation, err == nil && e.Plugin.Wrapper == nil
}
