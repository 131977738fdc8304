package gkecmd

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/creds"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

type finder struct {
	flags                            config
	projects, locations              *cloud.ListFlag
	internalIP, dnsEndpoint, gateway bool
}

// BindFinder implements [cloud.Cloud].
func (Cloud) BindFinder(fs *pflag.FlagSet) cloud.Finder {
	f := new(finder)
	f.flags.bind(fs)
	fs.String("location", "", "the cluster's `region or zone` (default: gcloud's)")
	f.projects = cloud.MakeList(fs, "project", `a list, or "all"`)
	f.locations = cloud.MakeList(fs, "location", "a list (default: every one)")
	fs.Var(f.locations, "region", "the same as --location")
	fs.VarP(f.locations, "zone", "z", "the same as --location")
	fs.BoolVar(&f.internalIP, "internal-ip", false, "use the cluster's private endpoint")
	fs.BoolVar(&f.dnsEndpoint, "dns-endpoint", false, "use the cluster's DNS endpoint")
	fs.BoolVar(&f.gateway, "connect-gateway", false, "reach the cluster through the Connect Gateway of its fleet")
	return f
}

func (f *finder) Find(ctx context.Context, q cloud.Query) (found cloud.Found, err error) {
	flags := f.flags
	if own, ok := q.As.(config); ok {
		flags = own
	}
	q.Env = flags.hideOverrides(q.Env)
	err = q.WithLogin(flags, func() (err error) {
		found, err = f.find(ctx, flags, q)
		return err
	})
	return found, err
}

func (f *finder) find(ctx context.Context, flags config, q cloud.Query) (cloud.Found, error) {
	server := q.Tunnel.Server
	switch {
	case f.internalIP && f.dnsEndpoint:
		return cloud.Found{}, token.ErrConfig.Errorf("--internal-ip and --dns-endpoint are both given").WithRemedy("give one of them")
	case f.gateway && (f.internalIP || f.dnsEndpoint || server != ""):
		return cloud.Found{}, token.ErrConfig.Errorf("--connect-gateway and another endpoint are both given").
			WithRemedy("remove --internal-ip, --dns-endpoint and --server")
	case f.gateway && q.All:
		return cloud.Found{}, token.ErrConfig.Errorf("--connect-gateway adds one cluster at a time").WithRemedy("give the cluster's name in place of --all")
	}
	var location string
	if !q.All {
		if err := f.projects.One(&flags.Project); err != nil {
			return cloud.Found{}, err
		}
		if f.locations.One(&location) != nil {
			return cloud.Found{}, token.ErrConfig.Errorf("--location, --region and --zone name several places for one cluster").
				WithRemedy("give one, or use --all in place of the cluster's name")
		}
	}
	var found cloud.Found
	var pinned environ.Env
	var identity string
	name := creds.ClusterName{Project: flags.Project, Location: location, Name: q.Name}
	s, err := flags.snapshot(q.Options)
	if err != nil && (!q.Offline || !errors.Is(err, token.ErrLogin)) {
		return cloud.Found{}, err
	}
	project, place := s.Defaults()
	name.Project, name.Location = project, cmp.Or(location, place)
	if err == nil || s.Account != "" {
		flags, pinned = s.pin(flags)
		identity = s.Description
	}
	if pinned.FirstEmpty(environ.Principal) != "" {
		principal, err := s.askPrincipal(ctx, q.Offline)
		if err != nil {
			return cloud.Found{}, err
		}
		pinned[len(pinned)-1] += principal
	}
	if q.All {
		found, err = f.findAll(ctx, s, q)
	} else {
		found.Clusters = make([]cloud.Cluster, 1)
		found.Clusters[0], err = f.findOne(ctx, s, q, name)
	}
	found.Identity = identity
	for i := range found.Clusters {
		found.Clusters[i].Config, found.Clusters[i].Env = flags, pinned
	}
	return found, err
}

// findOne takes the defaults for the parts of a name that the user left out.
func (f *finder) findOne(ctx context.Context, s snapshot, q cloud.Query, name creds.ClusterName) (cloud.Cluster, error) {
	if full, ok := creds.ParseClusterName(q.Name); ok {
		name = full
	} else if parts := strings.Split(q.Name, "_"); len(parts) == 4 && parts[0] == "gke" { // as in a kubeconfig
		name = creds.ClusterName{Project: parts[1], Location: parts[2], Name: parts[3]}
	} else if strings.Contains(q.Name, "/") && !q.Offline {
		return cloud.Cluster{}, token.ErrConfig.Errorf("%q is not the full name of a GKE cluster", q.Name).
			WithRemedy("write it as projects/PROJECT/locations/LOCATION/clusters/NAME")
	}
	if server := q.Tunnel.Server; creds.IsGateway(server) {
		cluster := newCluster(name) // a gateway needs no CA, so there is nothing to look up
		if cluster.Server = server; strings.Contains(server, "/memberships/") {
			cluster.Name = strings.Replace(cluster.Name, "gke_", "connectgateway_", 1) // GKE does not list it, so --prune would take it for gone
		}
		return cluster, nil
	} else if q.Offline {
		return newCluster(name), nil
	}
	client, err := s.Lookup(ctx, nil)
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
	if f.gateway && errors.Is(err, token.ErrNotFound) {
		// Its gateway takes the project's number, which GKE cannot tell.
		host := strings.TrimPrefix(name.Location+"-connectgateway.googleapis.com", "global-")
		return cloud.Cluster{}, token.ErrConfig.Errorf("%w", err).WithRemedy(
			`check the name and location; for a fleet member that is not a GKE cluster, replace --connect-gateway with: `+
				`--server "https://%s/v1/projects/$(gcloud projects describe %s --format='value(projectNumber)')/locations/%s/memberships/%s"`,
			host, name.Project, name.Location, name.Name)
	}
	if err != nil {
		return cloud.Cluster{}, err
	}
	if !f.gateway {
		return f.describe(resource)
	}
	gateway, err := client.Gateway(ctx, resource)
	cluster := newCluster(name)
	cluster.Name, cluster.Server, cluster.EndpointNamed = gateway.Name, gateway.Server, true
	return cluster, err
}

func defaultProject(ctx context.Context, client *creds.Lookup) (string, error) {
	project, err := client.DefaultProject(ctx)
	if err == nil && project == "" {
		return "", token.ErrConfig.Errorf("no Google Cloud project is set").WithRemedy("add --project PROJECT")
	}
	return project, err
}

// describe chooses the endpoint that the flags ask for.
func (f *finder) describe(resource *creds.Cluster) (cloud.Cluster, error) {
	kind := creds.EndpointAuto
	if f.internalIP {
		kind = creds.EndpointPrivate
	} else if f.dnsEndpoint {
		kind = creds.EndpointDNS
	}
	chosen, err := resource.Endpoint(kind)
	cluster := newCluster(resource.ID())
	cluster.Server, cluster.CAData, cluster.EndpointNamed = chosen.Server, chosen.CAData, kind != creds.EndpointAuto
	for _, other := range resource.Endpoints() {
		cluster.Alternatives = append(cluster.Alternatives, cloud.Endpoint{Server: other.Server, CAData: other.CAData})
	}
	return cluster, err
}

// newCluster names a cluster as gcloud does, if its project and location are known.
func newCluster(name creds.ClusterName) cloud.Cluster {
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

// The variables that come before gcloud's account. Even an empty one hides gcloud's setting.
const (
	tokenVariable     = "CLOUDSDK_AUTH_ACCESS_TOKEN"
	tokenFileVariable = "CLOUDSDK_AUTH_ACCESS_TOKEN_FILE"
	overrideVariable  = "CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE"
)

// hideOverrides makes an account that was asked for the one that signs in.
func (c config) hideOverrides(env environ.Env) environ.Env {
	if c.Account == "" {
		return env
	}
	return env.With(tokenVariable+"=", tokenFileVariable+"=", overrideVariable+"=")
}

func (c config) Pin(opts cloud.Options) (cloud.Config, environ.Env, error) {
	if c.OIDC != "" { // its token may exist only in the job
		return c, nil, nil
	}
	opts.Env = c.hideOverrides(opts.Env)
	s, err := c.snapshot(opts)
	if err != nil && (!errors.Is(err, token.ErrLogin) || s.Account == "") { // an account can log in later
		return nil, nil, err
	}
	c, env := s.pin(c)
	if env.FirstEmpty(environ.Principal) != "" {
		return nil, nil, remedy.UnknownPrincipal(token.ErrConfig.Errorf("only Google can name %s", s.Description).WithRemedy("give the same flags to kubeconfig add"))
	}
	return c, env, nil
}

// pin sets each variable that the source reads, even to nothing. It leaves only a
// secret or a job's file to the shell, and then requires that, from the same principal.
// That is the last variable, and is empty if only Google can tell.
func (s snapshot) pin(c config) (_ config, pinned environ.Env) {
	// The project only says where the cluster is.
	c.Project, c.Config.Login, c.Account, c.Impersonate = "", s.Login, s.Account, s.Impersonate
	env, origin := s.opts.Env, s.Origin()
	var names []string
	switch s.Login {
	case gcpconfig.LoginGcloud:
		env = env.With(tokenFileVariable+"="+s.Gcloud.AccessTokenFile.Value, overrideVariable+"="+s.Gcloud.CredentialFile.Value)
		names, pinned = []string{gcloudDirVariable, tokenVariable, tokenFileVariable, overrideVariable}, environ.Env{"CLOUDSDK_AUTH_IMPERSONATE_SERVICE_ACCOUNT="}
	case gcpconfig.LoginADC:
		names = []string{gcloudDirVariable, adcFileVariable}
	case gcpconfig.LoginTerraform:
		names, pinned = append(gcpconfig.TerraformNames(), adcFileVariable), environ.Env{"GOOGLE_IMPERSONATE_SERVICE_ACCOUNT="}
	}
	for _, name := range names {
		value := env.Get(name)
		_, notAFile := os.Stat(env.Abs(value))
		if value == "" || name == gcloudDirVariable || notAFile == nil && value != env.Get(gcpconfig.JobFileVariable) {
			pinned = append(pinned, name+"="+env.Abs(value))
		}
	}
	if origin != "" {
		pinned = append(pinned, environ.Require+"="+origin)
	}
	if _, isPath := pinned.Lookup(origin); origin != "" && origin != "file" && !isPath {
		pinned = append(pinned, environ.Principal+"="+cmp.Or(env.Get(environ.Principal), s.root().KnownPrincipal()))
	}
	return c, pinned
}

func (s snapshot) askPrincipal(ctx context.Context, offline bool) (string, error) {
	isMachine := s.Machine != nil
	if isMachine && offline { // the entry may be for another machine
		return environ.AnyPrincipal, nil
	}
	who, err := s.root().Principal(ctx)
	if err != nil && !isMachine { // where a machine names no account, there are no credentials
		err = remedy.UnknownPrincipal(err)
	}
	return who.Name, err
}

// root returns the identity before any impersonation, which may be unset later.
func (s snapshot) root() creds.Snapshot {
	root := *s.Resolved
	root.Impersonate = nil
	return creds.Snapshot{Resolved: &root}
}
