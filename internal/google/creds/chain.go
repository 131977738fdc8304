package gke

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"golang.org/x/oauth2"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/api"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/metadata"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Without the email scope, a cluster knows a service account only by its number,
// and RBAC rules that name it do not apply.
func scopes() []string {
	return []string{"https://www.googleapis.com/auth/cloud-platform", "https://www.googleapis.com/auth/userinfo.email"}
}

// A minter turns one snapshot into one token.
type minter struct {
	*identity
	cfg      *Config
	client   *api.Client
	renewing bool

	machineAccount string // set if the metadata server gave the token
}

func (s *Source) newMinter() (*minter, error) {
	id, err := resolve(&s.cfg)
	if err != nil {
		return nil, err
	}
	client, err := id.httpClient(&s.cfg)
	if err != nil {
		return nil, err
	}
	return &minter{identity: id, cfg: &s.cfg, client: &api.Client{HTTP: client, Timeout: s.cfg.Timeout, Logger: s.cfg.Logger}}, nil
}

func (id *identity) httpClient(cfg *Config) (*http.Client, error) {
	if cfg.HTTPClient != nil {
		return httpx.Limit(cfg.HTTPClient), nil
	}
	env := id.env
	if proxy := id.gcloud.Proxy(); proxy != "" {
		env = env.With("HTTPS_PROXY="+proxy, "HTTP_PROXY="+proxy)
	}
	return httpx.NewClient(env, env.ExpandHome(id.gcloud.CABundle.Value))
}

func (m *minter) mint(ctx context.Context) (token.Token, error) {
	m.cfg.Logger.DebugContext(ctx, "using "+m.source, "because", m.reason)
	if note := m.ignoredAccountNote(m.cfg); note != "" {
		m.cfg.Logger.WarnContext(ctx, note)
	}
	t, err := m.first(ctx)
	if err != nil {
		return token.Token{}, err
	}
	for _, h := range m.hops() {
		if t, err = m.actAs(ctx, t, h); err != nil {
			return token.Token{}, err
		}
	}
	if !t.Expiry.IsZero() && !t.Expiry.After(time.Now()) {
		return token.Token{}, token.ErrLogin.Errorf("%s gave a token that expired at %s", m.source, t.Expiry.UTC().Format(time.RFC3339)).
			WithRemedy("check this machine's clock; if it is right, %s", m.loginRemedy())
	}
	minted := token.Token{
		Value:   t.AccessToken,
		Expiry:  t.Expiry.Round(0),
		Subject: cmp.Or(m.name(), m.machineAccount, m.source),
	}
	if m.machineAccount == "" || m.cfg.CacheOpaque {
		minted.Key = m.key(m.cfg)
	}
	return minted, nil
}

// first returns the token beneath any impersonation.
func (m *minter) first(ctx context.Context) (*oauth2.Token, error) {
	switch m.method {
	case byAccessToken:
		return &oauth2.Token{AccessToken: m.accessToken}, nil
	case byTokenSource:
		return m.fromTokenSource(ctx)
	case byFederation:
		return m.fromFederation(ctx)
	case byGcloud:
		return m.fromGcloud(ctx, m.needsGcloud, m.impersonate)
	case byMetadata, byAccountName:
		return m.fromMachine(ctx)
	default:
		return m.fromFile(ctx)
	}
}

// fromMachine asks the metadata server. If an account was named and the machine
// is not that account, only gcloud's database is left.
func (m *minter) fromMachine(ctx context.Context) (*oauth2.Token, error) {
	local := m.client.Local()
	account, err := m.metadata.Account(ctx, local)
	switch {
	case err != nil && !errors.Is(err, metadata.ErrAbsent):
		return nil, err
	case m.method == byAccountName && account != m.account && m.gcloud.HasDatabase():
		return m.fromGcloud(ctx, "has no readable file", nil)
	case m.method == byAccountName && account != m.account:
		return nil, m.noLogin()
	case err != nil:
		return nil, m.noCredentials("no metadata server at " + m.metadata.Host + " offers an account")
	}
	t, err := m.metadata.Token(ctx, local, scopes())
	m.machineAccount, m.client.Skew = account, local.Skew
	return t, err
}
