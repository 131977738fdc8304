package library_test

import (
	"testing"

	"k8s.io/client-go/rest"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/restconfig"
)

func TestOnlyTheDNSEndpointOfGKEUsesPublicRoots(t *testing.T) {
	const dnsName = "gke-0123456789ab-123456789012.europe-west1.gke.goog"
	cloud := startCloud(t)
	name := cloud.AddGKECluster(fakecloud.GKECluster{
		Project: "example-project", Location: "europe-west1", Name: clusterName,
		PublicEndpoint: "192.0.2.1", PrivateEndpoint: "192.0.2.2", DNSEndpoint: dnsName,
	}).ID()
	src, err := gke.New(gke.Config{Identity: gke.FromJSON(cloud.AddGoogleUser("dev@example.com").JSON()), Env: cloud.Env()})
	check.NoError(t, err)

	for endpoint, host := range map[gke.Endpoint]string{
		gke.EndpointAuto:    "192.0.2.1",
		gke.EndpointPrivate: "192.0.2.2",
		gke.EndpointDNS:     dnsName,
	} {
		cluster, err := src.Cluster(t.Context(), name, endpoint)
		check.NoError(t, err)
		cfg := restconfig.New(cluster, src)
		settings, err := rest.TLSConfigFor(cfg)
		check.NoError(t, err)
		publicRoots := settings == nil // Go's defaults
		if cfg.Host != "https://"+host || publicRoots != (endpoint == gke.EndpointDNS) {
			t.Errorf("%s: the host is %s; public roots: %t", endpoint, cfg.Host, publicRoots)
		}
	}
}
