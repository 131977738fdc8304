package creds

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/source"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A Source is a checked configuration. As a [token.Renewer] it takes a new snapshot
// for each call, and shares its tokens through the configuration's store.
type Source struct {
	token.Renewer
	cfg gcpconfig.Config
}

// New checks cfg. It does no I/O.
func New(cfg gcpconfig.Config) (*Source, error) {
	cfg, err := cfg.Checked()
	if err != nil {
		return nil, err
	}
	s := &Source{cfg: cfg}
	s.Renewer = source.Fresh(func() (token.Renewer, error) {
		snapshot, err := s.Snapshot(nil)
		if err != nil {
			return nil, err
		}
		return snapshot.cached(), nil
	})
	return s, nil
}

// Snapshot reads the environment, and the files through memo. If a login is
// missing, it returns the snapshot along with the error.
func (s *Source) Snapshot(memo *safefile.Memo) (Snapshot, error) {
	resolved, err := gcpconfig.Resolve(s.cfg, memo)
	return Snapshot{resolved}, err
}

// Lookup is [Snapshot.Lookup] for a new snapshot, once endpoint is known to be valid.
func (s *Source) Lookup(ctx context.Context, endpoint Endpoint, tokens *cache.Source) (*Lookup, error) {
	if !slices.Contains([]Endpoint{"", EndpointAuto, EndpointPrivate, EndpointDNS}, endpoint) {
		return nil, token.ErrConfig.Errorf("unknown kind of endpoint %q", endpoint).WithRemedy("use auto, private or dns")
	}
	snapshot, err := s.Snapshot(nil)
	if err != nil {
		return nil, err
	}
	return snapshot.Lookup(ctx, tokens)
}

// Cluster finds one endpoint of the cluster with this full name.
func (s *Source) Cluster(ctx context.Context, name string, endpoint Endpoint, tokens *cache.Source) (token.Cluster, error) {
	client, err := s.Lookup(ctx, endpoint, tokens)
	if err != nil {
		return token.Cluster{}, err
	}
	found, err := client.Cluster(ctx, name)
	if err != nil {
		return token.Cluster{}, err
	}
	return found.Endpoint(endpoint)
}

// A Snapshot mints tokens from one reading of a configuration, the environment and
// the files. It is safe for concurrent use.
type Snapshot struct{ *gcpconfig.Resolved }

// cached returns a new cache, on the configuration's store if it has one.
func (s Snapshot) cached() *cache.Source {
	return cache.New(s, cache.Options{Store: s.Config.Store, Logger: s.Config.Logger})
}

// Key implements [token.Source].
func (s Snapshot) Key() (token.Key, error) { return s.Resolved.Key(), nil }

// Token implements [token.Source].
func (s Snapshot) Token(ctx context.Context) (token.Token, error) {
	return (&chain{Resolved: s.Resolved}).mint(ctx)
}

// Renew is Token, except that gcloud may neither prompt nor use its token cache.
func (s Snapshot) Renew(ctx context.Context, _ token.Token) (token.Token, error) {
	return (&chain{Resolved: s.Resolved, renewing: true}).mint(ctx)
}

// Principal signs in, and returns who Google takes the caller to be.
// ClockSkew is set even with an error, if Google answered: it may be the cause.
//
// Google does not name a federated identity that impersonates no service
// account; Name is then its gcloud account, or its provider. For a token without
// the email scope, Name is a number, as it is in the cluster.
func (s Snapshot) Principal(ctx context.Context) (who httpx.Principal, _ error) {
	c := &chain{Resolved: s.Resolved}
	t, err := c.mint(ctx)
	if err == nil {
		who.Name, err = c.bearer(ctx, t)
	}
	who.ClockSkew = c.API.Skew
	return who, err
}

// KnownPrincipal returns the name that [Snapshot.Principal] would, or "" if that needs the network.
func (s Snapshot) KnownPrincipal() string { return (&chain{Resolved: s.Resolved}).confirmedName() }

// confirmedName returns the name that minting has confirmed, or "". The account in a
// user's login file is only a label.
func (c *chain) confirmedName() string {
	base := c.File.Base()
	switch {
	case len(c.Impersonate) > 0, len(c.impersonations()) > 0, base.Type == gcpconfig.TypeServiceAccount:
		return c.Name()
	case c.Exchange != nil:
		return c.Exchange.Audience
	case base.Type == gcpconfig.TypeExternal, base.Type == gcpconfig.TypeExternalUser, c.NeedsGcloud != "":
		return cmp.Or(c.Name(), base.Audience, c.Description)
	default:
		return c.machineAccount
	}
}

// bearer returns whom a token that c has minted is for. It asks Google only if it has to.
func (c *chain) bearer(ctx context.Context, t token.Token) (string, error) {
	if name := c.confirmedName(); name != "" {
		return name, nil
	}
	type tokenInfo struct {
		Email  string `json:"email"`
		Client string `json:"azp"`
	}
	request := httpx.Request{
		Method: http.MethodPost,
		URL:    c.tokenInfoURL(),
		Header: http.Header{"Content-Type": {"application/x-www-form-urlencoded"}},
		Body:   url.Values{"access_token": {t.Value}}.Encode(),
	}
	hasName := func(info tokenInfo) bool { return gcpapi.IsWord(cmp.Or(info.Email, info.Client)) }
	info, err := gcpapi.Do(ctx, &c.API, request, gcpapi.JSON(hasName))
	if denial := gcpapi.AsDenied(err); denial != nil {
		return "", c.TokenRejected(denial)
	}
	return cmp.Or(info.Email, info.Client), err
}

// tokenInfoURL follows an override of the token endpoint.
func (c *chain) tokenInfoURL() string {
	endpoint, err := url.Parse(c.TokenURL())
	if err != nil || gcpconfig.IsGoogle(c.TokenURL()) {
		return "https://oauth2.googleapis.com/tokeninfo"
	}
	return endpoint.ResolveReference(&url.URL{Path: "tokeninfo"}).String()
}

// Lookup returns a client whose calls share the tokens of a cache. A nil one means
// a new cache, on the configuration's store.
func (s Snapshot) Lookup(ctx context.Context, tokens *cache.Source) (*Lookup, error) {
	api, err := newClient(ctx, s.Resolved)
	return &Lookup{Identity: s.Resolved, API: api, Tokens: cmp.Or(tokens, s.cached())}, err
}

func newClient(ctx context.Context, s *gcpconfig.Resolved) (api gcpapi.Client, err error) {
	if note := s.IgnoredAccountNote(); note != "" {
		s.Config.Logger.WarnContext(ctx, note)
	}
	api = gcpapi.Client{Timeout: s.Config.Timeout, Logger: s.Config.Logger}
	if s.Config.HTTPClient != nil {
		api.HTTP = httpx.Limit(s.Config.HTTPClient)
	} else {
		api.HTTP, err = s.Gcloud.HTTPClient(s.Env)
	}
	return api, err
}
