package gke

import (
	"context"
	"errors"
	"net"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google/externalaccount"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/api"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/textfile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func (id *identity) findInjected(cfg *Config) error {
	id.reason = "the caller supplied it"
	switch {
	case cfg.TokenSource != nil:
		id.method, id.source = byTokenSource, "the injected token source"
	case cfg.Federation != nil:
		id.method, id.source = byFederation, "the federation through "+cfg.Federation.Audience
	default:
		return id.useJSON(cfg)
	}
	return nil
}

func (id *identity) useJSON(cfg *Config) error {
	const name = "CredentialsJSON"
	text, err := textfile.Decode(cfg.CredentialsJSON)
	if err != nil {
		return token.ErrConfig.Errorf("%s: %w", name, err).WithRemedy("encode it as UTF-8")
	}
	if err := id.parseFile(name, text); err != nil || cfg.TrustCredentialsJSON {
		return err
	}
	g := id.gcloud
	if err := id.file.CheckConfined(g.TokenURL.Value, g.IAMURL.Value, g.STSURL.Value); err != nil {
		return token.ErrConfig.Errorf("%s is refused: %w", name, err).
			WithRemedy("use a key or Federation; or, if no tenant can write this JSON, set TrustCredentialsJSON")
	}
	return nil
}

// fromTokenSource cannot cancel its call, so it leaves one that is late to finish
// by itself.
func (m *minter) fromTokenSource(ctx context.Context) (*oauth2.Token, error) {
	ctx, cancel := context.WithTimeout(ctx, m.cfg.Timeout)
	defer cancel()
	type result struct {
		token *oauth2.Token
		err   error
	}
	done := make(chan result, 1)
	go func() {
		t, err := m.cfg.TokenSource.Token()
		done <- result{t, err}
	}()
	select {
	case <-ctx.Done():
		return nil, callbackError(m.source, ctx.Err())
	case r := <-done:
		if r.err != nil {
			return nil, callbackError(m.source, r.err)
		}
		if r.token == nil || !api.IsWord(r.token.AccessToken) {
			return nil, callbackError(m.source, errNoToken)
		}
		return r.token, nil
	}
}

func (m *minter) fromFederation(ctx context.Context) (*oauth2.Token, error) {
	bounded, cancel := context.WithTimeout(ctx, m.cfg.Timeout)
	defer cancel()
	subjectToken, err := m.cfg.Federation.Token(bounded)
	if err == nil && subjectToken == "" {
		err = errNoToken
	}
	if err != nil {
		return nil, callbackError("the federation's Token function", err)
	}
	return m.exchange(ctx, externalaccount.Config{
		Audience:             m.cfg.Federation.Audience,
		SubjectTokenType:     "urn:ietf:params:oauth:token-type:jwt",
		SubjectTokenSupplier: fixedSubject(subjectToken),
	})
}

var errNoToken = errors.New("it returned no token")

// callbackError classifies an error of the caller's code, unless that has done so.
func callbackError(name string, err error) error {
	if _, ok := errors.AsType[*token.Error](err); ok {
		return err
	}
	if reply, ok := errors.AsType[*oauth2.RetrieveError](err); ok && reply.Response != nil {
		refusal := api.ParseRefusal("the server behind "+name, reply.Response.StatusCode, reply.Body)
		if err = refusal.Classify(); api.Denial(err) == nil {
			return err
		}
		return token.ErrLogin.Errorf("%w", refusal).WithRemedy("supply new credentials")
	}
	// Google's libraries end their errors with the body of a reply.
	err = api.Shorten(err, "{", "<", "\n")
	if _, isNetwork := errors.AsType[net.Error](err); isNetwork || errors.Is(err, context.Canceled) {
		return token.ErrUnreachable.Errorf("%s gave no answer: %w", name, err).WithRemedy("try again, or allow a longer timeout")
	}
	return token.ErrLogin.Errorf("%s failed: %w", name, err).WithRemedy("check its credentials")
}
