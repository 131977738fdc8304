package gkecmd

import (
	"strings"

	"github.com/spf13/pflag"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/creds"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/oidc"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// config implements [cloud.Config].
type config struct{ gcpconfig.Config }

// BindFlags implements [cloud.Cloud].
func (Cloud) BindFlags(fs *pflag.FlagSet) { new(config).bind(fs) }

func (c *config) bind(fs *pflag.FlagSet) {
	fs.Var(execentry.OneOf(&c.Config.Login, "auto", "gcloud", "adc", "terraform"), "source", "whose login to use: auto (the default), gcloud, adc or terraform")
	fs.StringVar(&c.Account, "account", "", "use the gcloud login of this `email` address")
	fs.StringVar(&c.Project, "project", "", "Google Cloud `project`, as for gcloud")
	fs.Var(execentry.CommaList(&c.Impersonate), "impersonate-service-account", "act as the last service account in this list, through the others")
	execentry.BindOIDC(fs, &c.OIDC, &c.OIDCAudience)
	fs.StringVar(&c.WorkloadIdentityProvider, "workload-identity-provider", "", "the full `name` of the provider that accepts the token of --oidc")
	execentry.Strict(fs, "source", "account", "impersonate-service-account", "workload-identity-provider")
}

func (c config) Args() []string {
	var bound config // binding resets the fields, so they are filled in afterwards
	fs := execentry.NewFlagSet()
	bound.bind(fs)
	bound = c
	return execentry.Args(fs)
}

func (config) Cloud() cloud.Cloud             { return Cloud{} }
func (config) ClusterName() string            { return "" }
func (config) Secrets() []string              { return nil }
func (c config) WithoutCluster() cloud.Config { return c }

func (c config) WithAbsolutePaths(env environ.Env) cloud.Config {
	c.OIDC = oidc.WithAbsolutePath(c.OIDC, env)
	return c
}

// with returns the configuration for one run.
func (c config) with(opts cloud.Options) gcpconfig.Config {
	cfg := c.Config
	cfg.CacheOpaque, cfg.Timeout, cfg.Env, cfg.Logger, cfg.Helpers = opts.CacheOpaque, opts.Timeout, opts.Env.With(), opts.Logger, opts.Helpers
	if opts.Unattended && opts.Helpers != nil { // gcloud prompts only on a terminal
		cfg.Helpers = &token.Helpers{Stderr: opts.Helpers.Stderr, Timeout: opts.Helpers.Timeout}
	}
	return cfg
}

// ReadExec returns the library's configuration for an exec entry.
func ReadExec(exec *clientcmdapi.ExecConfig) (gcpconfig.Config, error) {
	c, opts, err := cloud.ReadExec(Cloud{}, exec)
	if err != nil {
		return gcpconfig.Config{}, err
	}
	return c.(config).with(opts), nil
}

func (c config) Source(opts cloud.Options) (token.Renewer, error) { return creds.New(c.with(opts)) }

func (c config) Snapshot(opts cloud.Options) (cloud.Snapshot, error) { return c.snapshot(opts) }

// snapshot returns a usable result along with the error for a missing login.
func (c config) snapshot(opts cloud.Options) (snapshot, error) {
	if strings.HasPrefix(opts.Tunnel.Bastion, "ssm://") {
		return snapshot{}, token.ErrConfig.Errorf("an ssm:// bastion is only for EKS").WithRemedy("name an SSH server, as [USER@]HOST[:PORT]")
	}
	src, err := creds.New(c.with(opts))
	if err != nil {
		return snapshot{}, err
	}
	s, err := src.Snapshot(opts.Files)
	return snapshot{s, opts}, err
}

// snapshot implements [cloud.Snapshot].
type snapshot struct {
	creds.Snapshot
	opts cloud.Options
}

// NeedsPrompt is false, since gcloud asks for reauthentication only once it is refused.
func (snapshot) NeedsPrompt() bool { return false }

func (s snapshot) NeedsCacheOpaque() bool {
	return s.IsOpaque() && !s.opts.CacheOpaque && s.opts.Cache != execentry.CacheNone
}
