package creds

import (
	"cmp"
	"context"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A ClusterName identifies a GKE cluster.
type ClusterName struct{ Project, Location, Name string }

// ParseClusterName reads projects/PROJECT/locations/LOCATION/clusters/NAME, alone or as
// the end of a full resource name or a self link.
func ParseClusterName(text string) (ClusterName, bool) {
	if rest, isLink := strings.CutPrefix(text, "https://container.googleapis.com/"); isLink {
		_, text, _ = strings.Cut(rest, "/") // after the API's version
	}
	p := strings.Split(strings.TrimPrefix(text, "//container.googleapis.com/"), "/")
	if len(p) != 6 || p[0] != "projects" || (p[2] != "locations" && p[2] != "zones") || p[4] != "clusters" {
		return ClusterName{}, false
	}
	name := ClusterName{p[1], p[3], p[5]}
	return name, name.isValid()
}

// String returns the resource name.
func (n ClusterName) String() string { return clustersPath(n.Project, n.Location) + "/" + n.Name }

func (n ClusterName) isValid() bool {
	return isSegment(n.Project) && isSegment(n.Location) && isSegment(n.Name)
}

func clustersPath(project, location string) string {
	return "projects/" + project + "/locations/" + location + "/clusters"
}

// isSegment reports whether text is a name that is safe in a URL and in a
// command. A project's may be domain-scoped, as in example.com:shop.
func isSegment(text string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.:"
	return text != "" && text[0] != '.' && strings.Trim(text, allowed) == ""
}

// Cluster looks up one cluster.
func (c *Lookup) Cluster(ctx context.Context, name ClusterName) (*Cluster, error) {
	if !name.isValid() {
		return nil, token.ErrConfig.Errorf("%q is not the full name of a GKE cluster", name).
			WithRemedy("check the project, the location and the name")
	}
	found, err := get[Cluster](ctx, c, c.gkeCall(name.Project, name.String()))
	if err != nil {
		return nil, err
	}
	found.project, found.Location, found.Name = name.Project, name.Location, name.Name
	return &found, nil
}

// A ClusterList is a project's clusters, including those that have no endpoint yet.
type ClusterList struct {
	Clusters []*Cluster `json:"clusters"`

	// MissingZones could not be reached, so their clusters may be missing.
	MissingZones []string `json:"missingZones"`
}

// Clusters lists a project's clusters in one location, or in all for "" or "-".
func (c *Lookup) Clusters(ctx context.Context, project, location string) (ClusterList, error) {
	if location = cmp.Or(location, "-"); !isSegment(project) || !isSegment(location) {
		return ClusterList{}, token.ErrConfig.Errorf("%q and %q are not a project and a location", project, location).
			WithRemedy("give a project's ID, and a region, a zone or none")
	}
	list, err := get[ClusterList](ctx, c, c.gkeCall(project, clustersPath(project, location)))
	if err != nil {
		return ClusterList{}, err
	}
	for _, cluster := range list.Clusters {
		if cluster == nil {
			return ClusterList{}, malformedCluster("a cluster", "description")
		}
		cluster.project = project
	}
	return list, nil
}

func (c *Lookup) gkeCall(project, path string) call {
	return call{
		url: c.Identity.ContainerURL(path), resource: path, service: "container", project: project,
		grant: "check the project's ID, and grant roles/container.clusterViewer in it",
	}
}
