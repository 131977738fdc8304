package creds

import (
	"context"
	"net/url"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// IsGateway reports whether a server's URL is one of Connect Gateway's. Such a
// server has a publicly trusted certificate, and not the cluster's.
func IsGateway(server string) bool {
	u, err := url.Parse(server)
	if err != nil {
		return false
	}
	label, domain, _ := strings.Cut(u.Hostname(), ".")
	return strings.HasSuffix("-"+label, "-connectgateway") && strings.HasSuffix("."+domain, ".googleapis.com")
}

// Gateway returns the Connect Gateway address of a cluster in a fleet. Its Name
// is the one that gcloud gives to such a kubeconfig entry.
func (c *Lookup) Gateway(ctx context.Context, cluster *Cluster) (token.Cluster, error) {
	if cluster.Fleet.Membership == "" {
		return token.Cluster{}, token.ErrConfig.Errorf("cluster %s is not in a fleet, which Connect Gateway needs", cluster.Name).
			WithRemedy("run: gcloud container clusters update %s --location %s --project %s --enable-fleet", cluster.Name, cluster.Location, cluster.project)
	}
	_, membership, _ := strings.Cut(strings.TrimPrefix(cluster.Fleet.Membership, "//"), "/")
	id, ok := ParseClusterName(strings.Replace(membership, "/memberships/", "/clusters/", 1))
	if !ok {
		return token.Cluster{}, malformedCluster(cluster.Name, "fleet membership")
	}
	// The response also has a kubeconfig, which is ignored: it names a program to run.
	type credentials struct {
		Endpoint string `json:"endpoint"`
	}
	r := call{
		url: c.Identity.GatewayURL(id.Location, membership+":generateCredentials"), resource: membership,
		service: "connectgateway", project: id.Project, grant: "grant roles/gkehub.gatewayReader in the fleet's project",
	}
	found, err := get[credentials](ctx, c, r)
	if err != nil {
		return token.Cluster{}, err
	}
	if !gcpapi.IsURL(found.Endpoint) || !strings.HasPrefix(found.Endpoint, "https://") {
		return token.Cluster{}, gcpapi.BadResponse(httpx.Host(r.url))
	}
	project := cluster.Fleet.Project
	if strings.Trim(project, "0123456789") == "" { // gcloud's names have IDs, not numbers
		project = cluster.project
	}
	return token.Cluster{Name: "connectgateway_" + project + "_" + id.Location + "_" + id.Name, ID: cluster.ID().String(), Server: found.Endpoint}, nil
}
