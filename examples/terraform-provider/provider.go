package main

import (
	"context"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/connect"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
)

const requestTimeout = time.Minute

type kubeCloud struct{}

// No attribute holds a credential, so none can reach a plan or the state.
type providerModel struct {
	Cluster types.String `tfsdk:"cluster"`
}

func (kubeCloud) Metadata(_ context.Context, _ provider.MetadataRequest, resp *provider.MetadataResponse) {
	resp.TypeName = "kubecloud"
}

func (kubeCloud) Schema(_ context.Context, _ provider.SchemaRequest, resp *provider.SchemaResponse) {
	resp.Schema = schema.Schema{Attributes: map[string]schema.Attribute{
		"cluster": schema.StringAttribute{
			Required:    true,
			Description: "An EKS cluster's ARN, or a GKE cluster's resource name.",
		},
	}}
}

func (kubeCloud) Configure(ctx context.Context, req provider.ConfigureRequest, resp *provider.ConfigureResponse) {
	var model providerModel
	resp.Diagnostics.Append(req.Config.Get(ctx, &model)...)
	// A cluster that this run creates is unknown while planning. Terraform
	// configures the provider again before it applies.
	if resp.Diagnostics.HasError() || model.Cluster.IsUnknown() {
		return
	}

	// With ADC, a run on a laptop and one in CI look for credentials in the same way.
	// The connection outlives ctx, and has no bastion or kubeconfig to close.
	conn, err := connect.Open(ctx, model.Cluster.ValueString(), connect.Options{GKE: gke.Config{Login: gke.LoginADC}})
	if err == nil {
		conn.Config.Timeout = requestTimeout
		resp.ResourceData, err = corev1client.NewForConfig(conn.Config)
	}
	if err != nil {
		resp.Diagnostics.AddError("Cannot reach the cluster", err.Error())
	}
}

func (kubeCloud) Resources(context.Context) []func() resource.Resource {
	return []func() resource.Resource{func() resource.Resource { return &configMap{} }}
}

func (kubeCloud) DataSources(context.Context) []func() datasource.DataSource { return nil }
