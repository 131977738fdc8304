package clouds

import (
	"context"
	"strings"

	ekscloud "github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud/eks"
	gkecloud "github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Configs are a program's settings for each cloud.
type Configs struct {
	EKS         eks.Config
	GKE         gke.Config
	GKEEndpoint gke.Endpoint
}

// Open looks up a cluster in the cloud that its full name belongs to, and returns
// it with the tokens that it accepts.
func Open(ctx context.Context, name string, configs Configs, opts cache.Options) (token.Cluster, *cache.Source, error) {
	switch {
	case strings.HasPrefix(name, "arn:"):
		return ekscloud.Open(ctx, name, configs.EKS, opts)
	case strings.Contains(name, "projects/"):
		return gkecloud.Open(ctx, name, configs.GKEEndpoint, configs.GKE, opts)
	}
	return token.Cluster{}, nil, token.ErrConfig.Errorf("%.300q is not the full name of a cluster", name).
		WithRemedy("give arn:aws:eks:REGION:ACCOUNT:cluster/NAME, or projects/PROJECT/locations/LOCATION/clusters/NAME")
}
