// Package entry is the one reader of an exec entry. The plugin, its other commands
// and the library all use it, so they cannot disagree on who an entry signs in as.
package entry

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/ekscmd"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gkecmd"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/execcred"
)

// Clouds returns every cloud. Code elsewhere never compares a cloud's name.
func Clouds() []*cloud.Cloud { return []*cloud.Cloud{ekscmd.Cloud, gkecmd.Cloud} }

// Variables returns the variables of every cloud, and our own.
func Variables() cloud.Variables {
	vars := cloud.Variables{
		{Name: execcred.EnvVar, Traits: cloud.Kept | cloud.Harmless}, // Pulumi sets it, and client-go overwrites it
		{Name: environ.Require, Traits: cloud.Identity | cloud.Harmless},
		{Name: environ.Principal, Traits: cloud.Identity | cloud.Harmless},
		{Name: "KUBE_CLOUD_AUTH_CACHE", Traits: cloud.Harmless},
		{Name: "KUBE_CLOUD_AUTH_CACHE_OPAQUE", Traits: cloud.Harmless},
		{Name: "KUBE_CLOUD_AUTH_LOGIN", Traits: cloud.Harmless},
		{Name: "KUBE_CLOUD_AUTH_TIMEOUT", Traits: cloud.Harmless},
		{Name: "KUBE_CLOUD_AUTH_*"},
	}
	for _, c := range Clouds() {
		vars = slices.Concat(vars, c.Variables)
	}
	return vars
}

// Replacing returns the cloud that reads the arguments of another plugin, or nil.
func Replacing(program execentry.Program) *cloud.Cloud {
	for _, c := range Clouds() {
		if slices.Contains(c.Replaces, program) {
			return c
		}
	}
	return nil
}

// Parse reads the arguments of this program, or of one that it replaces. The
// environment supplies the flags that have variables. Its errors are those of
// [cloud.Cloud.Parse].
func Parse(program execentry.Program, args []string, env environ.Env) (inv cloud.Invocation, err error) {
	if c := Replacing(program); c != nil {
		return c.Parse(program, args, env)
	}
	for _, c := range Clouds() {
		if inv, err = c.Parse(execentry.Self, args, env); !errors.Is(err, execentry.ErrOtherCommand) {
			break
		}
	}
	return inv, err
}

// PluginOf returns what exec runs in the end.
func PluginOf(exec *clientcmdapi.ExecConfig) execentry.Plugin {
	var others []execentry.Program
	for _, c := range Clouds() {
		others = append(others, c.Replaces...)
	}
	return execentry.PluginOf(exec, others)
}

// An Entry is the meaning of an exec entry.
type Entry struct {
	// Invocation has no Program unless the plugin is ours, or one that we replace.
	cloud.Invocation
	Plugin execentry.Plugin

	// Environ is the plugin's environment: the shell's variables, and then the entry's.
	Environ environ.Env

	// Request is what client-go would tell the plugin. Only [Follow] sets it.
	Request execcred.Request
}

// Read says what exec asks its plugin for, even behind a wrapper. That suits showing
// or rewriting the entry; to sign in as it, use [Follow].
func Read(exec *clientcmdapi.ExecConfig, shell environ.Env) (e Entry, err error) {
	if e.Plugin = PluginOf(exec); e.Plugin.Program != execentry.Self && Replacing(e.Plugin.Program) == nil {
		program, _, _ := strings.Cut(exec.Command, " ") // the rest may be arguments, and secret
		return e, execentry.Unsupported("%q is not a plugin that %s replaces", program, execentry.Self).
			WithRemedy("if it wraps such a plugin, change that word by hand")
	}
	if e.Plugin.MayBeScript && e.Plugin.Program != execentry.Self {
		return e, execentry.Unsupported("%s is a script: %w", e.Plugin.Exec.Command, ErrWrapped).
			WithRemedy("change the script by hand, or give the entry the real program's path")
	}
	e.Environ = execentry.Env(shell, e.Plugin.Exec)
	e.Invocation, err = Parse(e.Plugin.Program, e.Plugin.Exec.Args, e.Environ)
	return e, err
}

// The reasons that [Follow] refuses a user. Each also matches [errors.ErrUnsupported].
var (
	ErrNoExec  = errors.New("it does not sign in through an exec entry")
	ErrWrapped = errors.New("it runs its plugin through a wrapper, which may choose the identity")
)

// Follow is [Read] for a caller that signs in as the user, in place of its plugin.
// This is the one rule of trust: the entry's arguments and variables count as they
// would under kubectl, helpers included, and its command is never run. The cluster may be nil.
func Follow(user *clientcmdapi.AuthInfo, cluster *clientcmdapi.Cluster, shell environ.Env) (Entry, error) {
	if user.Exec == nil || user.AuthProvider != nil || OwnCredentials(user) != "" {
		return Entry{}, execentry.Unsupported("%w", ErrNoExec)
	}
	exec := *user.Exec
	if cluster != nil { // as clientcmd completes an entry
		exec.Config = cluster.Extensions["client.authentication.k8s.io/exec"]
	}
	e, err := Read(&exec, shell)
	if !e.Plugin.IsDirect() {
		return Entry{}, execentry.Unsupported("%w", ErrWrapped)
	}
	e.Request = execcred.Request{APIVersion: exec.APIVersion, NoStdin: exec.InteractiveMode == clientcmdapi.NeverExecInteractiveMode}
	if cluster != nil && exec.ProvideClusterInfo {
		e.Request.Server, e.Request.ProxyURL = cluster.Server, cluster.ProxyURL
	}
	return e, err
}

// OwnCredentials names what a user signs in with that no plugin of ours can take the
// place of, or returns "". client-go prefers it to an exec entry.
func OwnCredentials(user *clientcmdapi.AuthInfo) string {
	switch {
	case user.Token != "":
		return "token"
	case user.TokenFile != "":
		return "tokenFile"
	case user.Username != "" || user.Password != "":
		return "username and password"
	case user.ClientCertificate != "" || len(user.ClientCertificateData) > 0:
		return "client certificate"
	case user.AuthProvider != nil:
		if config, _, _ := ReadAuthProvider(user.AuthProvider); config == nil {
			return "auth-provider"
		}
	}
	return ""
}

// ReadAuthProvider returns our configuration for the identity that an auth-provider
// gives, and the command that it ran, if any. The Config is nil if it is no cloud's.
func ReadAuthProvider(provider *clientcmdapi.AuthProviderConfig) (_ cloud.Config, command string, _ error) {
	return gkecmd.ParseAuthProvider(provider) // no other cloud had one
}

// Translate returns our own request for the identity that another plugin's entry, or
// an auth-provider, gives in any shell.
func Translate(user *clientcmdapi.AuthInfo, shell environ.Env) (inv cloud.Invocation, err error) {
	switch {
	case user.Exec != nil && user.AuthProvider != nil:
		return inv, errors.New("it has both exec and auth-provider, which client-go refuses")
	case user.Exec == nil:
		inv.Config, _, err = ReadAuthProvider(user.AuthProvider)
		return inv, err
	}
	// client-go finds a relative command beside the kubeconfig.
	exec := *user.Exec
	if !filepath.IsAbs(exec.Command) && strings.ContainsRune(exec.Command, filepath.Separator) {
		exec.Command = filepath.Join(shell.Abs(filepath.Dir(user.LocationOfOrigin)), exec.Command)
	}
	e, err := Read(&exec, nil)
	if err != nil {
		return inv, err
	}
	if !slices.Contains([]string{execcred.V1, execcred.V1beta1, execcred.V1alpha1}, user.Exec.APIVersion) {
		return inv, fmt.Errorf("its apiVersion %q is unknown", user.Exec.APIVersion)
	}
	// The shell of the moment is no part of the entry, and we would not read these from it.
	for _, variable := range shell {
		if name, _, _ := strings.Cut(variable, "="); e.Config.Cloud().Variables.Has(name, cloud.Flag) {
			if inherited, _ := Read(user.Exec, environ.Env{variable}); !slices.Equal(inherited.Config.Args(), e.Config.Args()) {
				return inv, fmt.Errorf("its identity comes from %s in the shell; give that as a flag first", name)
			}
		}
	}
	return e.Invocation, nil
}
