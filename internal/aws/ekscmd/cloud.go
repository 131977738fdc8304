// Package ekscmd is all that the commands know about EKS.
package ekscmd

import (
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/creds"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
)

// Cloud implements [cloud.Cloud].
type Cloud struct{}

// Name implements [cloud.Cloud].
func (Cloud) Name() string { return "eks" }

// SignedLifetime implements [cloud.Cloud].
func (Cloud) SignedLifetime() time.Duration { return creds.TokenLifetime }

// Rules implements [cloud.Cloud].
func (Cloud) Rules() cloud.Rules {
	return cloud.Rules{
		Sources:          [][]string{{"profile"}, {"sso-session", "sso-account", "sso-role"}, {"oidc", "oidc-audience"}},
		Roles:            [][]string{{"role-arn", "external-id", "session-name", "duration", "forward-session-name"}, {"go-sdk-chain"}},
		AccountVariables: []string{"AWS_PROFILE", "AWS_DEFAULT_PROFILE", "AWS_ACCESS_KEY_ID", "AWS_ROLE_ARN"},
		Owner:            "account", Place: "region", AnyCluster: clustersIn("", ""),
		SSM: true,
	}
}

// Variables implements [cloud.Cloud].
func (Cloud) Variables() cloud.Variables {
	return cloud.Variables{
		{Name: "AWS_PROFILE", Traits: cloud.Identity | cloud.Harmless},
		{Name: "AWS_DEFAULT_PROFILE", Traits: cloud.Identity | cloud.Harmless},
		{Name: "AWS_CONFIG_FILE", Traits: cloud.Identity | cloud.Path},
		{Name: "AWS_SHARED_CREDENTIALS_FILE", Traits: cloud.Identity | cloud.Path},
		{Name: "AWS_LOGIN_CACHE_DIRECTORY", Traits: cloud.Identity | cloud.Path},
		{Name: "AWS_REGION", Traits: cloud.Harmless},
		{Name: "AWS_DEFAULT_REGION", Traits: cloud.Harmless},
		{Name: "AWS_DEFAULT_OUTPUT", Traits: cloud.Harmless},
		{Name: "AWS_SDK_LOAD_CONFIG", Traits: cloud.Harmless},
		{Name: "AWS_STS_REGIONAL_ENDPOINTS", Traits: cloud.Harmless},
		{Name: "AWS_USE_FIPS_ENDPOINT", Traits: cloud.Kept | cloud.Harmless},
		{Name: "AWS_USE_DUALSTACK_ENDPOINT", Traits: cloud.Kept | cloud.Harmless},
		{Name: "AWS_CA_BUNDLE", Traits: cloud.Kept},
		{Name: "AWS_ENDPOINT_URL*", Traits: cloud.Kept},
		{Name: "AWS_*", Traits: cloud.Identity},
		{Name: "DEFAULT_ROLE", Traits: cloud.Flag | cloud.Kept},
		{Name: "BOTO_CONFIG", Traits: cloud.Identity},
	}
}

// Complete implements [cloud.Cloud].
func (Cloud) Complete(flag string, env environ.Env) (values []string) {
	switch flag {
	case "profile":
		values, _ = awsconfig.Profiles(nil, env)
	case "sso-session":
		values, _ = awsconfig.SSOSessionNames(nil, env)
	case "region", "sso-region":
		_, values = awsconfig.PartitionOf(env.Get("AWS_REGION", "AWS_DEFAULT_REGION"))
	}
	return values
}

// Help implements [cloud.Cloud].
func (Cloud) Help() cloud.Help {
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
