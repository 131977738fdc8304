package lookup

import (
	"cmp"
	"context"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A Name identifies a GKE cluster.
type Name struct{ Project, Location, Name string }

// ParseName reads projects/PROJECT/locations/LOCATION/clusters/NAME, alone or as
// the end of a full resource name or a self link.
func ParseName(text string) (Name, bool) {
	if rest, isLink := strings.CutPrefix(text, "https://container.googleapis.com/"); isLink {
		_, text, _ = strings.Cut(rest, "/") // after the API's version
	}
	p := strings.Split(strings.TrimPrefix(text, "//container.googleapis.com/"), "/")
	if len(p) != 6 || p[0] != "projects" || (p[2] != "locations" && p[2] != "zones") || p[4] != "clusters" {
		return Name{}, false
	}
	name := Name{p[1], p[3], p[5]}
	return name, name.isValid()
}

// String returns the resource name.
func (n Name) String() string { return clustersPath(n.Project, n.Location) + "/" + n.Name }

func (n Name) isValid() bool {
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
func (c *Client) Cluster(ctx context.Context, name Name) (*Cluster, error) {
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

// A List is a project's clusters, including those that have no endpoint yet.
type List struct {
	Clusters []*Cluster `json:"clusters"`

	// MissingZones could not be reached, so their clusters may be missing.
	MissingZones []string `json:"missingZones"`
}

// Clusters lists a project's clusters in one location, or in all for "" or "-".
func (c *Client) Clusters(ctx context.Context, project, location string) (List, error) {
	if location = cmp.Or(location, "-"); !isSegment(project) || !isSegment(location) {
		return List{}, token.ErrConfig.Errorf("%q and %q are not a project and a location", project, location).
			WithRemedy("give a project's ID, and a region, a zone or none")
	}
	list, err := get[List](ctx, c, c.gkeCall(project, clustersPath(project, location)))
	if err != nil {
		return List{}, err
	}
	for _, cluster := range list.Clusters {
		if cluster == nil {
			return List{}, malformedCluster("a cluster", "description")
		}
		cluster.project = project
	}
	return list, nil
}

func (c *Client) gkeCall(project, path string) call {
	return call{
		url: c.Identity.ContainerURL(path), resource: path, service: "container", project: project,
		grant: "check the project's ID, and grant roles/container.clusterViewer in it",
	}
}
