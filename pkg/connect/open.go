package connect

import (
	"cmp"
	"context"
	"strings"

	"k8s.io/client-go/rest"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/creds"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/bastion"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Open looks up a cluster and returns a connection to it. The name is an EKS
// cluster's ARN, or projects/PROJECT/locations/LOCATION/clusters/NAME for GKE.
// The look-up needs eks:DescribeCluster or container.clusters.get.
//
// The context bounds only the look-up. Open sends nothing to the cluster.
func Open(ctx context.Context, name string, opts Options) (*Conn, error) {
	opts = opts.withDefaults()
	cluster, tokens, err := opts.lookUp(ctx, name)
	if err != nil {
		return nil, err
	}

	var dialer *bastion.Dialer
	if opts.Bastion != nil {
		cfg := *opts.Bastion
		cfg.Logger = cmp.Or(cfg.Logger, opts.Logger)
		if dialer, err = bastion.New(cfg); err != nil {
			return nil, err
		}
	}
	cfg := &rest.Config{Host: cluster.Server, TLSClientConfig: rest.TLSClientConfig{CAData: cluster.CAData}}
	return newConn(cfg, tokens, dialer)
}

// lookUp finds a cluster in the cloud that its full name belongs to, and returns it
// with the tokens that it accepts.
func (o Options) lookUp(ctx context.Context, name string) (token.Cluster, *cache.Source, error) {
	switch {
	case strings.HasPrefix(name, "arn:"):
		return o.lookUpEKS(ctx, name)
	case strings.Contains(name, "projects/"):
		return o.lookUpGKE(ctx, name)
	}
	return token.Cluster{}, nil, token.ErrConfig.Errorf("%.300q is not the full name of a cluster", name).
		WithRemedy("give arn:aws:eks:REGION:ACCOUNT:cluster/NAME, or projects/PROJECT/locations/LOCATION/clusters/NAME")
}

func (o Options) lookUpEKS(ctx context.Context, arn string) (token.Cluster, *cache.Source, error) {
	cfg := o.EKS
	cfg.Cluster, cfg.SaveLogins, cfg.InjectedOnly = arn, true, o.injectedOnly()
	cfg.Store, cfg.Logger, cfg.Helpers = cmp.Or(cfg.Store, o.Store), cmp.Or(cfg.Logger, o.Logger), cmp.Or(cfg.Helpers, o.Helpers)
	src, err := eks.New(cfg)
	if err != nil {
		return token.Cluster{}, nil, err
	}
	cluster, err := src.Cluster(ctx)
	if err == nil && cluster.Audience != cluster.Name {
		// A local cluster on Outposts accepts only tokens for its ID.
		src, err = src.WithCluster(cluster.Audience)
	}
	return cluster, cache.New(src, o.cacheOptions()), err
}

// lookUpGKE uses the connection's own tokens, so the first request needs no other.
func (o Options) lookUpGKE(ctx context.Context, name string) (token.Cluster, *cache.Source, error) {
	cfg := gcpconfig.Config(o.GKE)
	cfg.InjectedOnly, cfg.Logger, cfg.Helpers = o.injectedOnly(), cmp.Or(cfg.Logger, o.Logger), cmp.Or(cfg.Helpers, o.Helpers)
	src, err := creds.New(cfg)
	if err != nil {
		return token.Cluster{}, nil, err
	}
	tokens := cache.New(src, o.cacheOptions())
	cluster, err := src.Cluster(ctx, name, o.GKEEndpoint, tokens)
	return cluster, tokens, err
}
