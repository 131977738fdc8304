package setup

import (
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

// withoutSettings clears the flags that are known to have no effect on who signs
// in. Any other flag, including one that is added later, counts as identity.
func withoutSettings(inv execentry.Invocation) execentry.Invocation {
	c := &inv.Common
	c.Cache, c.CacheDir, c.CacheOpaque, c.Refresh, c.Login = "", "", false, false, ""
	c.Timeout, c.TokenOnly, c.Verbose, c.Tunnel = 0, false, false, execentry.Tunnel{}
	return inv
}

// sameIdentity reports whether user and inv sign in alike in every shell. So an
// entry that follows the shell's profile differs from one that pins it.
func sameIdentity(user *clientcmdapi.AuthInfo, inv execentry.Invocation) bool {
	if user.Exec == nil {
		return false
	}
	old, err := translated(user, nil)
	return err == nil && slices.Equal(withoutSettings(old).Args(), withoutSettings(inv).Args()) &&
		slices.Equal(identityVariables(execentry.EntryEnv(nil, user.Exec)), identityVariables(inv.Env))
}

// describeIdentity writes inv's identity as it would be typed, with no secret.
func describeIdentity(inv execentry.Invocation) string {
	words := identityVariables(inv.Env)
	return shellword.Join(append(words, maskArgs(withoutSettings(inv).WithoutCluster().Args()[1:])...)...)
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
	known := clouds.Variables()
	return slices.DeleteFunc(slices.Clone(env), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return !keep(known.Lookup(name))
	})
}

func hasOwnCredentials(user *clientcmdapi.AuthInfo) bool {
	return execentry.StaticCredential(user) != "" || user.Password != "" || user.AuthProvider != nil && user.AuthProvider.Name != "gcp"
}

// A cacheAdvisor remembers its answers, as each reads the cloud's configuration
// and many entries have the same identity.
type cacheAdvisor map[token.Key]bool

// opaqueHelps reports whether inv is cached only with --cache-opaque, given the
// entry's own variables.
func (a cacheAdvisor) opaqueHelps(inv execentry.Invocation, shell, own environ.Env) bool {
	inv.Common.Tunnel = execentry.Tunnel{} // its ends differ for each cluster
	key := token.NewKey(slices.Concat(inv.WithoutCluster().Args(), own)...)
	if _, known := a[key]; !known {
		a[key] = clouds.For(inv.Cloud).CacheOpaqueHelps(cloud.Request{Invocation: inv, Env: shell.With(own...)})
	}
	return a[key]
}
