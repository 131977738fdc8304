package gke

import (
	"context"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/creds"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// An Endpoint is one of the addresses of a cluster's API server.
type Endpoint = creds.Endpoint

// The endpoints.
const (
	// EndpointAuto is gcloud's choice: the cluster's main IP address, or its DNS
	// name if its IP endpoints are off. The empty Endpoint means the same.
	EndpointAuto Endpoint = "auto"

	// EndpointPrivate is the address inside the cluster's network.
	EndpointPrivate Endpoint = "private"

	// EndpointDNS is the name under gke.goog. Its certificate is publicly
	// trusted, so it comes with no CA.
	EndpointDNS Endpoint = "dns"
)

// Cluster looks up the cluster projects/PROJECT/locations/LOCATION/clusters/NAME,
// which may also be given as its self link. It needs the permission
// container.clusters.get.
func (s *Source) Cluster(ctx context.Context, name string, endpoint Endpoint) (token.Cluster, error) {
	return s.src.Cluster(ctx, name, endpoint, nil)
}

// ListClusters returns a project's clusters in one location, or in all if that
// is "" or "-". It needs the permission container.clusters.list. The project ""
// is that of the Config, of gcloud or of the credentials, or else that of the Google Cloud machine.
//
// A cluster that lacks the endpoint, as one that is being created does, is left
// out with a warning; so are the zones that Google could not reach.
func (s *Source) ListClusters(ctx context.Context, project, location string, endpoint Endpoint) ([]token.Cluster, error) {
	client, err := s.src.Lookup(ctx, endpoint, nil)
	if err == nil && project == "" {
		project, err = client.DefaultProject(ctx)
	}
	if err != nil {
		return nil, err
	}
	list, err := client.Clusters(ctx, project, location)
	if err != nil {
		return nil, err
	}
	if len(list.MissingZones) > 0 {
		client.API.Logger.WarnContext(ctx, "the list of clusters may be incomplete", "unreachable zones", strings.Join(list.MissingZones, ","))
	}
	var clusters []token.Cluster
	for _, found := range list.Clusters {
		cluster, err := found.Endpoint(endpoint)
		if err != nil {
			client.API.Logger.WarnContext(ctx, "leaving out a cluster", "error", err)
			continue
		}
		clusters = append(clusters, cluster)
	}
	return clusters, nil
}
