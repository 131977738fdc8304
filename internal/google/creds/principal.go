package creds

import (
	"cmp"
	"context"
	"net/http"
	"net/url"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// principal mints a token, and returns the name that Google knows its bearer by.
func (c *chain) principal(ctx context.Context) (string, error) {
	t, err := c.mint(ctx)
	if err != nil {
		return "", err
	}
	if name := c.confirmedName(); name != "" {
		return name, nil
	}
	return c.nameFromTokenInfo(ctx, t)
}

// confirmedName returns the name that minting has confirmed, or "". The account in a
// user's login file is only a label.
func (c *chain) confirmedName() string {
	base := c.File().Base()
	federation, isFederation := c.Root.(gcpconfig.Exchange)
	switch {
	case len(c.Impersonate) > 0, len(c.impersonations()) > 0, base.Type == gcpconfig.TypeServiceAccount:
		return c.Name()
	case isFederation:
		return federation.Audience
	case base.Type == gcpconfig.TypeExternal, base.Type == gcpconfig.TypeExternalUser, c.NeedsGcloud != "":
		return cmp.Or(c.Name(), base.Audience, c.Description)
	default:
		return c.machineAccount
	}
}

func (c *chain) nameFromTokenInfo(ctx context.Context, t token.Token) (string, error) {
	type tokenInfo struct {
		Email  string `json:"email"`
		Client string `json:"azp"`
	}
	infoURL := c.tokenInfoURL()
	info, err := gcpapi.JSON[tokenInfo](ctx, c.API, gcpapi.Request{
		Method: http.MethodPost,
		URL:    infoURL,
		Header: http.Header{"Content-Type": {"application/x-www-form-urlencoded"}},
		Body:   url.Values{"access_token": {t.Value}}.Encode(),
	})
	if denial := gcpapi.AsDenied(err); denial != nil {
		return "", c.TokenRejected(denial)
	}
	if err != nil {
		return "", err
	}
	name := cmp.Or(info.Email, info.Client)
	if !gcpapi.IsWord(name) {
		return "", gcpapi.BadResponse(httpx.Host(infoURL))
	}
	return name, nil
}

// tokenInfoURL follows an override of the token endpoint.
func (c *chain) tokenInfoURL() string {
	endpoint, err := url.Parse(c.TokenURL())
	if err != nil || gcpconfig.IsGoogle(c.TokenURL()) {
		return "https://oauth2.googleapis.com/tokeninfo"
	}
	return endpoint.ResolveReference(&url.URL{Path: "tokeninfo"}).String()
}
