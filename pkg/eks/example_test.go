package eks_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
)

// Signing needs no network.
func Example() {
	src, err := eks.New(eks.Config{
		Cluster:  "prod",
		Region:   "eu-west-1",
		Identity: eks.FromProvider(credentials.NewStaticCredentialsProvider("AKIDEXAMPLE", "example", "")),
	})
	if err != nil {
		log.Fatal(err)
	}
	tok, err := cache.New(src, cache.Options{}).Token(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(tok.Value[:11], time.Until(tok.Expiry).Round(5*time.Minute))
	// Output: k8s-aws-v1. 15m0s
}

// A CI job trades its OIDC token for a role, and finds the cluster by its ARN.
func ExampleSource_Cluster() {
	jobToken := func(context.Context) (string, error) { return "from the CI system", nil }
	src, err := eks.New(eks.Config{
		Cluster:  "arn:aws:eks:eu-west-1:111122223333:cluster/prod",
		Identity: eks.FromWebIdentity(jobToken),
		RoleARNs: []string{"arn:aws:iam::111122223333:role/deploy"},
	})
	if err != nil {
		log.Fatal(err)
	}
	cluster, err := src.Cluster(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(cluster.Server)
}

// These fields mean the same as the flags of "kube-cloud-auth eks".
func ExampleConfig() {
	deploy := []string{"arn:aws:iam::111122223333:role/deploy"}
	for _, cfg := range []eks.Config{
		{SSOSession: "acme", SSOAccount: "111122223333", SSORole: "Admin"},
		{OIDC: "github", OIDCAudience: "sts.amazonaws.com", RoleARNs: deploy},
		{GoSDKChain: true, RoleARNs: deploy, ExternalID: "acme", ForwardSessionName: true},
	} {
		cfg.Cluster = "prod"
		_, err := eks.New(cfg)
		fmt.Println(err)
	}
	// Output:
	// <nil>
	// <nil>
	// <nil>
}

func ExampleSource_ListClusters() {
	src, err := eks.New(eks.Config{Cluster: "prod"})
	if err != nil {
		log.Fatal(err)
	}
	clusters, err := src.ListClusters(context.Background(), "eu-west-1")
	if err != nil {
		log.Fatal(err)
	}
	for _, cluster := range clusters {
		fmt.Println(cluster.ID, cluster.Server)
	}
}
