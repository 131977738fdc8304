package setup

import (
	"cmp"
	"context"
	"encoding/json"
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
// signs in differently, unless the plan says that the user asked for that.
func (r *Result) edit(ctx context.Context, e kubeconfig.Editor, change func(*plan)) (p *plan, err error) {
	e.Check = func(before, after *clientcmdapi.Config) error {
		p.after = after
		*r = Result{DryRun: e.DryRun, IdentityChanges: []IdentityChange{}}
		for _, name := range sortedKeys(after.Contexts) {
			old, now := before.Contexts[name], after.Contexts[name]
			if old == nil {
				continue
			}
			was, is := orZero(before.AuthInfos[old.AuthInfo]), orZero(after.AuthInfos[now.AuthInfo])
			if reflect.DeepEqual(was, is) || identityOf(was) == identityOf(is) {
				continue
			}
			c := IdentityChange{name, describeUser(was), describeUser(is), now.AuthInfo}
			if c.Before == c.After {
				c.After += ", with other variables or an ID that is not shown"
			}
			if !p.anyIdentity && !p.newIdentity[name] {
				return token.ErrConfig.Errorf("the context %q in %s would sign in with %s, in place of %s", name, now.LocationOfOrigin, c.After, c.Before).
					WithRemedy("if another file in KUBECONFIG defines the same names, rename or remove them there first, with --kubeconfig FILE")
			}
			r.IdentityChanges = append(r.IdentityChanges, c)
		}
		return nil
	}
	r.Files, err = e.Edit(ctx, func(files []*kubeconfig.File) error {
		p = newPlan(kubeconfig.Merge(files), files, e.Env)
		change(p)
		if p.err != nil {
			return p.err
		}
		return p.apply()
	})
	return p, err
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
	if inv.Config == nil {
		return ""
	}
	var words []string
	for _, variable := range identityVariables(inv.Env) {
		name, value, _ := strings.Cut(variable, "=")
		if !isShowable(name, value) {
			value = masked
		}
		if value != "" {
			words = append(words, name+"="+value)
		}
	}
	return shellword.Join(append(words, maskArgs(inv.Config.WithoutCluster().Args())...)...)
}

func identityVariables(env environ.Env) environ.Env {
	env = filterVariables(env, isIdentity)
	name := func(variable string) string { return strings.SplitN(variable, "=", 2)[0] }
	slices.SortStableFunc(env, func(a, b string) int { return strings.Compare(name(a), name(b)) }) // the last of a name wins
	return env
}

func hasTrait(variable string, trait cloud.Trait) bool { return entry.Variables().Has(variable, trait) }

func isIdentity(name, _ string) bool { return hasTrait(name, cloud.Identity) }

// isShowable is false for a variable that could hold a secret.
func isShowable(name, value string) bool {
	return value == "" || hasTrait(name, cloud.Path|cloud.Harmless)
}

// isKept is false for a variable that could select an identity or a tunnel.
func isKept(name, _ string) bool {
	traits, listed := entry.Variables().Lookup(name)
	return !listed || traits&cloud.Kept != 0
}

// hasSecretIdentity reports whether env may hold credentials, such as AWS keys.
func hasSecretIdentity(env environ.Env) bool {
	identity := identityVariables(env)
	return len(filterVariables(identity, isShowable)) < len(identity) || env.Get(environ.SSHKeyData) != ""
}

func filterVariables(env environ.Env, keep func(name, value string) bool) (kept environ.Env) {
	for _, variable := range env {
		if name, value, _ := strings.Cut(variable, "="); keep(name, value) {
			kept = append(kept, variable)
		}
	}
	return kept
}

func hasOwnCredentials(user *clientcmdapi.AuthInfo) bool { return entry.OwnCredentials(user) != "" }

// holdsSecret reports whether a user may have the only copy of its credentials.
func holdsSecret(user *clientcmdapi.AuthInfo) bool {
	return hasOwnCredentials(user) || user.Exec != nil && hasSecretIdentity(execentry.Env(nil, entry.PluginOf(user.Exec).Exec))
}
