package creds

import (
	"context"
	"errors"
	"net"
	"net/http"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google/externalaccount"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/oidc"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// fromExternalAccount fetches the subject token here. x/oauth2 would read the
// process's environment, run a program unasked, and quote the token in errors.
func (c *chain) fromExternalAccount(ctx context.Context, f *gcpconfig.Credentials) (_ *oauth2.Token, err error) {
	cfg := externalaccount.Config{
		Audience:                 f.Audience,
		SubjectTokenType:         f.SubjectTokenType,
		ClientID:                 f.ClientID,
		ClientSecret:             f.ClientSecret,
		WorkforcePoolUserProject: f.UserProject,
	}
	subjectToken := c.File.SubjectToken
	switch f.Subject.Kind() {
	case gcpconfig.SubjectURL:
		subjectToken, err = c.subjectFromURL(ctx, f.Subject)
	case gcpconfig.SubjectExecutable:
		subjectToken, err = c.subjectFromExecutable(ctx, f)
	case gcpconfig.SubjectAWS:
		cfg.AwsSecurityCredentialsSupplier, err = c.subjectFromAWS(ctx, f.Subject)
	}
	if err != nil {
		return nil, err
	}
	return c.exchange(ctx, cfg, subjectToken)
}

func (c *chain) subjectFromURL(ctx context.Context, s gcpconfig.Subject) (string, error) {
	header := http.Header{}
	for name, value := range s.Headers {
		header.Set(name, value)
	}
	resp, err := c.API.Do(ctx, gcpapi.Request{URL: s.URL, Header: header})
	if denial := gcpapi.AsDenied(err); denial != nil {
		return "", token.ErrLogin.Errorf("cannot get the subject token: %w", denial).
			WithRemedy("check the url and headers in credential_source; those of a CI job expire with the job")
	}
	if err != nil {
		return "", err
	}
	subjectToken := s.Format.Extract(string(resp.Body))
	if subjectToken == "" || len(subjectToken) > gcpconfig.MaxCredentials {
		return "", gcpapi.BadResponse(httpx.Host(s.URL))
	}
	return subjectToken, nil
}

// exchange has Google's Security Token Service turn a subject token into an
// access token. With no subjectToken, cfg has the supplier.
func (c *chain) exchange(ctx context.Context, cfg externalaccount.Config, subjectToken string) (*oauth2.Token, error) {
	if subjectToken != "" {
		cfg.SubjectTokenSupplier = staticSubject(subjectToken)
	}
	cfg.TokenURL, cfg.Scopes = c.TokenURL(), scopes()
	t, err := c.API.OAuth(ctx, cfg.TokenURL, nil, func(ctx context.Context) (oauth2.TokenSource, error) {
		return externalaccount.NewTokenSource(ctx, cfg)
	})
	switch denial := gcpapi.AsDenied(err); {
	case errors.Is(err, gcpapi.ErrNotSent):
		return nil, token.ErrConfig.Errorf("%s is not usable", c.Description).
			WithRemedy("check that only a workforce pool has workforce_pool_user_project, and any AWS region")
	case denial == nil:
		return t, err
	case denial.Code == "invalid_grant":
		err = token.ErrLogin.Errorf("Google refused the subject token of %s: %w", c.Description, denial).
			WithRemedy("check the name %s, and that it trusts the token's issuer and audience; or get a fresh subject token", cfg.Audience)
	default:
		err = token.ErrDenied.Errorf("Google refused %s: %w", c.Description, denial).
			WithRemedy("check the settings of %s", cfg.Audience)
	}
	return nil, oidc.WithClaims(err, subjectToken)
}

// A staticSubject is a subject token that has been fetched already.
type staticSubject string

func (s staticSubject) SubjectToken(context.Context, externalaccount.SupplierOptions) (string, error) {
	return string(s), nil
}

// fromTokenSource cannot cancel its call, so after a timeout it stops waiting.
func (c *chain) fromTokenSource(ctx context.Context, source oauth2.TokenSource) (*oauth2.Token, error) {
	ctx, cancel := context.WithTimeout(ctx, c.API.Timeout)
	defer cancel()
	defer wait.Announce(ctx, c.API.Logger, c.Description)()
	t, err := wait.Call(ctx, source.Token)
	if err == nil && (t == nil || !gcpapi.IsWord(t.AccessToken)) {
		err = errNoToken
	}
	if err != nil {
		return nil, callbackError(c.Description, err)
	}
	return t, nil
}

func (c *chain) fromFederation(ctx context.Context, f gcpconfig.Exchange) (*oauth2.Token, error) {
	subjectToken, err := c.oidcToken(ctx, f)
	if err != nil {
		return nil, err
	}
	return c.exchange(ctx, externalaccount.Config{Audience: f.Audience, SubjectTokenType: "urn:ietf:params:oauth:token-type:jwt"}, subjectToken)
}

func (c *chain) oidcToken(ctx context.Context, f gcpconfig.Exchange) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, c.API.Timeout)
	defer cancel()
	defer wait.Announce(ctx, c.API.Logger, "the OIDC token")()
	if f.Job != nil {
		return f.Job.Token(ctx, c.API.HTTP)
	}
	subjectToken, err := f.Token(ctx)
	if err == nil && subjectToken == "" {
		err = errNoToken
	}
	if err != nil {
		return "", callbackError("the federation's Token function", err)
	}
	return subjectToken, nil
}

var errNoToken = errors.New("it returned no token")

// callbackError classifies an error of the caller's code, unless it has a kind already.
func callbackError(name string, err error) error {
	if _, ok := errors.AsType[*token.Error](err); ok || errors.Is(err, context.Canceled) {
		return err
	}
	if failure, ok := errors.AsType[*oauth2.RetrieveError](err); ok && failure.Response != nil {
		denial := gcpapi.ParseAPIError("the server behind "+name, failure.Response.StatusCode, failure.Body)
		if err = denial.Classify(); gcpapi.AsDenied(err) == nil {
			return err
		}
		return token.ErrLogin.Errorf("%w", denial).WithRemedy("supply new credentials")
	}
	// Google's libraries end their errors with the response body.
	err = gcpapi.Truncate(err, "{", "<", "\n")
	if _, isNetwork := errors.AsType[net.Error](err); isNetwork {
		return token.ErrUnreachable.Errorf("%s gave no answer: %w", name, err).WithRemedy("try again, or allow a longer timeout")
	}
	return token.ErrLogin.Errorf("%s failed: %w", name, err).WithRemedy("check its credentials")
}
