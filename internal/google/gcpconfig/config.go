package gcpconfig

import (
	"cmp"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/oidc"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A LoginKind says where to look for credentials. Package gke documents the values.
type LoginKind string

// The logins.
const (
	LoginAuto      LoginKind = "auto"
	LoginGcloud    LoginKind = "gcloud"
	LoginADC       LoginKind = "adc"
	LoginTerraform LoginKind = "terraform"
)

// Config is gke.Config, which documents the fields and converts to it. The flags
// bind to it too.
type Config struct {
	Login                    LoginKind
	Account                  string
	Project                  string
	Impersonate              []string
	OIDC                     string
	WorkloadIdentityProvider string
	OIDCAudience             string
	Identity                 *Identity
	CacheOpaque              bool
	Store                    cache.Store
	HTTPClient               *http.Client
	Logger                   *slog.Logger
	Env                      []string
	Helpers                  *token.Helpers
	Timeout                  time.Duration
}

// Checked returns c with its defaults, sharing no memory with the caller, or says
// what is wrong with it. It does no I/O.
func (c Config) Checked() (Config, error) {
	c.Login, c.Timeout, c.Logger = cmp.Or(c.Login, LoginAuto), cmp.Or(c.Timeout, httpx.DefaultTimeout), cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	c.Impersonate, c.Env = slices.Clone(c.Impersonate), slices.Clone(c.Env)
	for i, name := range c.Impersonate {
		c.Impersonate[i] = strings.TrimSpace(name)
	}
	if c.Env == nil && c.Injected() {
		c.Env = []string{}
	}
	return c, c.validate()
}

func (c *Config) validate() error {
	switch {
	case c.Login != LoginAuto && c.Login != LoginGcloud && c.Login != LoginADC && c.Login != LoginTerraform:
		return token.ErrConfig.Errorf("unknown source of Google credentials %q", c.Login).
			WithRemedy("use auto, gcloud, adc or terraform")
	case c.Account != "" && (c.Login == LoginADC || c.Login == LoginTerraform):
		return token.ErrConfig.Errorf("an account was given, but the source %s has no choice of account", c.Login).
			WithRemedy("remove Config.Account, or set Config.Login to gcloud")
	case c.Account != "" && !IsAccount(c.Account):
		return token.ErrConfig.Errorf("%q is not the name of an account", c.Account).
			WithRemedy("use a name from: gcloud auth list")
	case c.Timeout < 0:
		return token.ErrConfig.Errorf("the timeout is negative").WithRemedy("give a positive one, or zero for the default")
	}
	for _, name := range c.Impersonate {
		if !IsServiceAccount(name) {
			return token.ErrConfig.Errorf("cannot impersonate %q, which is not the name of a service account", name).
				WithRemedy("give its email address, such as deploy@PROJECT.iam.gserviceaccount.com")
		}
	}
	return cmp.Or(c.validateIdentity(), c.validateOIDC())
}

func (c *Config) validateOIDC() error {
	const form = "projects/NUMBER/locations/global/workloadIdentityPools/POOL/providers/ID, with the project's number and not its ID"
	switch {
	case c.OIDC == "" && c.OIDCAudience == "" && c.WorkloadIdentityProvider == "":
		return nil
	case c.OIDC == "":
		return token.ErrConfig.Errorf("a provider or an audience was given, but no OIDC source").
			WithRemedy("give Config.OIDC: github, env:NAME or file:PATH")
	case c.Injected() || c.Login != LoginAuto || c.Account != "":
		return token.ErrConfig.Errorf("an OIDC source was given, and another identity too").
			WithRemedy("remove Config.Login and Config.Account")
	case ProviderAudience(c.WorkloadIdentityProvider) == "":
		return token.ErrConfig.Errorf("the name of the workload identity provider is missing or malformed").
			WithRemedy("give Config.WorkloadIdentityProvider=%s", form)
	}
	return oidc.Check(c.OIDC)
}
