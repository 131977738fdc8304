package eks

import (
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
)

// Help implements [cloud.Provider].
func (Provider) Help() cloud.Help {
	return cloud.Help{
		Token: cloud.Usage{
			Use:   "[get-token] --cluster-name NAME",
			Short: "Print a token for an EKS cluster",
			Long: `Print a token for an EKS cluster, as an ExecCredential for client-go.

It signs in as the AWS CLI would. The arguments of "aws eks get-token" work as
they are, and so do those of "aws-iam-authenticator token":

  kube-cloud-auth token -i NAME [-r ARN] [-e ID] [-s NAME] [--region R] [--cache]

For the token of a context in a kubeconfig, see: kube-cloud-auth help token`,
			Example: `  kube-cloud-auth eks --cluster-name prod --region eu-west-1
  kube-cloud-auth eks --cluster-name prod --profile dev --role-arn arn:aws:iam::111122223333:role/admin
  kube-cloud-auth eks --cluster-name prod --token-only`,
		},
		Add: cloud.Usage{
			Short: "Add EKS clusters, as aws eks update-kubeconfig does",
			Example: `  kube-cloud-auth kubeconfig add eks --name prod --region eu-west-1 --profile dev
  kube-cloud-auth kubeconfig add eks --all --sso-session acme --region all
  kube-cloud-auth kubeconfig add eks --all --profile dev,prod --region eu-west-1,us-east-1 --alias '{{.Name}}-{{.Profile}}'
  kube-cloud-auth kubeconfig add eks --name prod --bastion dev@bastion.example.com -o terraform`,
		},
		Doctor: cloud.Usage{
			Long:    "Without them, the cluster is looked up.",
			Example: "  kube-cloud-auth doctor eks --cluster-name prod --region eu-west-1",
		},
	}
}
