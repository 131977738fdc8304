package library_test

import (
	"encoding/json"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

const (
	eksARN  = "arn:aws:eks:eu-west-1:111122223333:cluster/prod"
	roleARN = "arn:aws:iam::111122223333:role/deploy"
	gkeName = "projects/example-project/locations/europe-west1/clusters/prod"

	configMapsPath = "/api/v1/namespaces/default/configmaps"
)

// startClusterInBothClouds starts the cluster that eksARN and gkeName both name.
func startClusterInBothClouds(t *testing.T, l *lab.Lab) *lab.Cluster {
	t.Helper()
	cluster := l.StartCluster(t, lab.ClusterOptions{Name: "prod"})
	l.Cloud.AddEKSCluster(fakecloud.EKSCluster{ARN: eksARN, Endpoint: cluster.Server, CAPEM: cluster.CAData})
	l.Cloud.AddGKECluster(fakecloud.GKECluster{
		Project: "example-project", Location: "europe-west1", Name: "prod",
		PublicEndpoint: cluster.Address, CAPEM: cluster.CAData,
	})
	return cluster
}

// configMap returns the data of a ConfigMap, or nil if there is none.
func configMap(t *testing.T, cluster *lab.Cluster, name string) map[string]string {
	t.Helper()
	body, err := restClient(t, cluster.Admin()).Get().AbsPath(configMapsPath, name).DoRaw(t.Context())
	if apierrors.IsNotFound(err) {
		return nil
	}
	check.NoError(t, err)
	var object struct{ Data map[string]string }
	check.NoError(t, json.Unmarshal(body, &object))
	return object.Data
}

func restClient(t *testing.T, cfg *rest.Config) *rest.RESTClient {
	t.Helper()
	client, err := rest.UnversionedRESTClientFor(dynamic.ConfigFor(cfg))
	check.NoError(t, err)
	return client
}

func core(resource string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Version: "v1", Resource: resource}
}
