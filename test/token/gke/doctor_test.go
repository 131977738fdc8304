package gke_test

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

func TestDoctorWarnsOfTerraformsUnusedVariables(t *testing.T) {
	u := newUser(t)
	u.login(dev, "default")
	u.Setenv("GOOGLE_CREDENTIALS="+string(u.AddGoogleUser(ops).JSON()), "GOOGLE_OAUTH_ACCESS_TOKEN="+u.AddAccessToken(ops))
	for source, unused := range map[string]int{"auto": 2, "terraform": 1} {
		result := u.Run("doctor", "gke", "--source", source)
		u.WantNoSecret(result.Stdout)
		if result.Code != 0 || !strings.Contains(result.Stdout, "warn") || strings.Count(result.Stdout, "is set but not used") != unused ||
			!strings.Contains(result.Stdout, "GOOGLE_CREDENTIALS is set") {
			t.Errorf("--source %s: %v", source, result)
		}
	}
	u.Unsetenv("GOOGLE_OAUTH_ACCESS_TOKEN")
	if result := u.Run("doctor", "gke", "--source", "terraform"); result.Code != 0 || strings.Contains(result.Stdout, "warn") {
		t.Error(result)
	}
}

// doctor checks a kubeconfig with one cluster.
func (u user) doctor(name, server string) clitest.Result {
	return u.With("KUBECONFIG=" + u.Write("kubeconfig", fmt.Sprintf(`
current-context: prod
contexts: [{name: prod, context: {cluster: %[1]q, user: gke}}]
clusters: [{name: %[1]q, cluster: {server: %[2]q, certificate-authority: %[3]q}}]
users: [{name: gke, user: {exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: %[4]q, args: [gke]}}}]
`, name, server, u.CAFile, u.Program))).Run("doctor")
}

func TestDoctorSuggestsTheDNSEndpointOfAnUnreachableCluster(t *testing.T) {
	u := newUser(t)
	u.login(dev, "default")
	closed, err := net.Listen("tcp", "127.0.0.1:0")
	u.check(err)
	u.check(closed.Close())
	cluster := fakecloud.GKECluster{Project: "shop", Location: "us-east1", Name: "prod", PrivateEndpoint: closed.Addr().String()}
	wantAdvice := func(name string, want bool) {
		t.Helper()
		result := u.doctor(name, "https://"+cluster.PrivateEndpoint)
		if result.Code != plugin.ExitUnreachable || strings.Contains(result.Stdout, "add gke --name "+cluster.ID()+" --dns-endpoint") != want {
			t.Errorf("%s: %v", name, result)
		}
	}
	u.AddGKECluster(cluster)
	wantAdvice("gke_shop_us-east1_prod", false)

	cluster.DNSEndpoint = "gke-0123.us-east1.gke.goog"
	u.AddGKECluster(cluster)
	wantAdvice("gke_shop_us-east1_prod", true)
	wantAdvice("renamed", false)
	u.Setenv("CLOUDSDK_CORE_PROJECT=shop")
	wantAdvice("renamed", true)
}

func TestDoctorNamesThePermissionThatAnEndpointChecks(t *testing.T) {
	u := newUser(t)
	u.login(dev, "default")
	// The fake's proxy leads every host name to the fake.
	u.Break(fakecloud.Unknown, fakecloud.Reply(http.StatusForbidden, "text/html", "<html>Forbidden</html>"))
	for server, remedy := range map[string]string{
		"https://gke-0123.us-east1.gke.goog": "container.clusters.connect",
		"https://connectgateway.googleapis.com/v1/projects/1/locations/global/gkeMemberships/prod": "gkehub.gatewayEditor",
	} {
		if result := u.doctor("prod", server); result.Code != plugin.ExitDenied || !strings.Contains(result.Stdout, remedy) {
			t.Errorf("%s: %v", server, result)
		}
	}
}
