// Command terraform-provider-kubecloudauth is both a Terraform provider and
// kube-cloud-auth itself, so that `terraform init` can install the plugin where
// nothing else can be installed.
package main

import (
	"context"
	"log"
	"os"

	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/providerserver"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cli"
)

func main() {
	// Terraform starts a provider with no arguments. Its variables would be no
	// guide, since the plugin inherits them from the kubernetes provider.
	if len(os.Args) > 1 {
		os.Exit(cli.Main())
	}

	// Terraform rejects a saved plan if a function's result has changed. The path
	// that it started us by is relative to the configuration, so that path stays the
	// same in another directory, which the one from os.Executable does not.
	newProvider := func() provider.Provider { return pluginProvider{command: os.Args[0]} }

	// The framework requires an address, and uses it only in logs.
	if err := providerserver.Serve(context.Background(), newProvider, providerserver.ServeOpts{Address: "localhost/local/" + typeName}); err != nil {
		log.Fatal(err)
	}
}
