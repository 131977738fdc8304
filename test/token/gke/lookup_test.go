package gke_test

import (
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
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
	u.AddGKECluster(fakecloud.GKECluster{Project: "shop", Location: "us-east1-b", Name: "prod"})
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
			u.Break(fakecloud.GKEGetCluster, fakecloud.Forbid(reason, "billing"))
			u.Break(fakecloud.GenerateAccessToken, fakecloud.Forbid(reason, "billing"))
			for _, result := range []clitest.Result{
				u.add("--name", "projects/shop/locations/us-east1/clusters/prod"),
				u.Run("gke", "--impersonate-service-account", deploy),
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
	u := newUser(t)
	u.SetGCEAccount(ci)
	u.AddGKECluster(fakecloud.GKECluster{Project: "example-project", Location: "us-east1", Name: "prod"})
	for _, args := range [][]string{{"--name", "prod", "--location", "us-east1"}, {"--all"}} {
		if config := u.wantAdded(args...); config.Clusters["gke_example-project_us-east1_prod"] == nil {
			t.Errorf("%q: got %v", args, config.Clusters)
		}
	}
}

func TestAClusterIsAddedThroughConnectGateway(t *testing.T) {
	u := newUser(t)
	u.login(dev, "default")
	u.Setenv("CLOUDSDK_CORE_PROJECT=shop", "CLOUDSDK_COMPUTE_REGION=us-east1")
	cluster := u.AddGKECluster(fakecloud.GKECluster{Project: "shop", Location: "us-east1", Name: "prod", Membership: "us-east1"})
	wantGateway := func(config *clientcmdapi.Config, name string) {
		t.Helper()
		if got := config.Clusters[name]; got == nil || got.Server != cluster.GatewayURL() || len(got.CertificateAuthorityData) > 0 || got.TLSServerName != "" {
			t.Errorf("%s is %+v", name, got)
		}
	}
	config := u.wantAdded("prod", "--connect-gateway")
	wantGateway(config, "connectgateway_shop_us-east1_prod")
	u.WantPrincipal(u.Run(config.AuthInfos["connectgateway_shop_us-east1_prod"].Exec.Args...), dev)

	u.wantAdded("prod")
	wantGateway(u.wantAdded("prod", "--server", cluster.GatewayURL()), "gke_shop_us-east1_prod")
	config = u.wantAdded("--all", "--prune")
	wantGateway(config, "gke_shop_us-east1_prod")
	wantGateway(config, "connectgateway_shop_us-east1_prod")
}

func TestConnectGatewayFailuresNameTheirCause(t *testing.T) {
	u := newUser(t)
	u.login(dev, "default")
	alone := u.AddGKECluster(fakecloud.GKECluster{Project: "shop", Location: "us-east1", Name: "alone"}).ID()
	member := u.AddGKECluster(fakecloud.GKECluster{Project: "shop", Location: "us-east1", Name: "member", Membership: "global"}).ID()
	u.WantFailure(u.add(alone, "--connect-gateway"), plugin.ExitConfig, "not in a fleet", "--enable-fleet")
	u.WantFailure(u.add(member, "--connect-gateway", "--dns-endpoint"), plugin.ExitConfig, "another endpoint")
	u.WantFailure(u.add("--all", "--connect-gateway"), plugin.ExitConfig, "one cluster at a time")
	u.Break(fakecloud.GatewayCredentials, fakecloud.Status(403))
	u.WantFailure(u.add(member, "--connect-gateway"), plugin.ExitDenied, "gkehub.gatewayReader")
	u.Break(fakecloud.GatewayCredentials, fakecloud.Forbid("SERVICE_DISABLED", "shop"))
	u.WantFailure(u.add(member, "--connect-gateway"), plugin.ExitDenied, "enable connectgateway.googleapis.com --project shop")
	u.Break(fakecloud.GatewayCredentials, fakecloud.Reply(200, "application/json", `{"endpoint": "http://gateway.test"}`))
	u.WantFailure(u.add(member, "--connect-gateway"), plugin.ExitUnreachable, "unexpected response")
}

func TestAnAddedEntryKeepsAnOIDCOrTerraformIdentityAndNoSecret(t *testing.T) {
	u := newUser(t)
	u.login(ops, "default")
	id := u.AddGKECluster(fakecloud.GKECluster{Project: "shop", Location: "us-east1", Name: "prod"}).ID()
	wantEntry := func(adder user, alias, principal string, flags ...string) {
		t.Helper()
		config := adder.wantAdded(append([]string{id, "--alias", alias}, flags...)...)
		exec, kubectl := config.AuthInfos[config.Contexts[alias].AuthInfo].Exec, u.With()
		for _, variable := range exec.Env {
			kubectl.Setenv(variable.Name + "=" + variable.Value)
		}
		u.WantPrincipal(kubectl.Run(exec.Args...), principal)
	}
	u.Write("token", u.AddOIDCToken(subject, fakecloud.WorkloadAudience))
	wantEntry(u, "job", u.TrustOIDC(fakecloud.WorkloadAudience, subject), oidcFlags("file:~/token")...)

	credentials := string(u.AddGoogleUser(dev).JSON())
	wantEntry(user{u.With("GOOGLE_CREDENTIALS=" + u.Write("key.json", credentials))}, "file", dev, "--source", "terraform")
	result := user{u.With("GOOGLE_CREDENTIALS=" + credentials)}.add(id, "--alias", "inline", "--source", "terraform", "--dry-run")
	if u.WantNoSecret(result.Stdout + result.Stderr); result.Code != 0 || !strings.Contains(result.Stderr, "cannot be pinned") {
		t.Error(result)
	}
}
