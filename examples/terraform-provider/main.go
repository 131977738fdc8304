// Terraform-provider-kubecloud is a small provider that signs in to EKS and GKE
// in its own process, and manages ConfigMaps.
package main

import (
	"context"
	"log"

	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/providerserver"
)

func main() {
	err := providerserver.Serve(context.Background(),
		func() provider.Provider { return kubeCloud{} },
		providerserver.ServeOpts{Address: "example.com/examples/kubecloud"})
	if err != nil {
		log.Fatal(err)
	}
}
