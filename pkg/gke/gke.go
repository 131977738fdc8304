// Package gke mints the Google OAuth tokens that GKE clusters accept, and looks
// clusters up.
//
// The identity is the user's gcloud login, Application Default Credentials, a CI
// job's OIDC token, or one that the caller injects. A token belongs to the
// identity alone, so one serves every cluster. A login that is configured and
// fails is an error: no other is tried.
//
// Without a [Config.Store], a [Source] mints on every call. To reuse its tokens,
// wrap it with package cache, or hand it to package restconfig.
package gke

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/creds"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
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

// A Source mints tokens for one Google identity. It reads the environment and
// files afresh on each call, holds no connection, and needs no closing.
type Source struct {
	cfg Config
	src *creds.Source
}

var _ token.Renewer = (*Source)(nil)

// New checks cfg and returns its source. It does no I/O.
func New(cfg Config) (*Source, error) {
	src, err := creds.New(gcpconfig.Config(cfg))
	if cfg.Impersonate != nil && len(cfg.Impersonate) == 0 {
		err = token.ErrConfig.Errorf("the list of service accounts is empty").WithRemedy("name one; or, to impersonate none, leave the list nil")
	}
	if err != nil {
		return nil, remedy.InText(err)
	}
	return &Source{cfg, src}, nil
}

// Key digests the credentials and the chain of impersonation. It is zero for an
// identity that local files and variables do not determine; see [Identity] and
// [Config.CacheOpaque].
func (s *Source) Key() (token.Key, error) { return remedy.InResult(s.src.Key()) }

// Token mints a token, unless [Config.Store] has a fresh one. Its Expiry is zero
// for an access token that was given directly, which does not say when it expires.
func (s *Source) Token(ctx context.Context) (token.Token, error) {
	return remedy.InResult(s.src.Token(ctx))
}

// Renew is [Source.Token], except that it replaces rejected in the store, and that
// gcloud, where it has to be run, may neither prompt nor answer from its own cache.
func (s *Source) Renew(ctx context.Context, rejected token.Token) (token.Token, error) {
	return remedy.InResult(s.src.Renew(ctx, rejected))
}

// Format is like [Config.Format].
func (s Source) Format(f fmt.State, _ rune) { _, _ = fmt.Fprint(f, "gke.Source", s.cfg.LogValue()) }

// An Endpoint is one of the addresses of a cluster's API server.
type Endpoint = creds.Endpoint

// The endpoints.
const (
	// EndpointAuto is gcloud's choice: the cluster's main IP address, or its DNS
	// name if its IP endpoints are off. The empty Endpoint means the same.
	EndpointAuto Endpoint = "auto"

	// EndpointPrivate is the address inside the cluster's network.
	EndpointPrivate Endpoint = "private"

	// EndpointDNS is the name under gke.goog. Its certificate is publicly
	// trusted, so it comes with no CA.
	EndpointDNS Endpoint = "dns"
)

// Cluster looks up the cluster projects/PROJECT/locations/LOCATION/clusters/NAME,
// which may also be given as its self link. It needs the permission
// container.clusters.get.
func (s *Source) Cluster(ctx context.Context, name string, endpoint Endpoint) (token.Cluster, error) {
	return remedy.InResult(s.src.Cluster(ctx, name, endpoint, nil))
}

// ListClusters returns a project's clusters in one location, or in all if that
// is "" or "-". It needs the permission container.clusters.list. The project ""
// is that of the Config, of gcloud or of the credentials, or else that of the Google Cloud machine.
//
// A cluster that lacks the endpoint, as one that is being created does, is left
// out with a warning; so are the zones that Google could not reach.
func (s *Source) ListClusters(ctx context.Context, project, location string, endpoint Endpoint) ([]token.Cluster, error) {
	client, err := s.src.Lookup(ctx, endpoint, nil)
	if err == nil && project == "" {
		project, err = client.DefaultProject(ctx)
	}
	if err != nil {
		return nil, remedy.InText(err)
	}
	list, err := client.Clusters(ctx, project, location)
	if err != nil {
		return nil, remedy.InText(err)
	}
	if len(list.MissingZones) > 0 {
		client.API.Logger.WarnContext(ctx, "the list of clusters may be incomplete", "unreachable zones", strings.Join(list.MissingZones, ","))
	}
	var clusters []token.Cluster
	for _, found := range list.Clusters {
		cluster, err := found.Endpoint(endpoint)
		if err != nil {
			client.API.Logger.WarnContext(ctx, "leaving out a cluster", "error", err)
			continue
		}
		clusters = append(clusters, cluster)
	}
	return clusters, nil
}
