package setup

import (
	"cmp"
	"net"
	"net/url"
	"slices"
	"strings"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
)

// useServer takes the user's address for the cluster. Unless the cloud reports
// it too, it is a forwarded port or the like, which the certificate does not name.
func (e *Entry) useServer(server string) {
	e.Server, e.TLSServerName = server, hostOf(e.Server)
	for _, endpoint := range e.endpoints {
		if hostOf(endpoint.Server) == hostOf(server) {
			e.CAData, e.TLSServerName = endpoint.CAData, ""
		}
	}
}

// keepEndpoint chooses the kind of endpoint that the cluster has in the kubeconfig.
func (e *Entry) keepEndpoint(cluster *clientcmdapi.Cluster) {
	host := cmp.Or(cluster.TLSServerName, hostOf(cluster.Server))
	i := slices.IndexFunc(e.endpoints, func(endpoint cloud.Endpoint) bool { return hostOf(endpoint.Server) == host })
	if i >= 0 { // the server may have a port of the user's
		e.Server, e.CAData, e.TLSServerName = cluster.Server, e.endpoints[i].CAData, cluster.TLSServerName
		return
	}
	i = slices.IndexFunc(e.endpoints, func(endpoint cloud.Endpoint) bool { return kindOf(hostOf(endpoint.Server)) == kindOf(host) })
	switch {
	case i < 0 || cluster.InsecureSkipTLSVerify: // as people set for a host that forwards to the cluster
		e.Server, e.CAData, e.TLSServerName, e.ownEndpoint = cluster.Server, cluster.CertificateAuthorityData, cluster.TLSServerName, true
	case cluster.TLSServerName != "":
		e.Server, e.CAData, e.TLSServerName = cluster.Server, e.endpoints[i].CAData, hostOf(e.endpoints[i].Server)
	default:
		e.Server, e.CAData = e.endpoints[i].Server, e.endpoints[i].CAData
	}
}

// kindOf returns what stays the same about an endpoint when a cluster is created
// again: its domain, or the kind of its IP address.
func kindOf(host string) string {
	switch ip := net.ParseIP(host); {
	case ip == nil:
		labels := strings.Split(host, ".")
		return strings.Join(labels[max(0, len(labels)-2):], ".")
	case ip.IsLoopback():
		return "loopback IP"
	case ip.IsPrivate():
		return "private IP"
	}
	return "public IP"
}

func hostOf(server string) string {
	u, err := url.Parse(server)
	if err != nil {
		return ""
	}
	return strings.ToLower(u.Hostname())
}
