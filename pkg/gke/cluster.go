package gke

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Cluster looks up the cluster projects/PROJECT/locations/LOCATION/clusters/NAME.
// It needs the permission container.clusters.get.
func (s *Source) Cluster(ctx context.Context, name string, endpoint Endpoint) (token.Cluster, error) {
	project, location, cluster, ok := splitClusterName(name)
	if !ok {
		return token.Cluster{}, token.ErrConfig.Errorf("%q is not the full name of a GKE cluster", name).
			WithRemedy("write it as projects/PROJECT/locations/LOCATION/clusters/NAME")
	}
	if err := endpoint.validate(); err != nil {
		return token.Cluster{}, err
	}
	found, err := lookUp[clusterResource](ctx, s, project, clustersPath(project, location)+"/"+cluster)
	if err != nil {
		return token.Cluster{}, err
	}
	found.Name, found.Location = cluster, location
	return found.cluster(project, endpoint)
}

// ListClusters returns a project's clusters in one location, or in all if that
// is "" or "-". It needs the permission container.clusters.list.
//
// A cluster that lacks the endpoint, as one that is being created does, is left
// out with a warning; so are the zones that Google could not reach.
func (s *Source) ListClusters(ctx context.Context, project, location string, endpoint Endpoint) ([]token.Cluster, error) {
	type clusterList struct {
		Clusters     []clusterResource `json:"clusters"`
		MissingZones []string          `json:"missingZones"`
	}
	project, location = cmp.Or(project, s.cfg.Project), cmp.Or(location, "-")
	if !isSegment(project) || !isSegment(location) {
		return nil, token.ErrConfig.Errorf("%q and %q are not a project and a location", project, location).
			WithRemedy("give a project's ID, and a region, a zone or none")
	}
	if err := endpoint.validate(); err != nil {
		return nil, err
	}
	list, err := lookUp[clusterList](ctx, s, project, clustersPath(project, location))
	if err != nil {
		return nil, err
	}
	if len(list.MissingZones) > 0 {
		s.cfg.Logger.WarnContext(ctx, "the list of clusters may be incomplete", "unreachable zones", strings.Join(list.MissingZones, ","))
	}
	var clusters []token.Cluster
	for _, resource := range list.Clusters {
		cluster, err := resource.cluster(project, endpoint)
		if err != nil {
			s.cfg.Logger.WarnContext(ctx, "leaving out a cluster", "error", err)
			continue
		}
		clusters = append(clusters, cluster)
	}
	return clusters, nil
}

func lookUp[T any](ctx context.Context, s *Source, project, path string) (found T, err error) {
	chain, err := s.chain(ctx)
	if err != nil {
		return found, err
	}
	t, err := chain.Token(ctx)
	if err != nil {
		return found, err
	}
	header := http.Header{"Authorization": {"Bearer " + t.Value}}
	if quota := chain.QuotaProject(); quota != "" {
		header.Set("X-Goog-User-Project", quota)
	}
	found, err = gcpapi.JSON[T](ctx, chain.API, gcpapi.Request{URL: chain.ContainerURL(path), Header: header})
	switch denial := gcpapi.AsDenied(err); {
	case denial == nil:
		return found, err
	case denial.Status == http.StatusUnauthorized:
		return found, chain.TokenRejected(denial)
	case denial.Status == http.StatusNotFound, denial.Status == http.StatusBadRequest:
		return found, token.ErrConfig.Errorf("cannot find %s: %w", path, denial).
			WithRemedy("check the name and location against: gcloud container clusters list --project %s", project)
	case denial.Reason == "SERVICE_DISABLED":
		return found, token.ErrDenied.Errorf("cannot read %s: %w", path, denial).
			WithRemedy("run: gcloud services enable container.googleapis.com --project %s", shellword.Join(cmp.Or(chain.QuotaProject(), project)))
	default:
		return found, token.ErrDenied.Errorf("%s may not read %s: %w", t.Subject, path, denial).
			WithRemedy("check the project's ID, and grant roles/container.clusterViewer in it")
	}
}

func clustersPath(project, location string) string {
	return "projects/" + project + "/locations/" + location + "/clusters"
}

func splitClusterName(name string) (project, location, cluster string, ok bool) {
	p := strings.Split(strings.TrimPrefix(name, "//container.googleapis.com/"), "/")
	if len(p) != 6 || p[0] != "projects" || (p[2] != "locations" && p[2] != "zones") || p[4] != "clusters" {
		return "", "", "", false
	}
	return p[1], p[3], p[5], isSegment(p[1]) && isSegment(p[3]) && isSegment(p[5])
}

// isSegment reports whether text is a name that is safe in a URL and in a
// command. A project's may be domain-scoped, as in example.com:shop.
func isSegment(text string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.:"
	return text != "" && text[0] != '.' && strings.Trim(text, allowed) == ""
}
