package clustertest_test

import (
	"slices"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/clustertest"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/connect"
)

func TestExample(t *testing.T) {
	server := clustertest.NewServer(t, nil)
	server.Setenv(t)
	for _, name := range []string{server.EKSCluster, server.GKECluster} {
		conn, err := connect.Open(t.Context(), name, connect.Options{})
		if err != nil {
			t.Fatal(err)
		}
		client, err := rest.HTTPClientFor(conn.Config)
		if err != nil {
			t.Fatal(err)
		}
		resp, err := client.Get(server.URL + "/version")
		if err != nil {
			t.Fatal(err)
		}
		_ = resp.Body.Close()
	}
	if got := server.Users(); !slices.Equal(got, []string{server.AWSUser, server.GoogleUser}) {
		t.Errorf("signed in as %q", got)
	}
}
