package gcpconfig

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/oidc"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/source"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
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

// isForApplications reports whether k leaves gcloud's own login out.
func (k LoginKind) isForApplications() bool { return k == LoginADC || k == LoginTerraform }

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
	c.Login = cmp.Or(c.Login, LoginAuto)
	c.Timeout = cmp.Or(c.Timeout, httpx.DefaultTimeout)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	c.Impersonate, c.Env = trimEach(c.Impersonate), slices.Clone(c.Env)
	if c.Env == nil && c.Injected() {
		c.Env = []string{}
	}
	return c, c.validate()
}

func (c *Config) validate() error {
	switch {
	case c.Login != LoginAuto && c.Login != LoginGcloud && !c.Login.isForApplications():
		return token.ErrConfig.Errorf("unknown source of Google credentials %q", c.Login).
			WithRemedy("use auto, gcloud, adc or terraform")
	case c.Account != "" && c.Login.isForApplications():
		return token.ErrConfig.Errorf("an account was given, but the source %s has no choice of account", c.Login).
			WithRemedy("remove Config.Account, or set Config.Login to gcloud")
	case c.Account != "" && !isAccount(c.Account):
		return token.ErrConfig.Errorf("%q is not the name of an account", c.Account).
			WithRemedy("use a name from: gcloud auth list")
	case c.Timeout < 0:
		return token.ErrConfig.Errorf("the timeout is negative").WithRemedy("give a positive one, or zero for the default")
	}
	for _, name := range c.Impersonate {
		if !isServiceAccount(name) {
			return token.ErrConfig.Errorf("cannot impersonate %q, which is not the name of a service account", name).
				WithRemedy("give its email address, such as deploy@PROJECT.iam.gserviceaccount.com")
		}
	}
	return cmp.Or(c.validateIdentity(), c.validateOIDC())
}

func (c *Config) validateIdentity() error {
	switch given := c.given(); {
	case c.Injected() && (c.Login != LoginAuto || c.Account != ""):
		return token.ErrConfig.Errorf("an identity was injected, and a login was chosen too").WithRemedy("leave Login and Account empty")
	case c.Injected() && given.isEmpty():
		return token.ErrConfig.Errorf("the Google identity is empty or incomplete").WithRemedy("check the values that Config.Identity was made from")
	case len(given.JSON) > MaxCredentials:
		return safefile.TooLarge("the injected JSON", MaxCredentials)
	}
	return nil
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
	case providerAudience(c.WorkloadIdentityProvider) == "":
		return token.ErrConfig.Errorf("the name of the workload identity provider is missing or malformed").
			WithRemedy("give Config.WorkloadIdentityProvider=%s", form)
	}
	return oidc.Check(c.OIDC)
}

// providerAudience returns the name by which Google's Security Token Service knows
// a workload identity provider, or "" if provider is not the name of one.
func providerAudience(provider string) string {
	const host = "//iam.googleapis.com/"
	name := strings.TrimPrefix(strings.TrimPrefix(provider, "https:"), host)
	p := strings.Split(name, "/")
	if len(p) != 8 || p[0] != "projects" || p[2] != "locations" || p[4] != "workloadIdentityPools" || p[6] != "providers" ||
		strings.Trim(p[1], "0123456789") != "" || strings.Contains(name+"/", "//") || !gcpapi.IsWord(name) {
		return ""
	}
	return host + name
}

// An Identity is gke.Identity, which documents it. The zero Identity is empty, and
// so an error.
type Identity struct {
	given    Given
	cacheKey string
}

// Given is what an [Identity] is made from. Package gke sets one kind of it.
type Given struct {
	Source      oauth2.TokenSource
	Exchange    *Exchange
	JSON        []byte
	Trusted     bool // the JSON may do all that a local file may
	Environment bool
}

// Identity hides g from package gke's callers.
func (g Given) Identity() *Identity {
	g.JSON = slices.Clone(g.JSON)
	return &Identity{given: g}
}

func (g Given) isEmpty() bool {
	if g.Exchange != nil {
		return g.Exchange.Token == nil || !gcpapi.IsWord(g.Exchange.Audience)
	}
	return source.IsNil(g.Source) && len(g.JSON) == 0
}

// WithCacheKey returns a copy of id whose tokens caches may share under key.
func (id *Identity) WithCacheKey(key string) *Identity {
	named := *cmp.Or(id, &Identity{})
	named.cacheKey = key
	return &named
}

// Format prints no secret, whatever the verb.
func (Identity) Format(f fmt.State, _ rune) { _, _ = fmt.Fprint(f, "gke.Identity") }

func (c *Config) given() Given { return cmp.Or(c.Identity, &Identity{}).given }

// Injected reports whether the caller supplies the identity.
func (c *Config) Injected() bool { return c.Identity != nil && !c.given().Environment }
