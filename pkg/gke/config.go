package gke

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"golang.org/x/oauth2"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A LoginKind says which tool's credentials to use.
type LoginKind = gcpconfig.LoginKind

// The logins.
const (
	// LoginAuto is LoginGcloud if gcloud is set to an account, a token or a
	// credentials file, and otherwise LoginADC. The empty Login means the same.
	LoginAuto LoginKind = "auto"

	// LoginGcloud is the identity that gcloud itself would use.
	LoginGcloud LoginKind = "gcloud"

	// LoginADC is Application Default Credentials: the file that
	// GOOGLE_APPLICATION_CREDENTIALS names, else the one that gcloud wrote for
	// applications, else the metadata server.
	LoginADC LoginKind = "adc"

	// LoginTerraform is the identity that Terraform's Google provider takes from
	// the environment: GOOGLE_OAUTH_ACCESS_TOKEN, else GOOGLE_CREDENTIALS or its
	// two aliases, else LoginADC; and then GOOGLE_IMPERSONATE_SERVICE_ACCOUNT.
	LoginTerraform LoginKind = "terraform"
)

// A Config selects a Google identity. The zero Config is the user's own.
type Config struct {
	// Login says where to look for credentials.
	Login LoginKind

	// Account picks one of gcloud's accounts in place of the active one.
	Account string

	// Project replaces gcloud's default project. It does not affect the identity.
	Project string

	// Impersonate lists service accounts to act as, on top of any identity:
	// delegates first, the target last. It replaces gcloud's own setting.
	Impersonate []string

	// OIDC signs in with a CI job's OIDC token in place of any login. It says where
	// the token is: "github", "env:NAME" or "file:PATH".
	OIDC string

	// WorkloadIdentityProvider accepts that token. Its form is
	// projects/NUMBER/locations/global/workloadIdentityPools/POOL/providers/ID.
	WorkloadIdentityProvider string

	// OIDCAudience is what GitHub is asked for. It defaults to the provider's URL.
	OIDCAudience string

	// Identity gives the credentials. Nil means the user's own. With any but
	// [FromEnvironment], no login is looked for, and a nil Env is an empty one.
	Identity *Identity

	// CacheOpaque lets caches share the tokens of the metadata server, and of
	// federation from a URL, a program or AWS. Those identities can change while
	// every local file and variable stays the same.
	CacheOpaque bool

	// Store shares tokens between look-ups and [Source.Token], and with other
	// sources of the same identity. A cache that wraps the source may use the same
	// store. An identity whose [Source.Key] is zero shares nothing.
	Store cache.Store

	// HTTPClient makes every call but those to a metadata server. Nil means one
	// that follows the proxy and CA settings of Env and of gcloud. So an injected
	// identity with a nil Env uses no proxy.
	HTTPClient *http.Client

	// Logger receives steps at the debug level, and warnings. Nil drops them.
	Logger *slog.Logger

	// Env is the environment, as NAME=value entries. Nil means the process's.
	// gcloud's variables, such as CLOUDSDK_AUTH_TOKEN_HOST, replace Google's endpoints.
	Env []string

	// Helpers permits running gcloud, and the program that federated credentials
	// name. Nil starts no process: where one is needed, the error matches
	// [errors.ErrUnsupported].
	Helpers *token.Helpers

	// Timeout bounds each network step, with its retries. Zero means 30 seconds.
	Timeout time.Duration
}

// An Identity is where credentials come from. One that was made from an empty value
// is not nil, and makes [New] or the first token fail. So a tenant's missing secret
// never selects this process's own identity.
//
// Caches cannot see who is behind a token source or a callback, and so share none
// of its tokens. The method
//
//	WithCacheKey(key string) *Identity
//
// returns a copy that they share under key. Two identities must never have one key.
type Identity = gcpconfig.Identity

// FromJSON returns the identity in the contents of a credentials file, which a tenant
// may have written. It can name only Google's servers and the overridden endpoints.
func FromJSON(data []byte) *Identity { return gcpconfig.Given{JSON: data}.Identity() }

// FromTrustedJSON lets data do all that a local file may: name files to read,
// programs to run, and any server. Never use it for JSON that a tenant supplies.
func FromTrustedJSON(data []byte) *Identity {
	return gcpconfig.Given{JSON: data, Trusted: true}.Identity()
}

// FromTokenSource returns the identity of source, which should have the cloud-platform
// and userinfo.email scopes. If it caches, as most of x/oauth2's do, a token that a
// cluster has rejected cannot be replaced until it expires.
func FromTokenSource(source oauth2.TokenSource) *Identity {
	return gcpconfig.Given{Source: source}.Identity()
}

// FromFederation returns the identity of an OIDC token, for which the function is
// called each time that a Google token is minted. The audience is the provider's name:
// //iam.googleapis.com/projects/N/locations/global/workloadIdentityPools/POOL/providers/ID.
func FromFederation(audience string, oidcToken func(context.Context) (string, error)) *Identity {
	return gcpconfig.Given{Exchange: &gcpconfig.Exchange{Audience: audience, Token: oidcToken}}.Identity()
}

// FromEnvironment asks explicitly for the identity that a nil one means: that of the
// user, the pod or the machine.
func FromEnvironment() *Identity { return gcpconfig.Given{Environment: true}.Identity() }

// LogValue returns the settings that are never secret. It leaves out Env and
// injected credentials.
func (c Config) LogValue() slog.Value {
	return slog.GroupValue(
		slog.String("login", string(c.Login)), slog.String("account", c.Account), slog.String("project", c.Project),
		slog.Any("impersonate", c.Impersonate), slog.Bool("injected", (*gcpconfig.Config)(&c).Injected()),
	)
}

// Format prints [Config.LogValue] for every verb, so that no secret is printed.
func (c Config) Format(f fmt.State, _ rune) { _, _ = fmt.Fprint(f, "gke.Config", c.LogValue()) }
