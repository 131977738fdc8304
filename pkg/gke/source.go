// Package gke mints the Google OAuth tokens that GKE clusters accept, and looks
// clusters up.
//
// The identity is the user's gcloud login, Application Default Credentials, a CI
// job's OIDC token, or one that the caller injects. A token belongs to the
// identity alone, so one serves every cluster. A login that is configured and
// fails is an error: no other is tried.
//
// Without a [Config.Store], a [Source] mints on every call. To reuse its tokens,
// wrap it with package cache, or hand it to package restconfig.
package gke

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/creds"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A Source mints tokens for one Google identity. It reads the environment and
// files afresh on each call, holds no connection, and needs no closing.
type Source struct {
	cfg Config
}

var _ token.Renewer = (*Source)(nil)

// New checks cfg and returns its source. It does no I/O.
func New(cfg Config) (*Source, error) {
	cfg.Login = cmp.Or(cfg.Login, LoginAuto)
	cfg.Timeout = cmp.Or(cfg.Timeout, httpx.DefaultTimeout)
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
// identity that local files and variables do not determine; see [Config.CacheKey] and
// [Config.CacheOpaque].
func (s *Source) Key() (token.Key, error) {
	setup, err := s.resolve()
	if err != nil {
		return token.Key{}, err
	}
	return setup.Key(), nil
}

// Token mints a token, unless [Config.Store] has a fresh one. Its Expiry is zero
// for an access token that was given directly, which does not say when it expires.
func (s *Source) Token(ctx context.Context) (token.Token, error) {
	chain, err := s.chain(ctx)
	if err != nil {
		return token.Token{}, err
	}
	return chain.Stored(s.cfg.Store).Token(ctx)
}

// Renew is [Source.Token], except that it replaces rejected in the store, and that
// gcloud, where it has to be run, may neither prompt nor answer from its own cache.
func (s *Source) Renew(ctx context.Context, rejected token.Token) (token.Token, error) {
	chain, err := s.chain(ctx)
	if err != nil {
		return token.Token{}, err
	}
	return chain.Stored(s.cfg.Store).Renew(ctx, rejected)
}

// Principal signs in, and returns who Google takes the caller to be.
// ClockSkew is set even with an error, if Google answered: it may be the cause.
//
// Google does not name a federated identity that impersonates no service
// account; Name is then its gcloud account, or its provider. For a token without
// the email scope, Name is a number, as it is in the cluster.
func (s *Source) Principal(ctx context.Context) (token.Principal, error) {
	chain, err := s.chain(ctx)
	if err != nil {
		return token.Principal{}, err
	}
	name, err := chain.Principal(ctx)
	return token.Principal{Name: name, ClockSkew: chain.API.Skew}, err
}

func (s *Source) resolve() (*gcpconfig.Setup, error) {
	return gcpconfig.Resolve(s.cfg.options(), s.cfg.Endpoints.apply(environ.OrProcess(s.cfg.Env)))
}

// chain takes the snapshot that one call uses from start to end.
func (s *Source) chain(ctx context.Context) (*creds.Chain, error) {
	cfg := &s.cfg
	setup, err := s.resolve()
	if err != nil {
		return nil, err
	}
	if note := s.ignoredAccountNote(setup); note != "" {
		cfg.Logger.WarnContext(ctx, note)
	}
	api := &gcpapi.Client{Timeout: cfg.Timeout, Logger: cfg.Logger}
	if cfg.HTTPClient != nil {
		api.HTTP = httpx.Limit(cfg.HTTPClient)
	} else if api.HTTP, err = setup.Gcloud.HTTPClient(setup.Env); err != nil {
		return nil, err
	}
	return &creds.Chain{Setup: setup, API: api, Helpers: cfg.Helpers}, nil
}
