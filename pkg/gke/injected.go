package gke

import (
	"context"
	"errors"
	"net"

	"golang.org/x/oauth2"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/textfile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke/internal/api"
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

func (m *minter) fromTokenSource(ctx context.Context) (*oauth2.Token, error) {
	t, err := callBack(ctx, m, "the injected token source", func(context.Context) (*oauth2.Token, error) {
		return m.cfg.TokenSource.Token()
	})
	if err == nil && (t == nil || !api.IsWord(t.AccessToken)) {
		return nil, token.ErrLogin.Errorf("the injected token source returned no access token").WithRemedy("check its credentials")
	}
	return t, err
}

// callBack runs the caller's code under the timeout. An oauth2.TokenSource
// cannot be cancelled, so one that is late is left to finish by itself.
func callBack[T any](ctx context.Context, m *minter, name string, call func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, m.cfg.Timeout)
	defer cancel()
	type result struct {
		value T
		err   error
	}
	done := make(chan result, 1)
	go func() {
		value, err := call(ctx)
		done <- result{value, err}
	}()
	var r result
	select {
	case r = <-done:
	case <-ctx.Done():
		r.err = ctx.Err()
	}
	if r.err != nil {
		r.err = callbackError(name, r.err)
	}
	return r.value, r.err
}

func callbackError(name string, err error) error {
	if _, ok := errors.AsType[*token.Error](err); ok {
		return err
	}
	if reply, ok := errors.AsType[*oauth2.RetrieveError](err); ok && reply.Response != nil {
		refusal := api.ParseRefusal("its server", reply.Response.StatusCode, reply.Body)
		if err = refusal.Classify(); api.Denial(err) == nil {
			return err
		}
		err = refusal
	}
	if _, isNetwork := errors.AsType[net.Error](err); isNetwork || errors.Is(err, context.Canceled) {
		return token.ErrUnreachable.Errorf("%s gave no answer: %w", name, api.Unquoted(err)).
			WithRemedy("try again, or allow a longer timeout")
	}
	return token.ErrLogin.Errorf("%s failed: %w", name, api.Unquoted(err)).WithRemedy("check its credentials")
}
