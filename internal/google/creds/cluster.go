package creds

import (
	"cmp"
	"encoding/base64"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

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

// Endpoints returns every address that the cluster has, each with its CA.
func (c *Cluster) Endpoints() (all []token.Cluster) {
	for _, endpoint := range []Endpoint{EndpointAuto, EndpointPrivate, EndpointDNS} {
		found, err := c.Endpoint(endpoint)
		if err == nil && !slices.ContainsFunc(all, func(other token.Cluster) bool { return other.Server == found.Server }) {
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
