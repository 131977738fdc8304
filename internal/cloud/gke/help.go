package gke

import (
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
)

// Help implements [cloud.Provider].
func (Provider) Help() cloud.Help {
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
