package creds

import (
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Google refuses a signed assertion from a clock that is about this far off.
const maxSkew = 5 * time.Minute

func (c *chain) fromFile(ctx context.Context, f *gcpconfig.Credentials) (*oauth2.Token, error) {
	if f.Type == gcpconfig.TypeExternal {
		t, err := c.fromExternalAccount(ctx, f)
		if errors.Is(err, token.ErrLogin) && c.Account != "" && c.Config.Helpers != nil {
			// gcloud keeps its access token for an hour, which outlasts most subject tokens.
			return c.fromGcloud(ctx, "could not be renewed ("+err.Error()+")", nil)
		}
		return t, err
	}
	var proof url.Values
	if f.Type == gcpconfig.TypeUser && f.ReauthToken != "" {
		proof = url.Values{"rapt": {f.ReauthToken}}
	}
	t, err := c.API.OAuth(ctx, c.TokenURL(), proof, func(ctx context.Context) (oauth2.TokenSource, error) { return c.googleSource(ctx, *f) })
	denial, isKey := gcpapi.AsDenied(err), f.Type == gcpconfig.TypeServiceAccount
	switch {
	case isKey && errors.Is(err, gcpapi.ErrNotSent):
		return nil, token.ErrConfig.Errorf("%s: private_key is not an RSA key in PEM form", c.File().Name).
			WithRemedy("download the key again, and keep its \\n escapes as they are")
	case denial == nil:
		return t, err
	case isKey && c.API.Skew.Abs() >= maxSkew:
		return nil, token.ErrLogin.Errorf("Google refused %s, and this machine's clock is %s off: %w", c.Description, c.API.Skew.Abs(), denial).
			WithRemedy("set the clock")
	case denial.NeedsReauth() && c.Account != "":
		// gcloud's database may hold a newer proof of reauthentication, in which
		// case the user does not have to do anything.
		return c.fromGcloud(ctx, "needs reauthentication ("+denial.Error()+")", nil)
	case denial.NeedsReauth():
		return nil, c.LoginErrorf("%s needs reauthentication: %w", c.Description, denial)
	}
	switch denial.Code {
	case "invalid_grant", "invalid_client", "unauthorized_client", "deleted_client", "disabled_client":
		return nil, c.LoginErrorf("Google no longer accepts %s: %w", c.Description, denial)
	}
	return nil, token.ErrDenied.Errorf("Google refused %s: %w", c.Description, denial).
		WithRemedy("check the token endpoint, and whether a policy of the organization blocks this sign-in")
}

// googleSource returns x/oauth2's source for a key or a user's login. It gets f
// encoded again, so that it sees our endpoint and no field that we did not check.
func (c *chain) googleSource(ctx context.Context, f gcpconfig.Credentials) (oauth2.TokenSource, error) {
	f.TokenURI, f.TokenURL = c.TokenURL(), c.TokenURL()
	f.Audience = google.JWTTokenURL // even a private endpoint accepts no other in a key's JWT
	data, err := json.Marshal(f)
	if err != nil {
		return nil, err
	}
	found, err := google.CredentialsFromJSONWithType(ctx, data, google.CredentialsType(f.Type), scopes()...)
	if err != nil {
		return nil, err
	}
	return found.TokenSource, nil
}
