// Package gkecmd is all that the commands know about GKE.
package gkecmd

import (
	"strings"

	"github.com/spf13/pflag"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/creds"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/oidc"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Cloud is GKE.
var Cloud = &cloud.Cloud{
	Name:       "gke",
	Replaces:   []execentry.Program{gkePlugin},
	Parse:      parse,
	BindFlags:  func(fs *pflag.FlagSet) { new(config).bind(fs) },
	BindFinder: bindFinder,
	BindLogin:  bindLogin,
	Logins:     logins,
	Complete:   complete,
	Rules: cloud.Rules{
		Sources:      [][]string{{"source"}, {"account"}, {"oidc", "oidc-audience", "workload-identity-provider"}},
		Roles:        [][]string{{"impersonate-service-account"}},
		Owner:        "project",
		Place:        "project",
		AnyCluster:   "gke_*",
		SharedSource: []string{"--source", "terraform"},
	},
	Variables: cloud.Variables{
		{Name: adcFileVariable, Traits: cloud.Identity | cloud.Path},
		{Name: gcloudDirVariable, Traits: cloud.Identity | cloud.Path},
		{Name: overrideVariable, Traits: cloud.Identity | cloud.Path},
		{Name: tokenFileVariable, Traits: cloud.Identity | cloud.Path},
		{Name: "CLOUDSDK_ACTIVE_CONFIG_NAME", Traits: cloud.Identity | cloud.Harmless},
		{Name: "CLOUDSDK_CORE_ACCOUNT", Traits: cloud.Identity | cloud.Harmless},
		{Name: "CLOUDSDK_CORE_PROJECT", Traits: cloud.Harmless},
		{Name: "USE_GKE_GCLOUD_AUTH_PLUGIN", Traits: cloud.Kept | cloud.Harmless},
		{Name: "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE", Traits: cloud.Kept},
		{Name: "CLOUDSDK_PROXY_*", Traits: cloud.Kept},
		{Name: "CLOUDSDK_PYTHON*", Traits: cloud.Kept},
		{Name: "CLOUDSDK_*", Traits: cloud.Identity},
		{Name: "GCLOUD_KEYFILE_JSON", Traits: cloud.Identity},
		{Name: "GOOGLE_*", Traits: cloud.Identity},
	},
	TokenHelp: cloud.Usage{
		Use:   "[get-token]",
		Short: "Print a token for GKE clusters",
		Long: `Print a token for GKE clusters, as an ExecCredential for client-go.

It uses gcloud's login if there is one, else Application Default Credentials.
The flags of gke-gcloud-auth-plugin work as they are.
In CI, --oidc signs in with only the job's OIDC token.`,
		Example: `  kube-cloud-auth gke
  kube-cloud-auth gke --source adc
  kube-cloud-auth gke --impersonate-service-account deploy@acme.iam.gserviceaccount.com
  kube-cloud-auth gke --oidc github --workload-identity-provider projects/123/locations/global/workloadIdentityPools/ci/providers/github`,
	},
	AddHelp: cloud.Usage{
		Short: "Add GKE clusters, as gcloud container clusters get-credentials does",
		Example: `  kube-cloud-auth kubeconfig add gke --name prod --location europe-west1 --project acme
  kube-cloud-auth kubeconfig add gke --all --project all --prune
  kube-cloud-auth kubeconfig add gke prod --location europe-west1 --connect-gateway
  kube-cloud-auth kubeconfig add gke --name prod --internal-ip --bastion dev@bastion.example.com`,
	},
	DoctorHelp: cloud.Usage{Example: "  kube-cloud-auth doctor gke --source adc --context prod"},
}

const (
	adcFileVariable   = "GOOGLE_APPLICATION_CREDENTIALS"
	gcloudDirVariable = "CLOUDSDK_CONFIG"
)

func complete(flag string, env environ.Env) []string {
	switch config := gcpconfig.NewGcloud(env); {
	case config.Load(nil) != nil:
	case flag == "account":
		return config.Accounts()
	case flag == "project" && config.Get("core/project") != "":
		return []string{config.Get("core/project")}
	}
	return nil
}

// config implements [cloud.Config].
type config struct{ gcpconfig.Config }

func (c *config) bind(fs *pflag.FlagSet) {
	fs.Var(execentry.OneOf(&c.Config.Login, "auto", "gcloud", "adc", "terraform"), "source", "whose login to use: auto (the default), gcloud, adc or terraform")
	fs.StringVar(&c.Account, "account", "", "use the gcloud login of this `email` address")
	fs.StringVar(&c.Project, "project", "", "Google Cloud `project`, as for gcloud")
	fs.Var(execentry.CommaList(&c.Impersonate), "impersonate-service-account", "act as the last service account in this list, through the others")
	execentry.BindOIDC(fs, &c.OIDC, &c.OIDCAudience)
	fs.StringVar(&c.WorkloadIdentityProvider, "workload-identity-provider", "", "the full `name` of the provider that accepts the token of --oidc")
	execentry.Strict(fs, "source", "account", "impersonate-service-account", "workload-identity-provider")
}

func (config) Cloud() *cloud.Cloud            { return Cloud }
func (c config) Args() []string               { return execentry.ArgsOf(c, (*config).bind) }
func (config) ClusterName() string            { return "" }
func (config) Secrets() []string              { return nil }
func (c config) WithoutCluster() cloud.Config { return c }

func (c config) WithAbsolutePaths(env environ.Env) cloud.Config {
	c.OIDC = oidc.WithAbsolutePath(c.OIDC, env)
	return c
}

// With returns the configuration for one run.
func (c config) With(opts cloud.Options) gcpconfig.Config {
	cfg := c.Config
	cfg.CacheOpaque, cfg.Timeout, cfg.Env, cfg.Logger, cfg.Helpers = opts.CacheOpaque, opts.Timeout, opts.Env.With(), opts.Logger, opts.Helpers
	if opts.Unattended && opts.Helpers != nil { // gcloud prompts only on a terminal
		cfg.Helpers = &token.Helpers{Stderr: opts.Helpers.Stderr, Timeout: opts.Helpers.Timeout}
	}
	return cfg
}

func (c config) Source(opts cloud.Options) (token.Renewer, error) { return creds.New(c.With(opts)) }

func (c config) Snapshot(opts cloud.Options) (cloud.Snapshot, error) { return c.snapshot(opts) }

// snapshot returns a usable result along with the error for a missing login.
func (c config) snapshot(opts cloud.Options) (snapshot, error) {
	if strings.HasPrefix(opts.Tunnel.Bastion, "ssm://") {
		return snapshot{}, token.ErrConfig.Errorf("an ssm:// bastion is only for EKS").WithRemedy("name an SSH server, as [USER@]HOST[:PORT]")
	}
	src, err := creds.New(c.With(opts))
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
