package gke_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// The user's own login, as gke-gcloud-auth-plugin would find it.
func Example() {
	src, err := gke.New(gke.Config{})
	if err != nil {
		log.Fatal(err)
	}
	tokens := cache.New(src, cache.Options{})
	t, err := tokens.Token(context.Background())
	if errors.Is(err, token.ErrLogin) {
		log.Fatalf("%v\nhint: %s", err, token.Remedy(err))
	} else if err != nil {
		log.Fatal(err)
	}
	fmt.Println("signed in as", t.Subject)
}

// A CI job trades its OIDC token for a service account's.
func ExampleFromFederation() {
	const deployer = "deploy@shop.iam.gserviceaccount.com"
	google := startFakeGoogle()
	defer google.Close()
	job := google.AddFederation(fakecloud.WorkloadAudience, "release")
	google.AllowImpersonation(deployer, job.Principal)

	src, err := gke.New(gke.Config{
		Identity:    gke.FromFederation(job.Audience, func(context.Context) (string, error) { return job.SubjectToken, nil }),
		Impersonate: []string{deployer},
		HTTPClient:  google.Client(),
	})
	if err != nil {
		log.Panic(err)
	}
	t, err := src.Token(context.Background())
	fmt.Println(t.Subject, err)
	// Output: deploy@shop.iam.gserviceaccount.com <nil>
}

// A controller finds a tenant's cluster with that tenant's key.
func ExampleSource_Cluster() {
	google := startFakeGoogle()
	defer google.Close()
	google.AddGKECluster(fakecloud.GKECluster{Project: "shop", Location: "europe-west1", Name: "prod", PrivateEndpoint: "10.0.0.2"})
	key := google.AddServiceAccountKey("tenant@shop.iam.gserviceaccount.com")
	key.TokenURI = "https://oauth2.googleapis.com/token"

	src, err := gke.New(gke.Config{Identity: gke.FromJSON(key.JSON()), HTTPClient: google.Client()})
	if err != nil {
		log.Panic(err)
	}
	cluster, err := src.Cluster(context.Background(), "projects/shop/locations/europe-west1/clusters/prod", gke.EndpointPrivate)
	fmt.Println(cluster.Server, err)
	// Output: https://10.0.0.2 <nil>
}

func startFakeGoogle() *fakecloud.Cloud {
	google, err := fakecloud.Start()
	if err != nil {
		log.Fatal(err)
	}
	return google
}
