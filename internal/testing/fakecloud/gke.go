package fakecloud

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
)

// A GKECluster is what the GKE API says about a cluster. Endpoints are hosts,
// with no scheme, and may have a port.
type GKECluster struct {
	Project, Location, Name string

	// A cluster with only a DNS endpoint has its IP endpoints disabled. With none
	// of the three it gets a public one, from a range kept for documentation.
	PublicEndpoint, PrivateEndpoint, DNSEndpoint string

	CAPEM  []byte // by default, the cloud's
	Status string // by default, RUNNING

	// Membership is the location of its fleet membership, or "" if it has none.
	Membership string

	// Denied lists the principals that may not get it.
	Denied []string
}

// ID returns the cluster's resource name.
func (g GKECluster) ID() string {
	return fmt.Sprintf("projects/%s/locations/%s/clusters/%s", g.Project, g.Location, g.Name)
}

// AddGKECluster adds a cluster, or replaces the one with the same ID, and
// returns it with its defaults filled in.
func (c *Cloud) AddGKECluster(cluster GKECluster) GKECluster {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cluster.PrivateEndpoint == "" && cluster.DNSEndpoint == "" {
		cluster.PublicEndpoint = cmp.Or(cluster.PublicEndpoint, "203.0.113.10")
	}
	cluster.Status = cmp.Or(cluster.Status, "RUNNING")
	if cluster.CAPEM == nil {
		cluster.CAPEM = c.CAPEM
	}
	if _, known := c.google.projects[cluster.Project]; !known {
		c.google.projects[cluster.Project] = GoogleProject{ID: cluster.Project}
	}
	c.google.clusters = slices.DeleteFunc(c.google.clusters, func(old GKECluster) bool { return old.ID() == cluster.ID() })
	c.google.clusters = append(c.google.clusters, cluster)
	return cluster
}

func (c *Cloud) gkeGetCluster(r *request) reply {
	id := GKECluster{Project: r.PathValue("project"), Location: r.PathValue("location"), Name: r.PathValue("name")}.ID()
	r.call.Target = id
	if apiErr, ok := c.authorizeGKE(r); !ok {
		return apiErr
	}
	i := slices.IndexFunc(c.google.clusters, func(cluster GKECluster) bool { return cluster.ID() == id })
	if i < 0 {
		return apiError(http.StatusNotFound, "Not found: "+id+".")
	}
	cluster := c.google.clusters[i]
	if slices.Contains(cluster.Denied, r.call.Caller) {
		return apiError(http.StatusForbidden, fmt.Sprintf("Required \"container.clusters.get\" permission(s) for %q.", id))
	}
	return jsonReply(http.StatusOK, cluster.describe())
}

// gkeListClusters has no paging, like the real one. The location "-" means all.
func (c *Cloud) gkeListClusters(r *request) reply {
	project, location := r.PathValue("project"), r.PathValue("location")
	r.call.Target = "projects/" + project + "/locations/" + location
	if apiErr, ok := c.authorizeGKE(r); !ok {
		return apiErr
	}
	var clusters []object
	for _, cluster := range c.google.clusters {
		if cluster.Project == project && (location == "-" || cluster.Location == location) {
			clusters = append(clusters, cluster.describe())
		}
	}
	if clusters == nil {
		return jsonReply(http.StatusOK, object{})
	}
	return jsonReply(http.StatusOK, object{"clusters": clusters})
}

func (g GKECluster) describe() object {
	ip := object{"enabled": g.PublicEndpoint != "" || g.PrivateEndpoint != "", "enablePublicEndpoint": g.PublicEndpoint != ""}
	private := object{"enablePrivateEndpoint": g.PublicEndpoint == ""}
	endpoints := object{"ipEndpointsConfig": ip}
	if g.PublicEndpoint != "" {
		ip["publicEndpoint"], private["publicEndpoint"] = g.PublicEndpoint, g.PublicEndpoint
	}
	if g.PrivateEndpoint != "" {
		ip["privateEndpoint"], private["privateEndpoint"] = g.PrivateEndpoint, g.PrivateEndpoint
	}
	if g.DNSEndpoint != "" {
		endpoints["dnsEndpointConfig"] = object{"endpoint": g.DNSEndpoint, "allowExternalTraffic": true}
	}
	fleet := object{}
	if g.Membership != "" {
		fleet = object{"project": g.Project, "membership": "//gkehub.googleapis.com/" + g.membership()}
	}
	return object{
		"fleet":                       fleet,
		"name":                        g.Name,
		"location":                    g.Location,
		"zone":                        g.Location,
		"selfLink":                    "https://container.googleapis.com/v1/" + g.ID(),
		"status":                      g.Status,
		"currentMasterVersion":        "1.34.0-gke.1",
		"endpoint":                    cmp.Or(g.PublicEndpoint, g.PrivateEndpoint, g.DNSEndpoint),
		"masterAuth":                  object{"clusterCaCertificate": base64.StdEncoding.EncodeToString(g.CAPEM)},
		"privateClusterConfig":        private,
		"controlPlaneEndpointsConfig": endpoints,
	}
}
