package gke

import (
	"context"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/lookup"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// An Endpoint is one of the addresses of a cluster's API server.
type Endpoint string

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

func (e Endpoint) validate() error {
	if e != "" && e != EndpointAuto && e != EndpointPrivate && e != EndpointDNS {
		return token.ErrConfig.Errorf("unknown kind of endpoint %q", e).WithRemedy("use auto, private or dns")
	}
	return nil
}

// Cluster looks up the cluster projects/PROJECT/locations/LOCATION/clusters/NAME,
// which may also be given as its self link. It needs the permission
// container.clusters.get.
func (s *Source) Cluster(ctx context.Context, name string, endpoint Endpoint) (token.Cluster, error) {
	parsed, ok := lookup.ParseName(name)
	if !ok {
		return token.Cluster{}, token.ErrConfig.Errorf("%q is not the full name of a GKE cluster", name).
			WithRemedy("write it as projects/PROJECT/locations/LOCATION/clusters/NAME")
	}
	client, err := s.lookupClient(ctx, endpoint)
	if err != nil {
		return token.Cluster{}, err
	}
	found, err := client.Cluster(ctx, parsed)
	if err != nil {
		return token.Cluster{}, err
	}
	return found.Endpoint(lookup.Endpoint(endpoint))
}

// ListClusters returns a project's clusters in one location, or in all if that
// is "" or "-". It needs the permission container.clusters.list. The project ""
// is [Origin.Project], or else that of the Google Cloud machine.
//
// A cluster that lacks the endpoint, as one that is being created does, is left
// out with a warning; so are the zones that Google could not reach.
func (s *Source) ListClusters(ctx context.Context, project, location string, endpoint Endpoint) ([]token.Cluster, error) {
	client, err := s.lookupClient(ctx, endpoint)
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
		s.cfg.Logger.WarnContext(ctx, "the list of clusters may be incomplete", "unreachable zones", strings.Join(list.MissingZones, ","))
	}
	var clusters []token.Cluster
	for _, found := range list.Clusters {
		cluster, err := found.Endpoint(lookup.Endpoint(endpoint))
		if err != nil {
			s.cfg.Logger.WarnContext(ctx, "leaving out a cluster", "error", err)
			continue
		}
		clusters = append(clusters, cluster)
	}
	return clusters, nil
}

func (s *Source) lookupClient(ctx context.Context, endpoint Endpoint) (*lookup.Client, error) {
	if err := endpoint.validate(); err != nil {
		return nil, err
	}
	chain, err := s.chain(ctx)
	if err != nil {
		return nil, err
	}
	return &lookup.Client{Setup: chain.Setup, API: *chain.API, Tokens: chain.Stored(s.cfg.Store)}, nil
}
