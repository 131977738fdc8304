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
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/lookup"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

type finder struct {
	projects, locations     *cloud.ListFlag
	internalIP, dnsEndpoint bool
}

func (Provider) BindFinder(fs *pflag.FlagSet, inv *execentry.Invocation) cloud.Finder {
	inv.GKE.Bind(fs)
	fs.String("location", "", "the cluster's `region or zone` (default: gcloud's)")
	f := &finder{
		projects:  cloud.MakeList(fs, "project", `a list, or "all"`),
		locations: cloud.MakeList(fs, "location", "a list (default: every one)"),
	}
	fs.Var(f.locations, "region", "the same as --location")
	fs.VarP(f.locations, "zone", "z", "the same as --location")
	fs.BoolVar(&f.internalIP, "internal-ip", false, "use the cluster's private endpoint")
	fs.BoolVar(&f.dnsEndpoint, "dns-endpoint", false, "use the cluster's DNS endpoint")
	return f
}

func (f *finder) Find(ctx context.Context, q cloud.Query) (cloud.Found, error) {
	if f.internalIP && f.dnsEndpoint {
		return cloud.Found{}, token.ErrConfig.Errorf("--internal-ip and --dns-endpoint are both given").WithRemedy("give one of them")
	}
	var location string
	if !q.All {
		if err := f.projects.One(&q.Invocation.GKE.Project); err != nil {
			return cloud.Found{}, err
		}
		if f.locations.One(&location) != nil {
			return cloud.Found{}, token.ErrConfig.Errorf("--location, --region and --zone name several places for one cluster").
				WithRemedy("give one, or use --all in place of the cluster's name")
		}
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

	var found cloud.Found
	if q.All {
		found, err = f.findAll(ctx, q)
	} else {
		name := lookup.Name{Project: cmp.Or(q.Invocation.GKE.Project, origin.Project), Location: cmp.Or(location, origin.Location), Name: q.Name}
		found.Clusters = make([]cloud.Cluster, 1)
		found.Clusters[0], err = f.findOne(ctx, q, name)
	}
	found.Identity = origin.Source
	for i := range found.Clusters {
		found.Clusters[i].Invocation = inv
	}
	return found, err
}

// findOne takes the defaults for the parts of a name that the user left out.
func (f *finder) findOne(ctx context.Context, q cloud.Query, name lookup.Name) (cloud.Cluster, error) {
	if full, ok := lookup.ParseName(q.Name); ok {
		name = full
	} else if strings.Contains(q.Name, "/") && !q.Offline {
		return cloud.Cluster{}, token.ErrConfig.Errorf("%q is not the full name of a GKE cluster", q.Name).
			WithRemedy("write it as projects/PROJECT/locations/LOCATION/clusters/NAME")
	}
	if q.Offline {
		return newCluster(name), nil
	}
	client, err := newLookup(q.Request)
	if err == nil && name.Project == "" {
		name.Project, err = defaultProject(ctx, client)
	}
	if err != nil {
		return cloud.Cluster{}, err
	}
	if name.Location == "" {
		return cloud.Cluster{}, token.ErrConfig.Errorf("no location is set for cluster %q", q.Name).WithRemedy("add --location REGION or --location ZONE")
	}
	resource, err := client.Cluster(ctx, name)
	if err != nil {
		return cloud.Cluster{}, err
	}
	return f.describe(resource)
}

func defaultProject(ctx context.Context, client *lookup.Client) (string, error) {
	project, err := client.DefaultProject(ctx)
	if err == nil && project == "" {
		return "", token.ErrConfig.Errorf("no Google Cloud project is set").WithRemedy("add --project PROJECT")
	}
	return project, err
}

// describe chooses the endpoint that the flags ask for.
func (f *finder) describe(resource *lookup.Cluster) (cloud.Cluster, error) {
	kind := lookup.Auto
	if f.internalIP {
		kind = lookup.Private
	} else if f.dnsEndpoint {
		kind = lookup.DNS
	}
	chosen, err := resource.Endpoint(kind)
	cluster := newCluster(resource.ID())
	cluster.Server, cluster.CAData, cluster.EndpointNamed = chosen.Server, chosen.CAData, kind != lookup.Auto
	for _, other := range resource.Endpoints() {
		cluster.Alternatives = append(cluster.Alternatives, cloud.Endpoint{Server: other.Server, CAData: other.CAData})
	}
	return cluster, err
}

// newCluster names a cluster as gcloud does, if its project and location are known.
func newCluster(name lookup.Name) cloud.Cluster {
	cluster := cloud.Cluster{Name: name.Name, Alias: cloud.AliasFields{Name: name.Name, Account: name.Project, Region: name.Location}}
	if name.Project != "" && name.Location != "" {
		cluster.Name = namePrefix(name.Project, name.Location) + name.Name
	}
	return cluster
}

// namePrefix starts the names of the clusters in a location, or in all for "".
func namePrefix(project, location string) string {
	return strings.TrimSuffix("gke_"+project+"_"+location, "_") + "_"
}

// pin returns an invocation that chooses the present identity in any shell, as
// far as that needs no secret.
func pin(req cloud.Request, origin gke.Origin) execentry.Invocation {
	inv, adc := req.Invocation, origin.Login == gke.LoginADC
	// The project only says where the cluster is.
	inv.GKE.Project, inv.GKE.Source, inv.GKE.Account, inv.GKE.Impersonate = "", string(origin.Login), origin.Account, origin.Impersonate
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
