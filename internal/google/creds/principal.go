package gke

import (
	"cmp"
	"context"
	"net/http"
	"net/url"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/api"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/credfile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Principal signs in, and returns who Google takes the caller to be.
// ClockSkew is set even with an error, if Google answered: it may be the cause.
//
// Google does not name a federated identity that impersonates no service
// account; Name is then its gcloud account, or its provider. For a token without
// the email scope, Name is a number, as it is in the cluster.
func (s *Source) Principal(ctx context.Context) (token.Principal, error) {
	m, err := s.newMinter()
	if err != nil {
		return token.Principal{}, err
	}
	name, err := m.principalName(ctx)
	return token.Principal{Name: name, ClockSkew: m.client.Skew}, err
}

func (m *minter) principalName(ctx context.Context) (string, error) {
	t, err := m.mint(ctx)
	if err != nil {
		return "", err
	}
	if name := m.provenName(); name != "" {
		return name, nil
	}
	return m.askName(ctx, t)
}

// provenName returns the name that minting has confirmed, or "". That of a user's
// login is only a label.
func (m *minter) provenName() string {
	base := m.base()
	switch {
	case len(m.impersonate) > 0, len(m.hops()) > 0, base.Type == credfile.ServiceAccount:
		return m.name()
	case m.method == byFederation:
		return m.cfg.Federation.Audience
	case base.Type == credfile.External, base.Type == credfile.ExternalUser, m.method == byGcloud:
		return cmp.Or(m.name(), base.Audience, m.source)
	default:
		return m.machineAccount
	}
}

func (m *minter) askName(ctx context.Context, t token.Token) (string, error) {
	type tokenInfo struct {
		Email  string `json:"email"`
		Client string `json:"azp"`
	}
	infoURL := m.tokenInfoURL()
	info, err := api.JSON[tokenInfo](ctx, m.client, api.Request{
		Method: http.MethodPost,
		URL:    infoURL,
		Header: http.Header{"Content-Type": {"application/x-www-form-urlencoded"}},
		Body:   url.Values{"access_token": {t.Value}}.Encode(),
	})
	if refusal := api.Denial(err); refusal != nil {
		return "", m.tokenRefused(refusal)
	}
	if err != nil {
		return "", err
	}
	name := cmp.Or(info.Email, info.Client)
	if !api.IsWord(name) {
		return "", api.Garbled(api.Host(infoURL))
	}
	return name, nil
}

// tokenInfoURL is beside the token endpoint, wherever that has been moved to.
func (id *identity) tokenInfoURL() string {
	endpoint, err := url.Parse(id.tokenURL())
	if err != nil || credfile.IsGoogle(id.tokenURL()) {
		return googleTokenURL + "info"
	}
	return endpoint.ResolveReference(&url.URL{Path: "tokeninfo"}).String()
}
