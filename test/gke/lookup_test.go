package gke_test

import (
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cli/exitcode"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

func (u user) add(args ...string) clitest.Result {
	return u.Run(append([]string{"kubeconfig", "add", "gke", "--kubeconfig", u.Path("kubeconfig")}, args...)...)
}

// wantAdded runs add, and returns the kubeconfig that it writes.
func (u user) wantAdded(args ...string) *clientcmdapi.Config {
	u.T.Helper()
	if result := u.add(args...); result.Code != 0 {
		u.T.Fatal(result)
	}
	config, err := clientcmd.LoadFromFile(u.Path("kubeconfig"))
	u.check(err)
	return config
}

func TestAClusterMayBeNamedByItsSelfLink(t *testing.T) {
	u := newUser(t)
	u.login(dev, "default")
	u.Cloud.AddGKECluster(fakecloud.GKECluster{Project: "shop", Location: "us-east1-b", Name: "prod"})
	for _, link := range []string{"v1/projects/shop/zones", "v1beta1/projects/shop/locations"} {
		if config := u.wantAdded("--name", "https://container.googleapis.com/"+link+"/us-east1-b/clusters/prod"); config.Clusters["gke_shop_us-east1-b_prod"] == nil {
			t.Errorf("got %v", config.Clusters)
		}
	}
}

func TestEachCauseOfA403HasItsOwnRemedy(t *testing.T) {
	for reason, remedy := range map[string]string{
		"ACCESS_TOKEN_SCOPE_INSUFFICIENT": "cloud-platform scope",
		"USER_PROJECT_DENIED":             "serviceUsageConsumer in the quota project billing",
		"SECURITY_POLICY_VIOLATED":        "VPC Service Controls",
		"BILLING_DISABLED":                "enable billing for the project billing",
		"SERVICE_DISABLED":                ".googleapis.com --project billing",
	} {
		t.Run(reason, func(t *testing.T) {
			u := newUser(t)
			u.login(dev, "default")
			u.Cloud.Break(fakecloud.GKEGetCluster, fakecloud.Forbid(reason, "billing"))
			u.Cloud.Break(fakecloud.GenerateAccessToken, fakecloud.Forbid(reason, "billing"))
			for _, result := range []clitest.Result{
				u.add("--name", "projects/shop/locations/us-east1/clusters/prod"),
				u.Run("gke", "--impersonate-service-account", deploy),
			} {
				u.WantFailure(result, exitcode.Denied, reason, remedy)
				if strings.Contains(result.Stderr, "clusterViewer") || strings.Contains(result.Stderr, "TokenCreator") {
					t.Errorf("it suggests a role that would not help: %s", result.Stderr)
				}
			}
		})
	}
}
