package creds

import (
	"context"
	"errors"
	"net"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google/externalaccount"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// fromTokenSource cannot cancel its call, so after a timeout it stops waiting.
func (c *chain) fromTokenSource(ctx context.Context, source oauth2.TokenSource) (*oauth2.Token, error) {
	ctx, cancel := context.WithTimeout(ctx, c.API.Timeout)
	defer cancel()
	type result struct {
		token *oauth2.Token
		err   error
	}
	defer wait.Announce(ctx, c.API.Logger, c.Description)()
	done := make(chan result, 1)
	go func() {
		t, err := source.Token()
		done <- result{t, err}
	}()
	select {
	case <-ctx.Done():
		return nil, callbackError(c.Description, ctx.Err())
	case r := <-done:
		if r.err != nil {
			return nil, callbackError(c.Description, r.err)
		}
		if r.token == nil || !gcpapi.IsWord(r.token.AccessToken) {
			return nil, callbackError(c.Description, errNoToken)
		}
		return r.token, nil
	}
}

func (c *chain) fromFederation(ctx context.Context, f gcpconfig.Exchange) (*oauth2.Token, error) {
	subjectToken, err := c.oidcToken(ctx, f)
	if err != nil {
		return nil, err
	}
	return c.exchange(ctx, externalaccount.Config{
		Audience:             f.Audience,
		SubjectTokenType:     "urn:ietf:params:oauth:token-type:jwt",
		SubjectTokenSupplier: staticSubject(subjectToken),
	})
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
