package kubeconfig_test

import (
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

// gcloudUser has a gcloud login, and no cluster yet.
func gcloudUser(t *testing.T, email string) *clitest.User {
	t.Parallel()
	u := clitest.New(t)
	u.Setenv("CLOUDSDK_CONFIG=" + u.Path("gcloud"))
	check.NoError(t, u.AddGoogleUser(email).WriteGcloud(u.Path("gcloud"), "default"))
	return u
}

func addGKE(u *clitest.User, args ...string) clitest.Result {
	return u.Run(append([]string{"kubeconfig", "add", "gke", "--kubeconfig", u.Path("kubeconfig")}, args...)...)
}

// wantAddedGKE runs add, and returns the kubeconfig that it writes.
func wantAddedGKE(u *clitest.User, args ...string) *clientcmdapi.Config {
	u.T.Helper()
	if result := addGKE(u, args...); result.Code != 0 {
		u.T.Fatal(result)
	}
	config, err := clientcmd.LoadFromFile(u.Path("kubeconfig"))
	check.NoError(u.T, err)
	return config
}

func TestAClusterMayBeNamedByItsSelfLink(t *testing.T) {
	u := gcloudUser(t, devEmail)
	u.AddGKECluster(fakecloud.GKECluster{Project: "shop", Location: "us-east1-b", Name: "prod"})
	for _, link := range []string{"v1/projects/shop/zones", "v1beta1/projects/shop/locations"} {
		if config := wantAddedGKE(u, "--name", "https://container.googleapis.com/"+link+"/us-east1-b/clusters/prod"); config.Clusters["gke_shop_us-east1-b_prod"] == nil {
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
			u := gcloudUser(t, devEmail)
			u.Break(fakecloud.GKEGetCluster, fakecloud.Forbid(reason, "billing"))
			u.Break(fakecloud.GenerateAccessToken, fakecloud.Forbid(reason, "billing"))
			for _, result := range []clitest.Result{
				addGKE(u, "--name", "projects/shop/locations/us-east1/clusters/prod"),
				u.Run("gke", "--impersonate-service-account", "deploy@example-project.iam.gserviceaccount.com"),
			} {
				u.WantFailure(result, plugin.ExitDenied, reason, remedy)
				if strings.Contains(result.Stderr, "clusterViewer") || strings.Contains(result.Stderr, "TokenCreator") {
					t.Errorf("it suggests a role that would not help: %s", result.Stderr)
				}
			}
		})
	}
}

func TestTheDefaultProjectIsTheMachines(t *testing.T) {
	t.Parallel()
	u := clitest.New(t)
	u.SetGCEAccount("ci@example-project.iam.gserviceaccount.com")
	u.AddGKECluster(fakecloud.GKECluster{Project: "example-project", Location: "us-east1", Name: "prod"})
	for _, args := range [][]string{{"--name", "prod", "--location", "us-east1"}, {"--all"}} {
		if config := wantAddedGKE(u, args...); config.Clusters["gke_example-project_us-east1_prod"] == nil {
			t.Errorf("%q: got %v", args, config.Clusters)
		}
	}
}

func TestAClusterIsAddedThroughConnectGateway(t *testing.T) {
	u := gcloudUser(t, devEmail)
	u.Setenv("CLOUDSDK_CORE_PROJECT=shop", "CLOUDSDK_COMPUTE_REGION=us-east1")
	cluster := u.AddGKECluster(fakecloud.GKECluster{Project: "shop", Location: "us-east1", Name: "prod", Membership: "us-east1"})
	wantGateway := func(config *clientcmdapi.Config, name string) {
		t.Helper()
		if got := config.Clusters[name]; got == nil || got.Server != cluster.GatewayURL() || len(got.CertificateAuthorityData) > 0 || got.TLSServerName != "" {
			t.Errorf("%s is %+v", name, got)
		}
	}
	config := wantAddedGKE(u, "prod", "--connect-gateway")
	wantGateway(config, "connectgateway_shop_us-east1_prod")
	u.WantPrincipal(u.Run(config.AuthInfos["connectgateway_shop_us-east1_prod"].Exec.Args...), devEmail)

	wantAddedGKE(u, "prod")
	wantGateway(wantAddedGKE(u, "prod", "--server", cluster.GatewayURL()), "gke_shop_us-east1_prod")
	config = wantAddedGKE(u, "--all", "--prune")
	wantGateway(config, "gke_shop_us-east1_prod")
	wantGateway(config, "connectgateway_shop_us-east1_prod")
}

func TestConnectGatewayFailuresNameTheirCause(t *testing.T) {
	u := gcloudUser(t, devEmail)
	alone := u.AddGKECluster(fakecloud.GKECluster{Project: "shop", Location: "us-east1", Name: "alone"}).ID()
	member := u.AddGKECluster(fakecloud.GKECluster{Project: "shop", Location: "us-east1", Name: "member", Membership: "global"}).ID()
	u.WantFailure(addGKE(u, alone, "--connect-gateway"), plugin.ExitConfig, "not in a fleet", "--enable-fleet")
	u.WantFailure(addGKE(u, member, "--connect-gateway", "--dns-endpoint"), plugin.ExitConfig, "another endpoint")
	u.WantFailure(addGKE(u, "--all", "--connect-gateway"), plugin.ExitConfig, "one cluster at a time")
	u.Break(fakecloud.GatewayCredentials, fakecloud.Status(403))
	u.WantFailure(addGKE(u, member, "--connect-gateway"), plugin.ExitDenied, "gkehub.gatewayReader")
	u.Break(fakecloud.GatewayCredentials, fakecloud.Forbid("SERVICE_DISABLED", "shop"))
	u.WantFailure(addGKE(u, member, "--connect-gateway"), plugin.ExitDenied, "enable connectgateway.googleapis.com --project shop")
	u.Break(fakecloud.GatewayCredentials, fakecloud.Reply(200, "application/json", `{"endpoint": "http://gateway.test"}`))
	u.WantFailure(addGKE(u, member, "--connect-gateway"), plugin.ExitUnreachable, "unexpected response")
}

func TestAnAddedEntryKeepsAnOIDCOrTerraformIdentityAndNoSecret(t *testing.T) {
	u := gcloudUser(t, "ops@example.com")
	id := u.AddGKECluster(fakecloud.GKECluster{Project: "shop", Location: "us-east1", Name: "prod"}).ID()
	wantEntry := func(adder *clitest.User, alias, principal string, flags ...string) {
		t.Helper()
		config := wantAddedGKE(adder, append([]string{id, "--alias", alias}, flags...)...)
		exec, kubectl := config.AuthInfos[config.Contexts[alias].AuthInfo].Exec, u.With()
		for _, variable := range exec.Env {
			kubectl.Setenv(variable.Name + "=" + variable.Value)
		}
		u.WantPrincipal(kubectl.Run(exec.Args...), principal)
	}
	const subject = "repo:acme/app:ref:refs/heads/main"
	u.Write("token", u.AddOIDCToken(subject, fakecloud.WorkloadAudience))
	wantEntry(u, "job", u.TrustOIDC(fakecloud.WorkloadAudience, subject), "--oidc", "file:~/token",
		"--workload-identity-provider", "projects/123456789012/locations/global/workloadIdentityPools/pool/providers/oidc")

	credentials := string(u.AddGoogleUser(devEmail).JSON())
	wantEntry(u.With("GOOGLE_CREDENTIALS="+u.Write("key.json", credentials)), "file", devEmail, "--source", "terraform")
	result := addGKE(u.With("GOOGLE_CREDENTIALS="+credentials), id, "--alias", "inline", "--source", "terraform", "--dry-run")
	if u.WantNoSecret(result.Stdout + result.Stderr); result.Code != 0 || !strings.Contains(result.Stderr, "KUBE_CLOUD_AUTH_REQUIRE=GOOGLE_CREDENTIALS") {
		t.Error(result)
	}
}
