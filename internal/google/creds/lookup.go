package creds

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/netip"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A Lookup makes look-ups as one identity. It is safe for concurrent use if
// Tokens is.
type Lookup struct {
	Identity *gcpconfig.Resolved
	API      gcpapi.Client // copied for each call
	Tokens   token.Renewer
}

// DefaultProject returns the project of the options, the settings or the
// credentials; or else, as in gcloud, that of the machine.
func (c *Lookup) DefaultProject(ctx context.Context) (string, error) {
	if project, _ := c.Identity.Defaults(); project != "" {
		return project, nil
	}
	project, err := c.Identity.Metadata().Project(ctx, c.API.Local())
	if err == nil && project == "" {
		return "", token.ErrConfig.Errorf("no Google Cloud project is set").WithRemedy("add Config.Project=PROJECT")
	}
	return project, err
}

// Projects returns the sorted IDs of the active projects that the identity can see.
func (c *Lookup) Projects(ctx context.Context) ([]string, error) {
	type page struct {
		Projects []struct {
			ID string `json:"projectId"`
		} `json:"projects"`
		Next string `json:"nextPageToken"`
	}
	ids, err := httpx.Pages("projects", func(pageToken string) (ids []string, next string, _ error) {
		query := url.Values{"filter": {"lifecycleState:ACTIVE"}, "pageSize": {"500"}, "pageToken": {pageToken}}
		found, err := get(ctx, c, parseList[page], call{
			url: c.Identity.APIURL("cloudresourcemanager", "projects?"+query.Encode()), resource: "the list of projects",
			service: "cloudresourcemanager", grant: "grant roles/browser, or name the projects",
		})
		for _, project := range found.Projects {
			ids = append(ids, project.ID)
		}
		return ids, found.Next, err
	})
	slices.Sort(ids)
	return slices.Compact(ids), err
}

// A call is a GET request, with the words for its errors.
type call struct {
	url      string
	resource string
	service  string // the first label of the API's host
	project  string
	grant    string // the remedy for a missing permission
}

func get[T any](ctx context.Context, c *Lookup, parse gcpapi.Parser[T], r call) (found T, err error) {
	send := func(t token.Token) (T, error) {
		api, header := c.API, http.Header{"Authorization": {"Bearer " + t.Value}}
		if quota := c.Identity.QuotaProject(); quota != "" {
			header.Set("X-Goog-User-Project", quota)
		}
		return gcpapi.Do(ctx, &api, httpx.Request{URL: r.url, Header: header}, parse)
	}
	t, err := c.Tokens.Token(ctx)
	if err != nil {
		return found, err
	}
	found, err = send(t)
	if denial := gcpapi.AsDenied(err); denial != nil && denial.Status == http.StatusUnauthorized {
		// A cached token may have been revoked.
		renewed, renewErr := c.Tokens.Renew(ctx, t)
		if renewErr != nil {
			return found, renewErr
		}
		if renewed.Value != t.Value {
			found, err = send(renewed)
		}
	}
	if denial := gcpapi.AsDenied(err); denial != nil {
		return found, c.explain(r, t.Subject, denial)
	}
	return found, err
}

// parseList knows that Google leaves out empty fields, so an empty list is {}. Any
// other reply with none of the list's fields is not from the API.
func parseList[T any](_ http.Header, body []byte) (list T, ok bool) {
	err := json.Unmarshal(body, &list)
	if reflect.ValueOf(list).IsZero() {
		return list, strings.Join(strings.Fields(string(body)), "") == "{}"
	}
	return list, err == nil
}

func (c *Lookup) explain(r call, caller string, denial *gcpapi.APIError) error {
	remedy := denial.Remedy(r.service, cmp.Or(c.Identity.QuotaProject(), r.project))
	switch {
	case denial.Status == http.StatusUnauthorized:
		return c.Identity.TokenRejected(denial)
	case denial.Reason == gcpapi.ServiceDisabled:
		return token.ErrDenied.Errorf("cannot read %s: the API is not enabled: %w", r.resource, denial).WithRemedy("%s", remedy)
	case remedy != "":
		return token.ErrDenied.Errorf("cannot read %s: %w", r.resource, denial).WithRemedy("%s", remedy)
	case r.project != "" && (denial.Status == http.StatusNotFound || denial.Status == http.StatusBadRequest):
		return token.ErrConfig.Errorf("%w", token.ErrNotFound.Errorf("cannot find %s: %w", r.resource, denial)).
			WithRemedy("check the name and location against: kube-cloud-auth kubeconfig add gke --all --dry-run --project %[1]s; or: gcloud container clusters list --project %[1]s", r.project)
	}
	return token.ErrDenied.Errorf("%s may not read %s: %w", caller, r.resource, denial).WithRemedy("%s", r.grant)
}

// A ClusterName identifies a GKE cluster.
type ClusterName struct{ Project, Location, Name string }

// ParseClusterName reads projects/PROJECT/locations/LOCATION/clusters/NAME, alone or as
// the end of a full resource name or a self link.
func ParseClusterName(text string) (ClusterName, bool) {
	if rest, isLink := strings.CutPrefix(text, "https://container.googleapis.com/"); isLink {
		_, text, _ = strings.Cut(rest, "/") // after the API's version
	}
	p := strings.Split(strings.TrimPrefix(text, "//container.googleapis.com/"), "/")
	if len(p) != 6 || p[0] != "projects" || (p[2] != "locations" && p[2] != "zones") || p[4] != "clusters" {
		return ClusterName{}, false
	}
	name := ClusterName{p[1], p[3], p[5]}
	return name, name.isValid()
}

// String returns the resource name.
func (n ClusterName) String() string { return clustersPath(n.Project, n.Location) + "/" + n.Name }

func (n ClusterName) isValid() bool {
	return isSegment(n.Project) && isSegment(n.Location) && isSegment(n.Name)
}

func clustersPath(project, location string) string {
	return "projects/" + project + "/locations/" + location + "/clusters"
}

// isSegment reports whether text is a name that is safe in a URL and in a
// command. A project's may be domain-scoped, as in example.com:shop.
func isSegment(text string) bool { return shellword.IsPlain(text, "-_.:") && text[0] != '.' }

// Cluster looks up the cluster with this full name.
func (c *Lookup) Cluster(ctx context.Context, fullName string) (*Cluster, error) {
	name, ok := ParseClusterName(fullName)
	if !ok {
		return nil, token.ErrConfig.Errorf("%q is not the full name of a GKE cluster", fullName).
			WithRemedy("check each part of projects/PROJECT/locations/LOCATION/clusters/NAME")
	}
	found, err := get(ctx, c, gcpapi.JSON[Cluster](nil), c.gkeCall(name.Project, name.String()))
	if err != nil {
		return nil, err
	}
	found.project, found.Location, found.Name = name.Project, name.Location, name.Name
	return &found, nil
}

// A ClusterList is a project's clusters, including those that have no endpoint yet.
type ClusterList struct {
	Clusters []*Cluster `json:"clusters"`

	// MissingZones could not be reached, so their clusters may be missing.
	MissingZones []string `json:"missingZones"`
}

// Clusters lists a project's clusters in one location, or in all for "" or "-".
func (c *Lookup) Clusters(ctx context.Context, project, location string) (ClusterList, error) {
	if location = cmp.Or(location, "-"); !isSegment(project) || !isSegment(location) {
		return ClusterList{}, token.ErrConfig.Errorf("%q and %q are not a project and a location", project, location).
			WithRemedy("give a project's ID, and a region, a zone or none")
	}
	list, err := get(ctx, c, parseList[ClusterList], c.gkeCall(project, clustersPath(project, location)))
	if err != nil {
		return ClusterList{}, err
	}
	for _, cluster := range list.Clusters {
		if cluster == nil {
			return ClusterList{}, malformedCluster("a cluster", "description")
		}
		cluster.project = project
	}
	return list, nil
}

func (c *Lookup) gkeCall(project, path string) call {
	return call{
		url: c.Identity.APIURL("container", path), resource: path, service: "container", project: project,
		grant: "check the project's ID, and grant roles/container.clusterViewer in it",
	}
}

// An Endpoint is one of a cluster's addresses. Package gke documents the values.
type Endpoint string

// The endpoints.
const (
	EndpointAuto    Endpoint = "auto"
	EndpointPrivate Endpoint = "private"
	EndpointDNS     Endpoint = "dns"
)

// A Cluster is the part of GKE's resource that says how to reach the API server.
type Cluster struct {
	project string

	Name     string `json:"name"`
	Location string `json:"location"`
	Status   string `json:"status"`
	Address  string `json:"endpoint"`
	Auth     struct {
		CA string `json:"clusterCaCertificate"`
	} `json:"masterAuth"`
	Private struct {
		Endpoint string `json:"privateEndpoint"`
	} `json:"privateClusterConfig"`
	ControlPlane struct {
		DNS struct {
			Endpoint string `json:"endpoint"`
			Allowed  bool   `json:"allowExternalTraffic"`
		} `json:"dnsEndpointConfig"`
		IP *struct {
			Enabled bool   `json:"enabled"`
			Private string `json:"privateEndpoint"`
		} `json:"ipEndpointsConfig"`
	} `json:"controlPlaneEndpointsConfig"`
	Fleet struct {
		Project    string `json:"project"`
		Membership string `json:"membership"`
	} `json:"fleet"`
}

// ID returns the cluster's full name.
func (c *Cluster) ID() ClusterName { return ClusterName{c.project, c.Location, c.Name} }

// Endpoint returns one address with its CA, or an error if the cluster lacks it.
func (c *Cluster) Endpoint(endpoint Endpoint) (token.Cluster, error) {
	if !c.ID().isValid() {
		return token.Cluster{}, malformedCluster("a cluster", "name")
	}
	host, err := c.host(endpoint)
	if err != nil {
		return token.Cluster{}, err
	}
	if addr, err := netip.ParseAddr(host); err == nil && addr.Is6() {
		host = "[" + host + "]"
	}
	if u, err := url.Parse("https://" + host); err != nil || u.Host != host {
		return token.Cluster{}, malformedCluster(c.Name, "endpoint")
	}
	found := token.Cluster{Name: c.Name, ID: c.ID().String(), Server: "https://" + host}
	if host == c.ControlPlane.DNS.Endpoint || strings.HasSuffix(host, ".gke.goog") {
		return found, nil
	}
	if found.CAData, err = base64.StdEncoding.DecodeString(c.Auth.CA); err != nil || len(found.CAData) == 0 {
		return token.Cluster{}, malformedCluster(c.Name, "CA certificate")
	}
	return found, nil
}

// Endpoints returns every address that the cluster has, each with its CA, perhaps with repeats.
func (c *Cluster) Endpoints() (all []token.Cluster) {
	for _, endpoint := range []Endpoint{EndpointAuto, EndpointPrivate, EndpointDNS} {
		if found, err := c.Endpoint(endpoint); err == nil {
			all = append(all, found)
		}
	}
	return all
}

func (c *Cluster) host(endpoint Endpoint) (string, error) {
	ip, dns := c.ControlPlane.IP, c.ControlPlane.DNS
	ipIsOff := ip != nil && !ip.Enabled
	private := c.Private.Endpoint
	if ip != nil {
		private = cmp.Or(ip.Private, private)
	}
	switch {
	case endpoint == EndpointDNS && (dns.Endpoint == "" || !dns.Allowed):
		return "", token.ErrConfig.Errorf("the DNS endpoint of cluster %s is off", c.Name).
			WithRemedy("run: gcloud container clusters update %s --location %s --enable-dns-access", c.Name, c.Location)
	case endpoint == EndpointPrivate && (ipIsOff || private == ""):
		return "", token.ErrConfig.Errorf("cluster %s has no private endpoint", c.Name).WithRemedy("use its default or its DNS endpoint")
	case endpoint == EndpointPrivate:
		return private, nil
	case endpoint == EndpointDNS, ipIsOff && dns.Endpoint != "":
		return dns.Endpoint, nil
	case c.Address == "":
		return "", token.ErrUnreachable.Errorf("cluster %s has no endpoint yet", c.Name).WithRemedy("wait until it has been created")
	default:
		return c.Address, nil
	}
}

func malformedCluster(name, part string) error {
	return token.ErrUnreachable.Errorf("GKE gave no usable %s for %s", part, name).WithRemedy("wait until the cluster is running, and try again")
}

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
	isHTTPS := func(c credentials) bool { return httpx.HasScheme(c.Endpoint, "https") }
	found, err := get(ctx, c, gcpapi.JSON(isHTTPS), call{
		url: c.Identity.GatewayURL(id.Location, membership+":generateCredentials"), resource: membership,
		service: "connectgateway", project: id.Project, grant: "grant roles/gkehub.gatewayReader in the fleet's project",
	})
	if err != nil {
		return token.Cluster{}, err
	}
	project := cluster.Fleet.Project
	if strings.Trim(project, "0123456789") == "" { // gcloud's names have IDs, not numbers
		project = cluster.project
	}
	return token.Cluster{Name: "connectgateway_" + project + "_" + id.Location + "_" + id.Name, ID: cluster.ID().String(), Server: found.Endpoint}, nil
}
