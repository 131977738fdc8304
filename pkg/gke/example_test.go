package gke_test

import (
	"context"
	"fmt"
	"log"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
)

// The user's own login, as gke-gcloud-auth-plugin would find it.
func Example() {
	src, err := gke.New(gke.Config{})
	if err != nil {
		log.Fatal(err)
	}
	tokens := cache.New(src, cache.Options{})
	t, err := tokens.Token(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("signed in as", t.Subject)
}

// These fields mean the same as the flags of "kube-cloud-auth gke".
func ExampleConfig() {
	for _, login := range []gke.LoginKind{gke.LoginAuto, gke.LoginGcloud, gke.LoginADC, gke.LoginTerraform} {
		_, err := gke.New(gke.Config{Login: login, Project: "shop"})
		fmt.Println(login, err)
	}
	const provider = "projects/123456789012/locations/global/workloadIdentityPools/ci/providers/github"
	_, err := gke.New(gke.Config{OIDC: "github", OIDCAudience: "acme", WorkloadIdentityProvider: provider})
	fmt.Println("github", err)
	// Output:
	// auto <nil>
	// gcloud <nil>
	// adc <nil>
	// terraform <nil>
	// github <nil>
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
	google.AddGKECluster(fakecloud.GKECluster{Project: "shop", Location: "europe-west1", Name: "prod", PrivateEndpoint: "10.0.0.2", DNSEndpoint: "prod.gke.goog"})
	key := google.AddServiceAccountKey("tenant@shop.iam.gserviceaccount.com")
	key.TokenURI = "https://oauth2.googleapis.com/token"

	src, err := gke.New(gke.Config{Identity: gke.FromJSON(key.JSON()), HTTPClient: google.Client()})
	if err != nil {
		log.Panic(err)
	}
	for _, endpoint := range []gke.Endpoint{gke.EndpointPrivate, gke.EndpointDNS} {
		cluster, err := src.Cluster(context.Background(), "projects/shop/locations/europe-west1/clusters/prod", endpoint)
		fmt.Println(cluster.Server, err)
	}
	// Output:
	// https://10.0.0.2 <nil>
	// https://prod.gke.goog <nil>
}

func startFakeGoogle() *fakecloud.Cloud {
	google, err := fakecloud.Start()
	if err != nil {
		log.Fatal(err)
	}
	return google
}
