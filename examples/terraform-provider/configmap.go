package main

import (
	"context"
	"maps"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/types"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"
)

// configMap is an ordinary resource: nothing in it knows about tokens.
type configMap struct {
	client corev1client.ConfigMapsGetter // nil while the cluster is unknown
}

var _ resource.ResourceWithConfigure = (*configMap)(nil)

type configMapModel struct {
	Namespace string            `tfsdk:"namespace"`
	Name      string            `tfsdk:"name"`
	Data      map[string]string `tfsdk:"data"`
}

func (*configMap) Metadata(_ context.Context, req resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_config_map"
}

func (*configMap) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	immutable := schema.StringAttribute{
		Required:      true,
		PlanModifiers: []planmodifier.String{stringplanmodifier.RequiresReplace()},
	}
	resp.Schema = schema.Schema{Attributes: map[string]schema.Attribute{
		"namespace": immutable,
		"name":      immutable,
		"data":      schema.MapAttribute{Required: true, ElementType: types.StringType},
	}}
}

func (r *configMap) Configure(_ context.Context, req resource.ConfigureRequest, _ *resource.ConfigureResponse) {
	r.client, _ = req.ProviderData.(corev1client.ConfigMapsGetter)
}

func (r *configMap) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var plan configMapModel
	if resp.Diagnostics.Append(req.Plan.Get(ctx, &plan)...); resp.Diagnostics.HasError() {
		return
	}
	object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: plan.Name}, Data: plan.Data}
	if _, err := r.client.ConfigMaps(plan.Namespace).Create(ctx, object, metav1.CreateOptions{}); err != nil {
		resp.Diagnostics.AddError("Cannot create the ConfigMap", err.Error())
		return
	}
	resp.Diagnostics.Append(resp.State.Set(ctx, plan)...)
}

func (r *configMap) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var state configMapModel
	if resp.Diagnostics.Append(req.State.Get(ctx, &state)...); resp.Diagnostics.HasError() || r.client == nil {
		return
	}
	object, err := r.client.ConfigMaps(state.Namespace).Get(ctx, state.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		resp.State.RemoveResource(ctx)
	case err != nil:
		resp.Diagnostics.AddError("Cannot read the ConfigMap", err.Error())
	default:
		state.Data = map[string]string{} // never nil, which would differ from {}
		maps.Copy(state.Data, object.Data)
		resp.Diagnostics.Append(resp.State.Set(ctx, state)...)
	}
}

func (r *configMap) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var plan configMapModel
	if resp.Diagnostics.Append(req.Plan.Get(ctx, &plan)...); resp.Diagnostics.HasError() {
		return
	}
	configMaps := r.client.ConfigMaps(plan.Namespace)
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		object, err := configMaps.Get(ctx, plan.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		object.Data = plan.Data
		_, err = configMaps.Update(ctx, object, metav1.UpdateOptions{})
		return err
	})
	if err != nil {
		resp.Diagnostics.AddError("Cannot update the ConfigMap", err.Error())
		return
	}
	resp.Diagnostics.Append(resp.State.Set(ctx, plan)...)
}

func (r *configMap) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	var state configMapModel
	if resp.Diagnostics.Append(req.State.Get(ctx, &state)...); resp.Diagnostics.HasError() {
		return
	}
	err := r.client.ConfigMaps(state.Namespace).Delete(ctx, state.Name, metav1.DeleteOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		resp.Diagnostics.AddError("Cannot delete the ConfigMap", err.Error())
	}
}
