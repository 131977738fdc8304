package connect

import (
	"cmp"
	"context"

	"k8s.io/client-go/rest"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud/clouds"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/bastion"
)

// Open looks up a cluster and returns a connection to it. The name is an EKS
// cluster's ARN, or projects/PROJECT/locations/LOCATION/clusters/NAME for GKE.
// The look-up needs eks:DescribeCluster or container.clusters.get.
//
// The context bounds only the look-up. Open sends nothing to the cluster.
func Open(ctx context.Context, name string, opts Options) (*Conn, error) {
	opts = opts.withDefaults()
	cluster, tokens, err := clouds.Open(ctx, name, opts.cloudConfigs(), opts.cacheOptions())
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

// cloudConfigs applies the options that all clouds have in common to each.
func (o Options) cloudConfigs() clouds.Configs {
	c := clouds.Configs{EKS: o.EKS, GKE: o.GKE, GKEEndpoint: o.GKEEndpoint}
	c.EKS.InjectedOnly, c.GKE.InjectedOnly = o.injectedOnly(), o.injectedOnly()
	c.EKS.Store, c.GKE.Store = cmp.Or(c.EKS.Store, o.Store), cmp.Or(c.GKE.Store, o.Store)
	c.EKS.Logger, c.GKE.Logger = cmp.Or(c.EKS.Logger, o.Logger), cmp.Or(c.GKE.Logger, o.Logger)
	c.EKS.Helpers, c.GKE.Helpers = cmp.Or(c.EKS.Helpers, o.Helpers), cmp.Or(c.GKE.Helpers, o.Helpers)
	c.EKS.SaveLogins = true
	return c
}
