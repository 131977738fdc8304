package connect

import (
	"cmp"
	"context"
	"strings"

	"k8s.io/client-go/rest"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/bastion"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Open looks up a cluster and returns a connection to it. The name is an EKS
// cluster's ARN, or projects/PROJECT/locations/LOCATION/clusters/NAME for GKE.
// The look-up needs eks:DescribeCluster or container.clusters.get.
//
// The context bounds only the look-up. Open sends nothing to the cluster.
func Open(ctx context.Context, name string, opts Options) (*Conn, error) {
	var lookUp func(context.Context, string, Options) (token.Cluster, token.Source, error)
	switch {
	case strings.HasPrefix(name, "arn:"):
		lookUp = lookUpEKS
	case strings.Contains(name, "projects/"):
		lookUp = lookUpGKE
	default:
		return nil, token.ErrConfig.Errorf("%.300q is not the full name of a cluster", name).
			WithRemedy("give arn:aws:eks:REGION:ACCOUNT:cluster/NAME, or projects/PROJECT/locations/LOCATION/clusters/NAME")
	}
	opts = opts.withDefaults()
	cluster, src, err := lookUp(ctx, name, opts)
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
	return newConn(cfg, src, dialer, opts)
}

func lookUpEKS(ctx context.Context, arn string, opts Options) (token.Cluster, token.Source, error) {
	cfg := opts.EKS
	cfg.Cluster, cfg.SaveLogins, cfg.InjectedOnly = arn, true, opts.injectedOnly()
	cfg.Store, cfg.Logger, cfg.Helpers = cmp.Or(cfg.Store, opts.Store), cmp.Or(cfg.Logger, opts.Logger), cmp.Or(cfg.Helpers, opts.Helpers)
	src, err := eks.New(cfg)
	if err != nil {
		return token.Cluster{}, nil, err
	}
	cluster, err := src.Cluster(ctx)
	if err == nil && cluster.Audience != cluster.Name {
		// A local cluster on Outposts accepts only tokens for its ID.
		src, err = src.WithCluster(cluster.Audience)
	}
	return cluster, src, err
}

func lookUpGKE(ctx context.Context, name string, opts Options) (token.Cluster, token.Source, error) {
	cfg := opts.GKE
	cfg.InjectedOnly = opts.injectedOnly()
	cfg.Store, cfg.Logger, cfg.Helpers = cmp.Or(cfg.Store, opts.Store), cmp.Or(cfg.Logger, opts.Logger), cmp.Or(cfg.Helpers, opts.Helpers)
	src, err := gke.New(cfg)
	if err != nil {
		return token.Cluster{}, nil, err
	}
	cluster, err := src.Cluster(ctx, name, opts.GKEEndpoint)
	return cluster, src, err
}
