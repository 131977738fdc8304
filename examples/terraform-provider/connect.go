package main

import (
	"context"
	"strings"

	"k8s.io/client-go/rest"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/restconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// connect goes from a cluster's full name to a configuration that lasts for the
// whole run. It keeps nothing of ctx, which ends when Configure returns.
func connect(ctx context.Context, name string) (*rest.Config, error) {
	switch {
	case strings.HasPrefix(name, "arn:"):
		return connectEKS(ctx, name)
	case strings.HasPrefix(name, "projects/"):
		return connectGKE(ctx, name)
	}
	return nil, token.ErrConfig.Errorf("%q is not the full name of a cluster", name).
		WithRemedy("give an EKS cluster's ARN, or projects/PROJECT/locations/LOCATION/clusters/NAME")
}

func connectEKS(ctx context.Context, arn string) (*rest.Config, error) {
	src, err := eks.New(eks.Config{Cluster: arn})
	if err != nil {
		return nil, err
	}
	cluster, err := src.Cluster(ctx)
	if err != nil {
		return nil, err
	}
	return restconfig.New(cluster, src), nil
}

func connectGKE(ctx context.Context, name string) (*rest.Config, error) {
	// A run on a laptop and one in CI then look for credentials in the same way.
	src, err := gke.New(gke.Config{Login: gke.LoginADC})
	if err != nil {
		return nil, err
	}
	cluster, err := src.Cluster(ctx, name, gke.EndpointAuto)
	if err != nil {
		return nil, err
	}
	return restconfig.New(cluster, src), nil
}
