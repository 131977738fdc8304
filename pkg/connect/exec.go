package connect

import (
	"cmp"
	"context"
	"errors"
	"os"
	"reflect"
	"strings"

	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/entry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/source"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/tunnel"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/bastion"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/execcred"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// FromRESTConfig returns a connection that signs in as client-go would with cfg,
// which it does not change. It uses no network.
//
// An exec entry for kube-cloud-auth, "aws eks get-token", aws-iam-authenticator
// or gke-gcloud-auth-plugin is served in this process, and so is its SSH bastion.
// Anything else is left to client-go: other credentials, another program, a flag
// that cannot be honoured, an ssm:// bastion, and an entry that has to interact
// with the user, for an MFA code or because it says "always". [Conn.InProcess] says
// which it was. As with client-go, a mistake in the entry fails the first request.
//
// Trust cfg as you would trust a script, even if its command is never started.
// An exec entry chooses among this host's identities, files and credential
// helpers, and cfg chooses the server that gets the token.
//
// Of opts, only Store, OnEvent, Logger and Helpers may be set.
func FromRESTConfig(ctx context.Context, cfg *rest.Config, opts Options) (*Conn, error) {
	others := opts
	others.Store, others.OnEvent, others.Logger, others.Helpers = nil, nil, nil, nil
	switch {
	case cfg == nil:
		return nil, remedy.InText(token.ErrConfig.Errorf("the rest.Config is nil").WithRemedy("pass the one that clientcmd returned"))
	case !reflect.ValueOf(others).IsZero():
		return nil, remedy.InText(token.ErrConfig.Errorf("the options choose an identity or a route, but a rest.Config has its own").
			WithRemedy("give FromRESTConfig only Store, OnEvent, Logger and Helpers, or use connect.Open"))
	}
	opts = opts.withDefaults()
	conn, err := inProcess(ctx, cfg, opts)
	switch {
	case errors.Is(err, errors.ErrUnsupported):
		opts.Logger.DebugContext(ctx, "leaving the sign-in to client-go", "because", err)
		same := *cfg // rest.CopyConfig would write to the caller's ExecProvider
		return &Conn{Config: &same}, nil
	case err != nil:
		// Terraform configures a provider with empty values for those that a plan lacks.
		return newConn(cfg, source.Fresh(func() (token.Renewer, error) { return nil, err }), nil)
	}
	return conn, nil
}

// inProcess fails with [errors.ErrUnsupported] if only client-go can serve cfg.
func inProcess(ctx context.Context, cfg *rest.Config, opts Options) (*Conn, error) {
	e, err := entry.Follow(&clientcmdapi.AuthInfo{
		Exec: cfg.ExecProvider, AuthProvider: cfg.AuthProvider, Token: cfg.BearerToken, TokenFile: cfg.BearerTokenFile,
		Username: cfg.Username, Password: cfg.Password, ClientCertificate: cfg.CertFile, ClientCertificateData: cfg.CertData,
	}, nil, os.Environ())
	if cfg.ExecProvider != nil && !wouldRunPlugin(cfg) {
		return nil, execentry.Unsupported("client-go would not run the plugin")
	}
	if err != nil {
		return nil, err
	}
	inv, env := e.Invocation, e.Environ
	route := &inv.Common.Tunnel
	switch {
	case strings.Contains(route.Bastion, "://"):
		return nil, execentry.Unsupported("the bastion is not an SSH server")
	case inv.Common.Login == execentry.LoginAlways || cfg.ExecProvider.InteractiveMode == clientcmdapi.AlwaysExecInteractiveMode:
		return nil, execentry.Unsupported("the entry asks to be interactive")
	}
	route.Server = cmp.Or(route.Server, cfg.Host) // gives the region, if nothing else does

	store, opaque := opts.sharing(nil, env)
	inv.Common.CacheOpaque = inv.Common.CacheOpaque || opaque
	shared := cloud.Options{Common: inv.Common, Env: env, Logger: opts.Logger, Helpers: opts.Helpers, Store: store, SaveLogins: true}
	switch snapshot, err := inv.Config.Snapshot(shared); {
	case errors.Is(err, errors.ErrUnsupported):
		return nil, err
	case err == nil && snapshot.NeedsPrompt():
		// The entry's own command can prompt, or may have a session from an earlier prompt.
		return nil, execentry.Unsupported("signing in needs a prompt")
	}
	src, err := inv.Config.Source(shared) // any other error of the snapshot is the first request's to report
	if err != nil {
		return nil, err
	}
	var dialer *bastion.Dialer
	if route.Bastion != "" {
		dialer, err = tunnel.NewSSHDialer(ctx, tunnel.Config{Flags: *route, Env: env, Timeout: inv.Common.Timeout, Logger: opts.Logger})
		if err != nil {
			return nil, err
		}
	}
	return newConn(cfg, opts.cached(src, store), dialer)
}

// wouldRunPlugin reports whether client-go accepts the exec entry. clientcmd drops
// all credentials for http.
func wouldRunPlugin(cfg *rest.Config) bool {
	if v := cfg.ExecProvider.APIVersion; !rest.IsConfigTransportTLS(*cfg) || v != execcred.V1 && v != execcred.V1beta1 {
		return false
	}
	// Newer versions of client-go can forbid a plugin, and older ones lack the field.
	policy := reflect.ValueOf(*cfg.ExecProvider).FieldByName("PluginPolicy")
	return !policy.IsValid() || policy.IsZero()
}
