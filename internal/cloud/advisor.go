package cloud

import (
	"context"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// An EndpointAdvisor is a [Diagnosis] whose clusters have several kinds of
// endpoint. Each method returns a remedy, or "" if it has none.
type EndpointAdvisor interface {
	// OtherEndpoint asks the cloud for another way to a server that cannot be
	// reached. The cluster's Name is the one in the kubeconfig.
	OtherEndpoint(ctx context.Context, cluster token.Cluster) string
	// ForbiddenRemedy explains a 403 from a server that checks a permission of its
	// own before the cluster sees the request.
	ForbiddenRemedy(principal, server string) string
}
