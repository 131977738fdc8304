package setup

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/entry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// An IdentityChange is a context that signs in differently after an edit. It holds no secret.
type IdentityChange struct {
	Context string `json:"context"`
	Before  string `json:"before"`
	After   string `json:"after"`

	user string
}

// A Result is what every edit reports.
type Result struct {
	DryRun          bool                 `json:"dryRun"`
	IdentityChanges []IdentityChange     `json:"identityChanges"`
	Files           []kubeconfig.Written `json:"files"`
}

// edit is the one way to write a kubeconfig. It refuses a result in which a context
// signs in differently, unless asked reports that the user asked for that.
func edit(ctx context.Context, e kubeconfig.Editor, asked func(context string) bool, plan func([]*kubeconfig.File) error) (result Result, err error) {
	e.Check = func(before, after *clientcmdapi.Config) error {
		result.IdentityChanges = []IdentityChange{}
		for _, name := range slices.Sorted(maps.Keys(before.Contexts)) {
			now := after.Contexts[name]
			if now == nil {
				continue
			}
			was, is := orZero(before.AuthInfos[before.Contexts[name].AuthInfo]), orZero(after.AuthInfos[now.AuthInfo])
			if reflect.DeepEqual(was, is) || identityOf(was) == identityOf(is) {
				continue
			}
			change := IdentityChange{name, describeUser(was), describeUser(is), now.AuthInfo}
			if change.Before == change.After {
				change.After += ", with other variables or an ID that is not shown"
			}
			if !asked(name) {
				return token.ErrConfig.Errorf("the context %q in %s would sign in with %s, in place of %s", name, now.LocationOfOrigin, change.After, change.Before).
					WithRemedy("if another file in KUBECONFIG defines the same names, rename or remove them there first, with --kubeconfig FILE")
			}
			result.IdentityChanges = append(result.IdentityChanges, change)
		}
		return nil
	}
	result.DryRun = e.DryRun
	result.Files, err = e.Edit(ctx, plan)
	return result, err
}

// identityOf returns text that is the same for two users only if they sign in alike in
// every shell, whichever plugin does it. So one that follows the shell's profile differs
// from one that pins it. The text may hold secrets.
func identityOf(user *clientcmdapi.AuthInfo) string {
	rest := *user
	rest.Extensions = nil
	var words []string
	if inv, wrapper, ok := readUser(user); ok {
		words = slices.Concat([]string{inv.CloudName()}, identityVariables(inv.Env), inv.Config.WithoutCluster().Args())
		if wrapper != nil {
			args, _ := wrapper.Args("PLUGIN", nil)
			words = slices.Concat(words, []string{user.Exec.Command}, args)
		}
		rest.Exec, rest.AuthProvider = nil, nil
	}
	text, _ := json.Marshal(rest)
	return shellword.Join(words...) + string(text)
}

// readUser returns our own request for what a user asks of its plugin, with all of its variables.
func readUser(user *clientcmdapi.AuthInfo) (_ cloud.Invocation, _ *execentry.Wrapper, ok bool) {
	switch {
	case user.Exec != nil && user.AuthProvider == nil:
		e, err := entry.Read(user.Exec, nil)
		e.Env = e.Environ
		return e.Invocation, e.Plugin.Wrapper, err == nil
	case user.Exec == nil && user.AuthProvider != nil:
		config, _, err := entry.ReadAuthProvider(user.AuthProvider)
		return cloud.Invocation{Config: config}, nil, err == nil
	}
	return cloud.Invocation{}, nil, false
}

// describeUser says who a user signs in as, with no secret.
func describeUser(user *clientcmdapi.AuthInfo) string {
	text := "no credentials"
	switch inv, wrapper, ok := readUser(user); {
	case hasOwnCredentials(user):
		text = "its own " + entry.OwnCredentials(user)
	case ok && wrapper == nil:
		text = cmp.Or(describeIdentity(inv), "the shell's identity")
	case user.Exec != nil:
		program, _, _ := strings.Cut(user.Exec.Command, " ")
		text = "what " + program + " chooses"
	}
	return strings.TrimSuffix(text+", as "+user.Impersonate, ", as ")
}

// describeIdentity writes inv's identity as it would be typed, with no secret.
func describeIdentity(inv cloud.Invocation) string {
	var words []string
	for _, variable := range withoutEmpty(identityVariables(inv.Env)) {
		if name, _, _ := strings.Cut(variable, "="); hasSecretIdentity(environ.Env{variable}) {
			variable = name + "=" + string(masked)
		}
		words = append(words, variable)
	}
	return shellword.Join(append(words, maskArgs(inv.Config.WithoutCluster().Args())...)...)
}

func identityVariables(env environ.Env) environ.Env {
	env = filterVariables(env, func(traits cloud.Trait, _ bool) bool { return traits&cloud.Identity != 0 })
	name := func(variable string) string { return strings.SplitN(variable, "=", 2)[0] }
	slices.SortStableFunc(env, func(a, b string) int { return strings.Compare(name(a), name(b)) }) // the last of a name wins
	return env
}

// keptVariables drops the variables that could select an identity or a tunnel.
func keptVariables(env environ.Env) environ.Env {
	return filterVariables(env, func(traits cloud.Trait, listed bool) bool { return !listed || traits&cloud.Kept != 0 })
}

// showableVariables drops the variables that could hold a secret.
func showableVariables(env environ.Env) environ.Env {
	return slices.DeleteFunc(slices.Clone(env), func(variable string) bool {
		name, value, _ := strings.Cut(variable, "=")
		return value != "" && !entry.Variables().Has(name, cloud.Path|cloud.Harmless)
	})
}

// hasSecretIdentity reports whether env may hold credentials, such as AWS keys.
func hasSecretIdentity(env environ.Env) bool {
	identity := identityVariables(env)
	return len(showableVariables(identity)) < len(identity) || env.Get(environ.SSHKeyData) != ""
}

func filterVariables(env environ.Env, keep func(traits cloud.Trait, listed bool) bool) environ.Env {
	return slices.DeleteFunc(slices.Clone(env), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return !keep(entry.Variables().Lookup(name))
	})
}

func hasOwnCredentials(user *clientcmdapi.AuthInfo) bool { return entry.OwnCredentials(user) != "" }

// holdsSecret reports whether a user may have the only copy of its credentials.
func holdsSecret(user *clientcmdapi.AuthInfo) bool {
	return hasOwnCredentials(user) || user.Exec != nil && hasSecretIdentity(execentry.Env(nil, entry.PluginOf(user.Exec).Exec))
}
