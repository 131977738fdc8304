package testenv

import (
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

// The names of the cluster that [Sandbox.StartClusterInBothClouds] starts.
const (
	EKSCluster = "arn:aws:eks:eu-west-1:111122223333:cluster/prod"
	GKECluster = "projects/example-project/locations/europe-west1/clusters/prod"

	// PrivateHost is its private endpoint on GKE, which does not resolve.
	PrivateHost = "api.private.test"
)

// StartClusterInBothClouds starts an API server, and registers it with EKS and GKE.
func (s *Sandbox) StartClusterInBothClouds() *fakecloud.APIServer {
	s.T.Helper()
	server, err := s.StartAPIServer("prod")
	check.NoError(s.T, err)
	s.AddEKSCluster(fakecloud.EKSCluster{ARN: EKSCluster, Endpoint: server.URL})
	s.AddGKECluster(fakecloud.GKECluster{
		Project: "example-project", Location: "europe-west1", Name: "prod",
		PublicEndpoint: strings.TrimPrefix(server.URL, "https://"), PrivateEndpoint: PrivateHost,
	})
	return server
}
