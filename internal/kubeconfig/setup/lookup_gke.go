package setup

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func lookUpGKE(ctx context.Context, q Query, host plugin.Host) (Found, error) {
	inv := q.Invocation
	source, err := gke.New(plugin.Open(inv, host).GKEConfig())
	if err != nil {
		return Found{}, err
	}
	origin, err := source.Origin()
	if err == nil {
		pinGKE(&inv, origin, host)
	} else if q.needsCloud() || !errors.Is(err, token.ErrLogin) {
		return Found{}, err
	}

	clusters, err := findGKE(ctx, q, source, origin)
	found := Found{Identity: origin.Source}
	for _, cluster := range clusters {
		found.Entries = append(found.Entries, Entry{Cluster: gcloudName(cluster.ID), Server: cluster.Server, CAData: cluster.CAData, Invocation: inv})
	}
	return found, err
}

func findGKE(ctx context.Context, q Query, source *gke.Source, defaults gke.Origin) ([]token.Cluster, error) {
	project, location := cmp.Or(q.Invocation.GKE.Project, defaults.Project), cmp.Or(q.Location, defaults.Location)
	id := q.Name
	if !strings.Contains(id, "/") && project != "" && location != "" {
		id = "projects/" + project + "/locations/" + location + "/clusters/" + q.Name
	}
	endpoint := gke.EndpointAuto
	if q.InternalIP {
		endpoint = gke.EndpointPrivate
	} else if q.DNSEndpoint {
		endpoint = gke.EndpointDNS
	}

	switch {
	case !q.needsCloud():
		return []token.Cluster{{ID: id}}, nil
	case project == "" && !strings.Contains(id, "/"):
		return nil, token.ErrConfig.Errorf("no Google Cloud project is set").WithRemedy("add --project PROJECT")
	case q.All:
		return source.ListClusters(ctx, project, q.Location, endpoint)
	case !strings.Contains(id, "/"):
		return nil, token.ErrConfig.Errorf("no location is set for cluster %q", q.Name).WithRemedy("add --location REGION or --location ZONE")
	}
	cluster, err := source.Cluster(ctx, id, endpoint)
	if err != nil {
		return nil, err
	}
	return []token.Cluster{cluster}, nil
}

// gcloudName turns projects/P/locations/L/clusters/N into gke_P_L_N.
func gcloudName(id string) string {
	parts := strings.Split(id, "/")
	if n := len(parts); n >= 6 {
		return "gke_" + parts[n-5] + "_" + parts[n-3] + "_" + parts[n-1]
	}
	return id
}

// pinGKE makes inv choose the present identity in any shell, as far as that
// needs no secret.
func pinGKE(inv *execentry.Invocation, origin gke.Origin, host plugin.Host) {
	// The project only says where the cluster is.
	inv.GKE = execentry.GKE{Source: string(origin.Login), Account: origin.Account, Impersonate: origin.Impersonate}
	switch {
	case origin.Login == gke.LoginADC && host.Env.Get("GOOGLE_APPLICATION_CREDENTIALS") != "":
		inv.Env = pinPaths(host.Env, "GOOGLE_APPLICATION_CREDENTIALS")
	case origin.Login == gke.LoginADC:
		inv.Env = pinPaths(host.Env, "CLOUDSDK_CONFIG")
	default:
		inv.Env = pinPaths(host.Env, "CLOUDSDK_CONFIG", "CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE", "CLOUDSDK_AUTH_ACCESS_TOKEN_FILE")
		if origin.Account == "" && host.Env.Get("CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE", "CLOUDSDK_AUTH_ACCESS_TOKEN_FILE") == "" {
			host.Logger.Warn("the identity is not a gcloud account, so it cannot be pinned: kubectl will follow gcloud's settings of the moment")
		}
	}
}
