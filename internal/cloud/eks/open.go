package eks

import (
	"context"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Open looks up the cluster with this ARN, and returns it with the tokens that it accepts.
func Open(ctx context.Context, arn string, cfg eks.Config, opts cache.Options) (token.Cluster, *cache.Source, error) {
	cfg.Cluster = arn
	src, err := eks.New(cfg)
	if err != nil {
		return token.Cluster{}, nil, err
	}
	cluster, err := src.Cluster(ctx)
	if err == nil && cluster.Audience != cluster.Name {
		// A local cluster on Outposts accepts only tokens for its ID.
		src, err = src.WithCluster(cluster.Audience)
	}
	return cluster, cache.New(src, opts), err
}
