// Package gkecmd is all that the commands know about GKE.
package gkecmd

import (
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
)

// Cloud implements [cloud.Cloud].
type Cloud struct{}

// Name implements [cloud.Cloud].
func (Cloud) Name() string { return "gke" }

// SignedLifetime implements [cloud.Cloud].
func (Cloud) SignedLifetime() time.Duration { return 0 }

// Rules implements [cloud.Cloud].
func (Cloud) Rules() cloud.Rules {
	return cloud.Rules{
		Sources: [][]string{{"source"}, {"account"}, {"oidc", "oidc-audience", "workload-identity-provider"}},
		Roles:   [][]string{{"impersonate-service-account"}},
		Owner:   "project", Place: "project", AnyCluster: "gke_*",
		SharedSource: []string{"--source", "terraform"},
	}
}

const (
	adcFileVariable   = "GOOGLE_APPLICATION_CREDENTIALS"
	gcloudDirVariable = "CLOUDSDK_CONFIG"
)

// Variables implements [cloud.Cloud].
func (Cloud) Variables() cloud.Variables {
	return cloud.Variables{
		{Name: adcFileVariable, Traits: cloud.Identity | cloud.Path},
		{Name: gcloudDirVariable, Traits: cloud.Identity | cloud.Path},
		{Name: overrideVariable, Traits: cloud.Identity | cloud.Path},
		{Name: tokenFileVariable, Traits: cloud.Identity | cloud.Path},
		{Name: "CLOUDSDK_ACTIVE_CONFIG_NAME", Traits: cloud.Identity | cloud.Harmless},
		{Name: "CLOUDSDK_CORE_ACCOUNT", Traits: cloud.Identity | cloud.Harmless},
		{Name: "CLOUDSDK_CORE_PROJECT", Traits: cloud.Harmless},
		{Name: "USE_GKE_GCLOUD_AUTH_PLUGIN", Traits: cloud.Kept | cloud.Harmless},
		{Name: "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE", Traits: cloud.Kept},
		{Name: "CLOUDSDK_PROXY_*", Traits: cloud.Kept},
		{Name: "CLOUDSDK_PYTHON*", Traits: cloud.Kept},
		{Name: "CLOUDSDK_*", Traits: cloud.Identity},
		{Name: "GCLOUD_KEYFILE_JSON", Traits: cloud.Identity},
		{Name: "GOOGLE_*", Traits: cloud.Identity},
	}
}

// Complete implements [cloud.Cloud].
func (Cloud) Complete(flag string, env environ.Env) []string {
	config, err := gcpconfig.LoadGcloud(nil, env)
	switch {
	case err != nil:
	case flag == "account":
		return config.Accounts()
	case flag == "project" && config.Project.Value != "":
		return []string{config.Project.Value}
	}
	return nil
}

// Help implements [cloud.Cloud].
func (Cloud) Help() cloud.Help {
	return cloud.Help{
		Token: cloud.Usage{
			Use:   "[get-token]",
			Short: "Print a token for GKE clusters",
			Long: `Print a token for GKE clusters, as an ExecCredential for client-go.

It uses gcloud's login if there is one, else Application Default Credentials.
The flags of gke-gcloud-auth-plugin work as they are.
In CI, --oidc signs in with only the job's OIDC token.`,
			Example: `  kube-cloud-auth gke
  kube-cloud-auth gke --source adc
  kube-cloud-auth gke --impersonate-service-account deploy@acme.iam.gserviceaccount.com
  kube-cloud-auth gke --oidc github --workload-identity-provider projects/123/locations/global/workloadIdentityPools/ci/providers/github`,
		},
		Add: cloud.Usage{
			Short: "Add GKE clusters, as gcloud container clusters get-credentials does",
			Example: `  kube-cloud-auth kubeconfig add gke --name prod --location europe-west1 --project acme
  kube-cloud-auth kubeconfig add gke --all --project all --prune
  kube-cloud-auth kubeconfig add gke prod --location europe-west1 --connect-gateway
  kube-cloud-auth kubeconfig add gke --name prod --internal-ip --bastion dev@bastion.example.com`,
		},
		Doctor: cloud.Usage{Example: "  kube-cloud-auth doctor gke --source adc --context prod"},
	}
}
