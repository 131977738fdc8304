package gkecmd

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/creds"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// otherLoginTimeout bounds a check that the sign-in does not depend on.
const otherLoginTimeout = 10 * time.Second

func (s snapshot) Describe() (description cloud.Description) {
	description.Summary, description.Notes = s.Description+", because "+s.Reason, s.Notes()
	for _, account := range s.Impersonate {
		description.Notes = append(description.Notes, "it then impersonates "+account)
	}
	for i, name := range gcpconfig.TerraformVariables(s.Env) {
		note := name + " is set but not used; to sign in as Terraform's Google provider does, pass --source terraform"
		if s.Login == gcpconfig.LoginTerraform {
			if i == 0 {
				continue
			}
			note = name + " is set but not used, by Terraform's Google provider either"
		}
		description.Notes, description.Warning = append(description.Notes, note), true
	}
	return description
}

// WrongIdentity compares gcloud's login with Application Default Credentials. It
// has to ask Google, since a user's ADC file does not name the account.
func (s snapshot) WrongIdentity(ctx context.Context, principal string) *cloud.Finding {
	if principal == "" || len(s.Impersonate) > 0 || (s.Login != gcpconfig.LoginGcloud && s.Login != gcpconfig.LoginADC) {
		return nil
	}
	other := gcpconfig.LoginADC
	if s.Login == gcpconfig.LoginADC {
		other = gcpconfig.LoginGcloud
	}
	src, err := config{gcpconfig.Config{Login: other}}.snapshot(cloud.Options{Env: s.Env, Files: s.opts.Files})
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, min(otherLoginTimeout, cmp.Or(s.opts.Timeout, otherLoginTimeout)))
	defer cancel()
	unused, err := src.Principal(ctx)
	if err != nil || unused.Name == principal {
		return nil
	}
	gcloud, adc := principal, unused.Name
	if other == gcpconfig.LoginGcloud {
		gcloud, adc = adc, gcloud
	}
	return &cloud.Finding{
		Cause:  fmt.Sprintf("gcloud and Application Default Credentials are different people (gcloud is %s, and ADC is %s)", gcloud, adc),
		Remedy: fmt.Sprintf("to sign in as %s, give the plugin --source %s", unused.Name, other),
	}
}

// Locate has nothing to ask for, since the flags of gke name no cluster.
func (s snapshot) Locate(context.Context) (token.Cluster, error) { return token.Cluster{}, nil }

// NeedsClock is true for a service account, whose key signs a dated JWT.
func (s snapshot) NeedsClock(principal string) bool {
	return principal == "" || strings.HasSuffix(principal, ".gserviceaccount.com")
}

func (s snapshot) ExplainUnauthorized(_ context.Context, principal string, _ token.Cluster) cloud.Finding {
	return cloud.Finding{
		Cause:  "Google issued the token, so either the cluster does not know " + principal + ", or it does not take Google's tokens",
		Remedy: "check that the server is the GKE cluster that you mean; if it is, " + s.GrantRemedy(principal, ""),
	}
}

// OtherEndpoint suggests the DNS endpoint, which needs no route to the cluster's
// network. It finds the cluster by its address, in the project that gcloud's name
// for it has, or else in the default one.
func (s snapshot) OtherEndpoint(ctx context.Context, unreachable token.Cluster) string {
	client, err := s.Lookup(ctx, nil)
	if err != nil {
		return ""
	}
	name, hasName := parseClusterName(unreachable.Name)
	if !hasName {
		name.Project, _ = client.DefaultProject(ctx)
	}
	list, _ := client.Clusters(ctx, name.Project, "") // without a project or the permission, there is no advice
	isServer := func(c token.Cluster) bool { return cloud.Address(c.Server) == cloud.Address(unreachable.Server) }
	for _, cluster := range list.Clusters {
		// Clusters in different networks can have the same private address.
		if hasName && cluster.Name != name.Name {
			continue
		}
		if dns, err := cluster.Endpoint(creds.EndpointDNS); err == nil && !isServer(dns) && slices.ContainsFunc(cluster.Endpoints(), isServer) {
			return "use the cluster's DNS endpoint, which needs no VPN or bastion: run: kube-cloud-auth kubeconfig add gke --name " + dns.ID + " --dns-endpoint"
		}
	}
	return ""
}

func (s snapshot) GrantRemedy(principal, server string) string {
	switch {
	case creds.IsGateway(server):
		return "Connect Gateway has permissions of its own: have an administrator give " + principal +
			" roles/gkehub.gatewayEditor, or roles/gkehub.gatewayAdmin for exec and port-forward, as well as rights in the cluster"
	case strings.HasSuffix(cloud.Address(server), ".gke.goog:443"):
		return "the DNS endpoint needs the permission container.clusters.connect: have an administrator give " + principal +
			" a role with it, such as roles/container.clusterViewer, and check any VPC Service Controls perimeter"
	}
	return "have an administrator give " + principal + " an IAM role such as roles/container.developer, or bind a role to it in the cluster"
}
