package gke

import (
	"cmp"
	"log/slog"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/lookup"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
)

// newLookup returns a client whose calls share one token. It uses no network.
func newLookup(req cloud.Request) (*lookup.Client, error) {
	cfg := Config(req)
	src, err := gke.New(cfg)
	if err != nil {
		return nil, err
	}
	setup, err := resolve(cfg)
	if err != nil {
		return nil, err
	}
	api := gcpapi.Client{Timeout: cmp.Or(cfg.Timeout, httpx.DefaultTimeout), Logger: cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))}
	if api.HTTP, err = setup.Gcloud.HTTPClient(setup.Env); err != nil {
		return nil, err
	}
	return &lookup.Client{Setup: setup, API: api, Tokens: cache.New(src, cache.Options{})}, nil
}

// resolve takes the snapshot that a source with a [Config] takes. Package gke
// cannot hand over its own without exporting it.
func resolve(cfg gke.Config) (*gcpconfig.Setup, error) {
	return gcpconfig.Resolve(gcpconfig.Options{
		Login: gcpconfig.Login(cmp.Or(cfg.Login, gke.LoginAuto)), Account: cfg.Account, Project: cfg.Project, Impersonate: cfg.Impersonate,
		CacheOpaque: cfg.CacheOpaque, OIDC: cfg.OIDC, OIDCAudience: cfg.OIDCAudience, Provider: cfg.WorkloadIdentityProvider,
	}, cfg.Env)
}
