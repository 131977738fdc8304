package kubeconfig_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

func TestAForwardedPortGetsTheNameInTheCertificate(t *testing.T) {
	u := awsUser(t)
	const local = "https://127.0.0.1:8443"
	want := func(server, name string) {
		t.Helper()
		if got := load(u).Clusters[prodARN]; got.Server != server || got.TLSServerName != name || len(got.CertificateAuthorityData) == 0 {
			t.Errorf("got %+v", got)
		}
	}
	u.Cloud.AddEKSCluster(fakecloud.EKSCluster{ARN: prodARN, Endpoint: "https://old.eks.example.com"})
	kubeconfig(u, "add eks prod --server", local)
	want(local, "old.eks.example.com")
	check.Contains(t, kubeconfig(u, "add eks prod -o terraform --server", local).Stdout, `tls_server_name        = "old.eks.example.com"`)

	u.Cloud.AddEKSCluster(fakecloud.EKSCluster{ARN: prodARN, Endpoint: "https://new.eks.example.com"})
	kubeconfig(u, "add eks --all")
	want(local, "new.eks.example.com")
	kubeconfig(u, "add eks prod")
	want(local, "new.eks.example.com")
	kubeconfig(u, "add eks prod --replace")
	want("https://new.eks.example.com", "")
}

func TestAServerThatGKEReportsGetsItsOwnCA(t *testing.T) {
	u := googleUser(t)
	for server, want := range map[string]struct {
		name  string
		hasCA bool
	}{
		"https://localhost:8443":              {"192.0.2.1", true},
		"https://192.0.2.2":                   {"", true},
		"https://gke-1.europe-west1.gke.goog": {"", false},
	} {
		kubeconfig(u, "add gke prod --project acme --location europe-west1 --server", server)
		if got := load(u).Clusters[prodGKE]; got.Server != server || got.TLSServerName != want.name || (len(got.CertificateAuthorityData) > 0) != want.hasCA {
			t.Errorf("%s gave %+v", server, got)
		}
	}
}

// Node's client sends no cluster info.
func TestABastionsEntriesHaveBothEndsInTheirArguments(t *testing.T) {
	u := awsUser(t)
	kubeconfig(u, "add eks prod --bastion dev@127.0.0.1 --alias a")
	kubeconfig(u, "add eks prod --bastion dev@127.0.0.1 --alias b --profile default --proxy-url http://127.0.0.1:20999")
	got := load(u)
	for _, context := range got.Contexts {
		check.Contains(t, strings.Join(got.AuthInfos[context.AuthInfo].Exec.Args, " "),
			"--server "+got.Clusters[prodARN].Server+" --proxy-url http://127.0.0.1:20999")
	}
}

func TestAUserOfTwoClustersLeavesTheEndsToTheClusterInfo(t *testing.T) {
	u := googleUser(t)
	u.Cloud.AddGKECluster(fakecloud.GKECluster{Project: "acme", Location: "europe-west1", Name: "test"})
	for _, name := range []string{"prod", "test"} {
		kubeconfig(u, "add gke --project acme --location europe-west1 --bastion dev@127.0.0.1 --user-alias me", name)
	}
	kubeconfig(u, "add gke --all --project acme")
	if exec := load(u).AuthInfos["me"].Exec; slices.Contains(exec.Args, "--server") || !exec.ProvideClusterInfo {
		t.Errorf("got %+v", exec)
	}
}

func TestATLSNameThatWasSetByHandStaysWithItsServer(t *testing.T) {
	u := awsUser(t)
	u.Write(config, `clusters: [{name: prod, cluster: {server: "https://127.0.0.1:8443", tls-server-name: kubernetes}}]`)
	kubeconfig(u, "add eks prod --server https://127.0.0.1:8443 --certificate-authority", u.Cloud.CAFile)
	if got := load(u).Clusters["prod"]; got.TLSServerName != "kubernetes" {
		t.Errorf("got %+v", got)
	}
}
