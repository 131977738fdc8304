package creds

import (
	"encoding/json"
	"net/url"
	"path"
	"testing"
)

func FuzzClusterName(f *testing.F) {
	f.Add("projects/shop/locations/europe-west1/clusters/prod")
	f.Add("//container.googleapis.com/projects/example.com:shop/zones/us-east1-b/clusters/prod")
	f.Add("https://container.googleapis.com/v1/projects/shop/zones/us-east1-b/clusters/prod")
	f.Add("projects/../locations/-/clusters/a?b")
	f.Fuzz(func(t *testing.T, name string) {
		parsed, ok := ParseClusterName(name)
		if !ok {
			return
		}
		want := "/" + parsed.String()
		if u, err := url.Parse("https://gke.test" + want); err != nil || path.Clean(u.Path) != want {
			t.Errorf("%q does not stay a path: %v", name, err)
		}
	})
}

func FuzzClusterResource(f *testing.F) {
	f.Add(`{"name": "a", "location": "b", "endpoint": "192.0.2.1", "masterAuth": {"clusterCaCertificate": "Y2E="}}`)
	f.Add(`{"name": "a", "location": "b", "controlPlaneEndpointsConfig": {"ipEndpointsConfig": {}, "dnsEndpointConfig": {"endpoint": "a.gke.goog"}}}`)
	f.Add(`{"name": "a", "location": "b", "endpoint": "a:b:c.gke.goog"}`)
	f.Fuzz(func(t *testing.T, text string) {
		resource := Cluster{project: "shop"}
		if json.Unmarshal([]byte(text), &resource) != nil {
			return
		}
		for _, endpoint := range []Endpoint{EndpointAuto, EndpointPrivate, EndpointDNS} {
			cluster, err := resource.Endpoint(endpoint)
			if err != nil {
				continue
			}
			if u, err := url.Parse(cluster.Server); err != nil || "https://"+u.Host != cluster.Server {
				t.Errorf("%q is not a bare https server: %v", cluster.Server, err)
			}
		}
	})
}
