// Command terraform-provider-kubecloudauth is both a Terraform provider and
// kube-cloud-auth itself, so that `terraform init` can install the plugin where
// nothing else can be installed.
package main

import (
	"context"
	"log"
	"os"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/function"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-framework/resource"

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

const typeName = "kubecloudauth"

// A pluginProvider has one function, and no settings, resources or data sources.
// So it has nothing that could put a token in a plan or in the state.
type pluginProvider struct{ command string }

var _ provider.ProviderWithFunctions = pluginProvider{}

func (pluginProvider) Metadata(_ context.Context, _ provider.MetadataRequest, resp *provider.MetadataResponse) {
	resp.TypeName = typeName
}

func (pluginProvider) Schema(context.Context, provider.SchemaRequest, *provider.SchemaResponse) {}

func (pluginProvider) Configure(context.Context, provider.ConfigureRequest, *provider.ConfigureResponse) {
}

func (pluginProvider) Resources(context.Context) []func() resource.Resource { return nil }

func (pluginProvider) DataSources(context.Context) []func() datasource.DataSource { return nil }

func (p pluginProvider) Functions(context.Context) []func() function.Function {
	return []func() function.Function{func() function.Function { return commandFunction{p.command} }}
}

// commandFunction is provider::kubecloudauth::command().
type commandFunction struct{ path string }

func (commandFunction) Metadata(_ context.Context, _ function.MetadataRequest, resp *function.MetadataResponse) {
	resp.Name = "command"
}

func (commandFunction) Definition(_ context.Context, _ function.DefinitionRequest, resp *function.DefinitionResponse) {
	resp.Definition = function.Definition{
		Summary:     "The path of kube-cloud-auth",
		Description: "Returns the path of this provider's binary, which is also kube-cloud-auth, for the command of an exec block.",
		Return:      function.StringReturn{},
	}
}

func (f commandFunction) Run(ctx context.Context, _ function.RunRequest, resp *function.RunResponse) {
	resp.Error = resp.Result.Set(ctx, f.path)
}
