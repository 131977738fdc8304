package gkecmd

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/creds"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/source"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

type finder struct {
	flags                            config
	projects, locations              *cloud.ListFlag
	internalIP, dnsEndpoint, gateway bool
}

func bindFinder(fs *pflag.FlagSet) cloud.Finder {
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
	return f.Find
}

func (f *finder) Find(ctx context.Context, q cloud.Query) (found cloud.Found, err error) {
	flags := f.flags
	if own, ok := q.As.(config); ok {
		flags = own
	}
	switch {
	case f.internalIP && f.dnsEndpoint:
		err = token.ErrConfig.Errorf("--internal-ip and --dns-endpoint are both given").WithRemedy("give one of them")
	case f.gateway && (f.internalIP || f.dnsEndpoint || q.Tunnel.Server != ""):
		err = token.ErrConfig.Errorf("--connect-gateway and another endpoint are both given").
			WithRemedy("remove --internal-ip, --dns-endpoint and --server")
	case f.gateway && q.All:
		err = token.ErrConfig.Errorf("--connect-gateway adds one cluster at a time").WithRemedy("give the cluster's name in place of --all")
	case !q.All && f.locations.One(new(string)) != nil:
		err = token.ErrConfig.Errorf("--location, --region and --zone name several places for one cluster").
			WithRemedy("give one, or use --all in place of the cluster's name")
	case !q.All:
		err = f.projects.One(&flags.Project)
	}
	if err != nil {
		return found, err
	}
	q.Env = flags.hideOverrides(q.Env)
	err = q.WithLogin(flags, func() (err error) {
		found, err = f.find(ctx, flags, q)
		return err
	})
	return found, err
}

func (f *finder) find(ctx context.Context, flags config, q cloud.Query) (found cloud.Found, _ error) {
	s, err := flags.snapshot(q.Options)
	if err != nil && (!q.Offline || !errors.Is(err, token.ErrLogin)) {
		return found, err
	}
	var pinned environ.Env
	var identity string
	if err == nil || s.Account != "" {
		identity = s.Description
		flags, pinned, err = s.pin(flags, func(bool) (string, error) { return q.Principal(ctx, s.Machine != nil, s.owner) })
		if err != nil {
			return found, err
		}
	}
	if q.All {
		found, err = f.findAll(ctx, s, q)
	} else {
		found.Clusters = make([]cloud.Cluster, 1)
		found.Clusters[0], err = f.findOne(ctx, s, q)
	}
	found.Identity = identity
	for i := range found.Clusters {
		found.Clusters[i].Config, found.Clusters[i].Env = flags, pinned
	}
	return found, err
}

// parseClusterName reads a cluster's full name, or the one that gcloud gives it in a kubeconfig.
func parseClusterName(text string) (creds.ClusterName, bool) {
	if parts := strings.Split(text, "_"); len(parts) == 4 && parts[0] == "gke" {
		return creds.ClusterName{Project: parts[1], Location: parts[2], Name: parts[3]}, true
	}
	return creds.ParseClusterName(text)
}

// findOne takes the defaults for the parts of a name that the user left out.
func (f *finder) findOne(ctx context.Context, s snapshot, q cloud.Query) (cloud.Cluster, error) {
	name, isFull := parseClusterName(q.Name)
	if !isFull && strings.Contains(q.Name, "/") && !q.Offline {
		return cloud.Cluster{}, token.ErrConfig.Errorf("%q is not the full name of a GKE cluster", q.Name).
			WithRemedy("write it as projects/PROJECT/locations/LOCATION/clusters/NAME")
	} else if !isFull {
		project, location := s.Defaults()
		name = creds.ClusterName{Project: project, Location: cmp.Or(f.locations.String(), location), Name: q.Name}
	}
	if server := q.Tunnel.Server; creds.IsGateway(server) {
		cluster := newCluster(name) // a gateway needs no CA, so there is nothing to look up
		cluster.Server = server
		if strings.Contains(server, "/memberships/") { // GKE does not list it, so --prune would take it for gone
			cluster.Name = strings.Replace(cluster.Name, "gke_", "connectgateway_", 1)
		}
		return cluster, nil
	} else if q.Offline {
		return newCluster(name), nil
	}
	client, err := s.Lookup(ctx, nil)
	if err == nil && name.Project == "" {
		name.Project, err = client.DefaultProject(ctx)
	}
	if err != nil {
		return cloud.Cluster{}, err
	}
	if name.Location == "" {
		return cloud.Cluster{}, token.ErrConfig.Errorf("no location is set for cluster %q", q.Name).WithRemedy("add --location REGION or --location ZONE")
	}
	resource, err := client.Cluster(ctx, name.String())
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
	return s.pin(c, func(isFile bool) (string, error) {
		if isFile {
			return "", nil
		}
		err := token.ErrConfig.Errorf("only Google can name %s", s.Description).WithRemedy("give the same flags to kubeconfig add")
		return "", source.UnknownPrincipal(err)
	})
}

// pin sets each variable that the source reads, even to nothing. It leaves only a
// secret or a job's file to the shell, and then requires that. It requires the principal
// of a file too, since gcloud writes each new login for applications over the last.
// It calls ask for a principal that only Google can name.
func (s snapshot) pin(c config, ask func(isFile bool) (string, error)) (_ config, pinned environ.Env, err error) {
	// The project only says where the cluster is.
	c.Project, c.Config.Login, c.Account, c.Impersonate = "", s.Login, s.Account, s.Impersonate
	env, origin := s.opts.Env, s.Origin()
	var names []string
	switch s.Login {
	case gcpconfig.LoginGcloud:
		env = env.With(tokenFileVariable + "=" + s.Gcloud.Get("auth/access_token_file"))
		env = env.With(overrideVariable + "=" + s.Gcloud.Get("auth/credential_file_override"))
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
	if origin == "" {
		return c, pinned, nil
	}
	pinned = append(pinned, environ.Require+"="+origin)
	principal := cmp.Or(env.Get(environ.Principal), s.root().KnownPrincipal())
	if principal == "" {
		_, isPath := pinned.Lookup(origin)
		principal, err = ask(origin == "file" || isPath)
	}
	return c, append(pinned, environ.Principal+"="+principal), err
}

func (s snapshot) owner(ctx context.Context) (string, error) {
	who, err := s.root().Principal(ctx)
	return who.Name, err
}

// root returns the identity before any impersonation, which may be unset later.
func (s snapshot) root() creds.Snapshot {
	root := *s.Resolved
	root.Impersonate = nil
	return creds.Snapshot{Resolved: &root}
}

// listsPerSecond is within GKE's default quota of 3,000 reads a minute.
const listsPerSecond = 40

// A listing is the search of one project, in one location or in all.
type listing struct {
	project, location string
	discovered        bool // the user did not name the project
	creds.ClusterList
	err error
}

func (f *finder) findAll(ctx context.Context, identity snapshot, q cloud.Query) (cloud.Found, error) {
	// The key changes with a new login, and is zero for credentials that are not cached.
	who := token.NewKey(append(f.flags.Args(), identity.Resolved.Key().String())...).String()
	return q.Search(ctx, func(ctx context.Context, s *cloud.Search) error {
		client, err := cloud.Once(ctx, s, []string{"Google sign-in", who}, func() (*creds.Lookup, error) {
			client, err := identity.Lookup(ctx, nil)
			if err == nil {
				_, err = client.Tokens.Token(ctx) // so that a failure is reported once, and not for each project
			}
			return client, err
		})
		if err != nil {
			return err
		}
		listings, err := f.listings(ctx, s, client, who)
		if err != nil {
			return err
		}
		ctx = s.At(ctx, cloud.Service{Name: "GKE", PerSecond: listsPerSecond})
		cloud.Each(ctx, s, "Listing clusters", listings, func(l *listing) {
			l.ClusterList, l.err = cloud.Once(ctx, s, []string{"GKE clusters", who, l.project, l.location}, func() (creds.ClusterList, error) {
				return client.Clusters(ctx, l.project, l.location)
			})
		})
		for _, l := range listings {
			f.collect(s, l)
		}
		return nil
	})
}

// listings returns the places that the flags select.
func (f *finder) listings(ctx context.Context, s *cloud.Search, client *creds.Lookup, who string) (listings []*listing, err error) {
	named, everything := f.projects.List()
	var discovered []string
	if everything {
		ctx := s.At(ctx, cloud.Service{Name: "Resource Manager", PerSecond: listsPerSecond})
		discovered, err = cloud.Once(ctx, s, []string{"projects", who}, func() ([]string, error) { return client.Projects(ctx) })
	} else if len(named) == 0 {
		named = make([]string, 1)
		named[0], err = client.DefaultProject(ctx)
	}
	locations, everywhere := f.locations.List()
	if everywhere || len(locations) == 0 || slices.Contains(locations, "-") {
		locations = []string{""}
	}
	for _, project := range cloud.Union(named, discovered) {
		for _, location := range locations {
			if !s.Excludes(project, location) {
				listings = append(listings, &listing{project: project, location: location, discovered: s.ForTeam || !slices.Contains(named, project)})
			}
		}
	}
	return listings, err
}

func (f *finder) collect(s *cloud.Search, l *listing) {
	covers := namePrefix(l.project, l.location) + "*"
	if l.err != nil {
		skip := cloud.Skip{Kind: "project", Name: l.project, Region: l.location, Err: l.err, Expected: l.discovered && errors.Is(l.err, token.ErrDenied), Covers: covers}
		if denial := gcpapi.AsDenied(l.err); denial != nil {
			skip.Cause = denial.Error()
		}
		s.Skip(skip)
		return
	}
	listed := cloud.Listing{Prefix: namePrefix(l.project, l.location)}
	for _, resource := range l.Clusters {
		cluster, err := f.describe(resource)
		listed.Clusters = append(listed.Clusters, cluster.Name)
		switch {
		case s.Excludes(cluster.Name, resource.Name, resource.Location):
		case slices.Contains([]string{"PROVISIONING", "STOPPING", "ERROR"}, resource.Status):
			s.SkipInactive(cluster.Name, resource.Status)
		case err != nil:
			s.Skip(cloud.Skip{Kind: "cluster", Name: cluster.Name, Err: err, Expected: true, Cause: string(token.KindOf(err)), Covers: cluster.Name})
		default:
			s.Clusters = append(s.Clusters, cluster)
		}
	}
	if len(l.MissingZones) == 0 {
		s.Listings = append(s.Listings, listed)
	}
	for _, zone := range l.MissingZones {
		err := token.ErrUnreachable.Errorf("the list of clusters may be incomplete").WithRemedy("try again later")
		s.Skip(cloud.Skip{Kind: "project", Name: l.project, Region: zone, Err: err, Expected: true, Cause: "missing zone", Covers: covers})
	}
}
