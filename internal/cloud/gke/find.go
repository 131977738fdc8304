package gke

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

type finder struct {
	location, region, zone  string // three names for one setting, as in gcloud
	internalIP, dnsEndpoint bool
}

func (Provider) BindFinder(fs *pflag.FlagSet, inv *execentry.Invocation) cloud.Finder {
	f := new(finder)
	inv.GKE.Bind(fs)
	fs.StringVar(&f.location, "location", "", "the cluster's `region or zone` (default: gcloud's; with --all, every one)")
	fs.StringVar(&f.region, "region", "", "the same as --location")
	fs.StringVarP(&f.zone, "zone", "z", "", "the same as --location")
	fs.BoolVar(&f.internalIP, "internal-ip", false, "use the cluster's private endpoint")
	fs.BoolVar(&f.dnsEndpoint, "dns-endpoint", false, "use the cluster's DNS endpoint")
	return f
}

func (f *finder) Find(ctx context.Context, q cloud.Query) (cloud.Found, error) {
	switch f.location = cmp.Or(f.location, f.region, f.zone); {
	case f.location != cmp.Or(f.region, f.location) || f.location != cmp.Or(f.zone, f.location):
		return cloud.Found{}, token.ErrConfig.Errorf("--location, --region and --zone disagree").WithRemedy("give one of them")
	case f.internalIP && f.dnsEndpoint:
		return cloud.Found{}, token.ErrConfig.Errorf("--internal-ip and --dns-endpoint are both given").WithRemedy("give one of them")
	}
	source, err := gke.New(Config(q.Request))
	if err != nil {
		return cloud.Found{}, err
	}
	inv := q.Invocation
	origin, err := source.Origin()
	if err == nil {
		inv = pin(q.Request, origin)
	} else if !q.Offline || !errors.Is(err, token.ErrLogin) {
		return cloud.Found{}, err
	}

	clusters, err := f.clusters(ctx, q, source, origin)
	found := cloud.Found{Identity: origin.Source}
	for _, cluster := range clusters {
		found.Clusters = append(found.Clusters, cloud.Cluster{Name: gcloudName(cluster.ID), Server: cluster.Server, CAData: cluster.CAData, Invocation: inv})
	}
	return found, err
}

func (f *finder) clusters(ctx context.Context, q cloud.Query, source *gke.Source, defaults gke.Origin) ([]token.Cluster, error) {
	project, location := cmp.Or(q.Invocation.GKE.Project, defaults.Project), cmp.Or(f.location, defaults.Location)
	id := q.Name
	if !strings.Contains(id, "/") && project != "" && location != "" {
		id = "projects/" + project + "/locations/" + location + "/clusters/" + q.Name
	}
	endpoint := gke.EndpointAuto
	if f.internalIP {
		endpoint = gke.EndpointPrivate
	} else if f.dnsEndpoint {
		endpoint = gke.EndpointDNS
	}

	switch {
	case q.Offline:
		return []token.Cluster{{ID: id}}, nil
	case project == "" && !strings.Contains(id, "/"):
		return nil, token.ErrConfig.Errorf("no Google Cloud project is set").WithRemedy("add --project PROJECT")
	case q.All:
		return source.ListClusters(ctx, project, f.location, endpoint)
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

// pin returns an invocation that chooses the present identity in any shell, as
// far as that needs no secret.
func pin(req cloud.Request, origin gke.Origin) execentry.Invocation {
	inv, adc := req.Invocation, origin.Login == gke.LoginADC
	// The project only says where the cluster is.
	inv.GKE = execentry.GKE{Source: string(origin.Login), Account: origin.Account, Impersonate: origin.Impersonate}
	inv.Env = slices.DeleteFunc(Provider{}.Variables().Pin(req.Env), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		switch {
		case !adc:
			return name == adcFileVariable
		case req.Env.Get(adcFileVariable) != "":
			return name != adcFileVariable
		}
		return name != gcloudDirVariable
	})
	pinsFile := slices.ContainsFunc(inv.Env, func(variable string) bool { return !strings.HasPrefix(variable, gcloudDirVariable+"=") })
	if !adc && origin.Account == "" && !pinsFile {
		req.Logger.Warn("the identity is not a gcloud account, so it cannot be pinned: kubectl will follow gcloud's current settings")
	}
	return inv
}
