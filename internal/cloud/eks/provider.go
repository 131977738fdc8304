// Package eks is all that the commands know about EKS.
package eks

import (
	"github.com/spf13/pflag"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Provider implements [cloud.Provider].
type Provider struct{}

// Name implements [cloud.Provider].
func (Provider) Name() execentry.Cloud { return execentry.CloudEKS }

// Variables implements [cloud.Provider].
func (Provider) Variables() cloud.Variables {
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
		{Name: "BOTO_CONFIG", Traits: cloud.Identity},
	}
}

// BindFlags implements [cloud.Provider].
func (Provider) BindFlags(fs *pflag.FlagSet, inv *execentry.Invocation) { inv.EKS.Bind(fs) }

// Source implements [cloud.Provider].
func (Provider) Source(req cloud.Request) (token.Renewer, error) { return eks.New(Config(req)) }

// Config returns the library's configuration for req.
func Config(req cloud.Request) eks.Config {
	inv := req.Invocation
	if req.Unattended {
		// A credential helper may open a dialog, whatever its input is.
		req.MFA, req.Helpers = nil, nil
	}
	return eks.Config{
		Cluster:            inv.EKS.Cluster,
		Region:             inv.EKS.Region,
		Profile:            inv.EKS.Profile,
		SSOSession:         inv.EKS.SSOSession,
		SSOAccount:         inv.EKS.SSOAccount,
		SSORole:            inv.EKS.SSORole,
		GoSDKChain:         inv.EKS.GoSDKChain,
		OIDC:               inv.EKS.OIDC.Source,
		OIDCAudience:       inv.EKS.OIDC.Audience,
		RoleARNs:           inv.EKS.RoleARNs,
		ExternalID:         inv.EKS.ExternalID,
		SessionName:        inv.EKS.SessionName,
		Duration:           inv.EKS.Duration,
		ForwardSessionName: inv.EKS.ForwardSessionName,
		Server:             inv.Common.Tunnel.Server,
		CacheOpaque:        inv.Common.CacheOpaque,
		Timeout:            inv.Common.Timeout,
		Env:                req.Env.With(inv.Env...),
		Logger:             req.Logger,
		Helpers:            req.Helpers,
		Store:              req.Store,
		MFA:                req.MFA,
		SaveLogins:         req.SaveLogins,
	}
}
