package eks_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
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
	if errors.Is(err, token.ErrDenied) {
		log.Fatalf("%v\nhint: %s", err, token.Remedy(err))
	} else if err != nil {
		log.Fatal(err)
	}
	fmt.Println(cluster.Server)
}
