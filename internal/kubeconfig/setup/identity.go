package setup

import (
	"slices"
	"strings"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/entry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
)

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
