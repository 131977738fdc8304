package gke

import (
	"cmp"
	"encoding/base64"
	"net/netip"
	"net/url"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// An Endpoint is one of the addresses of a cluster's API server.
type Endpoint string

// The endpoints.
const (
	// EndpointAuto is gcloud's choice: the cluster's main IP address, or its DNS
	// name if its IP endpoints are off. The empty Endpoint means the same.
	EndpointAuto Endpoint = "auto"

	// EndpointPrivate is the address inside the cluster's network.
	EndpointPrivate Endpoint = "private"

	// EndpointDNS is the name under gke.goog. Its certificate is publicly
	// trusted, so it comes with no CA.
	EndpointDNS Endpoint = "dns"
)

func (e Endpoint) validate() error {
	if e != "" && e != EndpointAuto && e != EndpointPrivate && e != EndpointDNS {
		return token.ErrConfig.Errorf("unknown kind of endpoint %q", e).WithRemedy("use auto, private or dns")
	}
	return nil
}

// clusterResource is the part of GKE's Cluster that says how to reach it.
type clusterResource struct {
	Name     string `json:"name"`
	Location string `json:"location"`
	Endpoint string `json:"endpoint"`
	Auth     struct {
		CA string `json:"clusterCaCertificate"`
	} `json:"masterAuth"`
	Private struct {
		Endpoint string `json:"privateEndpoint"`
	} `json:"privateClusterConfig"`
	Endpoints struct {
		DNS struct {
			Endpoint string `json:"endpoint"`
			Allowed  bool   `json:"allowExternalTraffic"`
		} `json:"dnsEndpointConfig"`
		IP *struct {
			Enabled bool   `json:"enabled"`
			Private string `json:"privateEndpoint"`
		} `json:"ipEndpointsConfig"`
	} `json:"controlPlaneEndpointsConfig"`
}

func (r *clusterResource) cluster(project string, endpoint Endpoint) (token.Cluster, error) {
	if !isSegment(r.Name) || !isSegment(r.Location) {
		return token.Cluster{}, malformedCluster("a cluster", "name")
	}
	host, err := r.host(endpoint)
	if err != nil {
		return token.Cluster{}, err
	}
	if addr, err := netip.ParseAddr(host); err == nil && addr.Is6() {
		host = "[" + host + "]"
	}
	if u, err := url.Parse("https://" + host); err != nil || u.Host != host {
		return token.Cluster{}, malformedCluster(r.Name, "endpoint")
	}
	c := token.Cluster{Name: r.Name, ID: clustersPath(project, r.Location) + "/" + r.Name, Server: "https://" + host}
	if host == r.Endpoints.DNS.Endpoint || strings.HasSuffix(host, ".gke.goog") {
		return c, nil
	}
	if c.CAData, err = base64.StdEncoding.DecodeString(r.Auth.CA); err != nil || len(c.CAData) == 0 {
		return token.Cluster{}, malformedCluster(r.Name, "CA certificate")
	}
	return c, nil
}

func (r *clusterResource) host(endpoint Endpoint) (string, error) {
	ip, dns := r.Endpoints.IP, r.Endpoints.DNS
	ipIsOff := ip != nil && !ip.Enabled
	private := r.Private.Endpoint
	if ip != nil {
		private = cmp.Or(ip.Private, private)
	}
	switch {
	case endpoint == EndpointDNS && (dns.Endpoint == "" || !dns.Allowed):
		return "", token.ErrConfig.Errorf("the DNS endpoint of cluster %s is off", r.Name).
			WithRemedy("run: gcloud container clusters update %s --location %s --enable-dns-access", r.Name, r.Location)
	case endpoint == EndpointPrivate && (ipIsOff || private == ""):
		return "", token.ErrConfig.Errorf("cluster %s has no private endpoint", r.Name).WithRemedy("use its default or its DNS endpoint")
	case endpoint == EndpointPrivate:
		return private, nil
	case endpoint == EndpointDNS, ipIsOff && dns.Endpoint != "":
		return dns.Endpoint, nil
	case r.Endpoint == "":
		return "", token.ErrUnreachable.Errorf("cluster %s has no endpoint yet", r.Name).WithRemedy("wait until it has been created")
	default:
		return r.Endpoint, nil
	}
}

func malformedCluster(name, part string) error {
	return token.ErrUnreachable.Errorf("GKE gave no usable %s for %s", part, name).WithRemedy("wait until the cluster is running, and try again")
}
