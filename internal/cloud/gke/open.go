package gke

import (
	"context"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Open looks up the cluster with this resource name, and returns it with the
// tokens that it accepts. The first of those is the one that the look-up used.
func Open(ctx context.Context, name string, endpoint gke.Endpoint, cfg gke.Config, opts cache.Options) (token.Cluster, *cache.Source, error) {
	src, err := gke.New(cfg)
	if err != nil {
		return token.Cluster{}, nil, err
	}
	if key, err := src.Key(); err == nil && key.IsZero() {
		// A store takes only tokens with a key. This key does not tell identities
		// apart, so it must never reach the caller's stores.
		cfg.Store, opts.Store = cache.NewMemory(1), nil
		cfg.CacheKey, cfg.CacheOpaque = "private", true
		if src, err = gke.New(cfg); err != nil {
			return token.Cluster{}, nil, err
		}
	}
	cluster, err := src.Cluster(ctx, name, endpoint)
	return cluster, cache.New(src, opts), err
}
