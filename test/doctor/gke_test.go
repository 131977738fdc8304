package doctor_test

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

func gcloudUser(t *testing.T) *clitest.User {
	t.Parallel()
	u := clitest.New(t)
	u.Setenv("CLOUDSDK_CONFIG=" + u.Path("gcloud"))
	check.NoError(t, u.AddGoogleUser("dev@example.com").WriteGcloud(u.Path("gcloud"), "default"))
	return u
}

func TestDoctorWarnsOfTerraformsUnusedVariables(t *testing.T) {
	u := gcloudUser(t)
	u.Setenv("GOOGLE_CREDENTIALS="+string(u.AddGoogleUser("ops@example.com").JSON()), "GOOGLE_OAUTH_ACCESS_TOKEN="+u.AddAccessToken("ops@example.com"))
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

// checkGKE runs doctor on a kubeconfig with one cluster.
func checkGKE(u *clitest.User, name, server string) clitest.Result {
	return u.With("KUBECONFIG=" + u.Write("kubeconfig", fmt.Sprintf(`
current-context: prod
contexts: [{name: prod, context: {cluster: %[1]q, user: gke}}]
clusters: [{name: %[1]q, cluster: {server: %[2]q, certificate-authority: %[3]q}}]
users: [{name: gke, user: {exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: %[4]q, args: [gke]}}}]
`, name, server, u.CAFile, u.Program))).Run("doctor")
}

func TestDoctorSuggestsTheDNSEndpointOfAnUnreachableCluster(t *testing.T) {
	u := gcloudUser(t)
	closed, err := net.Listen("tcp", "127.0.0.1:0")
	check.NoError(t, err)
	check.NoError(t, closed.Close())
	cluster := fakecloud.GKECluster{Project: "shop", Location: "us-east1", Name: "prod", PrivateEndpoint: closed.Addr().String()}
	wantAdvice := func(name string, want bool) {
		t.Helper()
		result := checkGKE(u, name, "https://"+cluster.PrivateEndpoint)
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
	u := gcloudUser(t)
	// The fake's proxy leads every host name to the fake.
	u.Break(fakecloud.Unknown, fakecloud.Reply(http.StatusForbidden, "text/html", "<html>Forbidden</html>"))
	for server, remedy := range map[string]string{
		"https://gke-0123.us-east1.gke.goog": "container.clusters.connect",
		"https://connectgateway.googleapis.com/v1/projects/1/locations/global/gkeMemberships/prod": "gkehub.gatewayEditor",
	} {
		if result := checkGKE(u, "prod", server); result.Code != plugin.ExitDenied || !strings.Contains(result.Stdout, remedy) {
			t.Errorf("%s: %v", server, result)
		}
	}
}
