package gkecmd

import (
	"context"
	"slices"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/creds"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// OtherEndpoint suggests the DNS endpoint, which needs no route to the cluster's
// network. It finds the cluster by its address, in the project that gcloud's name
// for it has, or else in the default one.
func (s snapshot) OtherEndpoint(ctx context.Context, unreachable token.Cluster) string {
	client, err := s.Lookup(ctx, nil)
	if err != nil {
		return ""
	}
	var project string
	name := strings.Split(unreachable.Name, "_")
	hasName := len(name) == 4 && name[0] == "gke"
	if hasName {
		project = name[1]
	} else if project, err = client.DefaultProject(ctx); err != nil {
		return ""
	}
	list, _ := client.Clusters(ctx, project, "") // without the permission, there is no advice
	isServer := func(c token.Cluster) bool { return cloud.Address(c.Server) == cloud.Address(unreachable.Server) }
	for _, cluster := range list.Clusters {
		// Clusters in different networks can have the same private address.
		if hasName && cluster.Name != name[3] {
			continue
		}
		if dns, err := cluster.Endpoint(creds.EndpointDNS); err == nil && !isServer(dns) && slices.ContainsFunc(cluster.Endpoints(), isServer) {
			return "use the cluster's DNS endpoint, which needs no VPN or bastion: run: kube-cloud-auth kubeconfig add gke --name " + dns.ID + " --dns-endpoint"
		}
	}
	return ""
}

func (s snapshot) ForbiddenRemedy(principal, server string) string {
	switch {
	case creds.IsGateway(server):
		return "Connect Gateway has permissions of its own: have an administrator give " + principal +
			" roles/gkehub.gatewayEditor, or roles/gkehub.gatewayAdmin for exec and port-forward, as well as rights in the cluster"
	case strings.HasSuffix(cloud.Address(server), ".gke.goog:443"):
		return "the DNS endpoint needs the permission container.clusters.connect: have an administrator give " + principal +
			" a role with it, such as roles/container.clusterViewer, and check any VPC Service Controls perimeter"
	}
	return s.GrantRemedy(principal)
}
