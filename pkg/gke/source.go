// Package gke mints the Google OAuth tokens that GKE clusters accept, and looks
// clusters up.
//
// The identity is the user's gcloud login, Application Default Credentials, or
// one that the caller injects. A token belongs to the identity alone, so one
// serves every cluster. A login that is configured and fails is an error: no
// other is tried.
//
// A [Source] mints on every call. To reuse its tokens, wrap it with package
// cache, or hand it to package restconfig.
package gke

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const defaultTimeout = 30 * time.Second

// A Source mints tokens for one Google identity. It reads the environment and
// files afresh on each call, holds no connection, and needs no closing.
type Source struct {
	cfg Config
}

var _ token.Renewer = (*Source)(nil)

// New checks cfg and returns its source. It does no I/O.
func New(cfg Config) (*Source, error) {
	cfg.Login = cmp.Or(cfg.Login, LoginAuto)
	cfg.Timeout = cmp.Or(cfg.Timeout, defaultTimeout)
	cfg.Impersonate = slices.Clone(cfg.Impersonate)
	for i, name := range cfg.Impersonate {
		cfg.Impersonate[i] = strings.TrimSpace(name)
	}
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	cfg.CredentialsJSON = slices.Clone(cfg.CredentialsJSON)
	cfg.Env = slices.Clone(cfg.Env)
	if cfg.Env == nil && cfg.injections() > 0 {
		cfg.Env = []string{}
	}
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	return &Source{cfg: cfg}, nil
}

// Key digests the credentials and the chain of impersonation. It is zero for an
// identity that cannot be known from here; see [Config.CacheKey] and
// [Config.CacheOpaque].
func (s *Source) Key() (token.Key, error) {
	id, err := resolve(&s.cfg)
	if err != nil {
		return token.Key{}, err
	}
	return id.key(&s.cfg), nil
}

// Token mints a token. Its Expiry is zero if it is an access token that was
// given as such, since that does not say when it ends.
func (s *Source) Token(ctx context.Context) (token.Token, error) {
	m, err := s.newMinter()
	if err != nil {
		return token.Token{}, err
	}
	return m.mint(ctx)
}

// Renew is [Source.Token], except that gcloud, where it has to be run, may
// neither prompt nor answer from its own cache.
func (s *Source) Renew(ctx context.Context, _ token.Token) (token.Token, error) {
	m, err := s.newMinter()
	if err != nil {
		return token.Token{}, err
	}
	m.renewing = true
	return m.mint(ctx)
}
