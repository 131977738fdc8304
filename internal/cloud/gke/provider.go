// Package gke is all that the commands know about GKE.
package gke

import (
	"github.com/spf13/pflag"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Provider implements [cloud.Provider].
type Provider struct{}

// Name implements [cloud.Provider].
func (Provider) Name() execentry.Cloud { return execentry.CloudGKE }

const (
	adcFileVariable   = "GOOGLE_APPLICATION_CREDENTIALS"
	gcloudDirVariable = "CLOUDSDK_CONFIG"
)

// Variables implements [cloud.Provider].
func (Provider) Variables() cloud.Variables {
	return cloud.Variables{
		{Name: adcFileVariable, Traits: cloud.Identity | cloud.Path},
		{Name: gcloudDirVariable, Traits: cloud.Identity | cloud.Path},
		{Name: "CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE", Traits: cloud.Identity | cloud.Path},
		{Name: "CLOUDSDK_AUTH_ACCESS_TOKEN_FILE", Traits: cloud.Identity | cloud.Path},
		{Name: "CLOUDSDK_ACTIVE_CONFIG_NAME", Traits: cloud.Identity | cloud.Harmless},
		{Name: "CLOUDSDK_CORE_ACCOUNT", Traits: cloud.Identity | cloud.Harmless},
		{Name: "CLOUDSDK_CORE_PROJECT", Traits: cloud.Harmless},
		{Name: "USE_GKE_GCLOUD_AUTH_PLUGIN", Traits: cloud.Kept | cloud.Harmless},
		{Name: "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE", Traits: cloud.Kept},
		{Name: "CLOUDSDK_PROXY_*", Traits: cloud.Kept},
		{Name: "CLOUDSDK_PYTHON*", Traits: cloud.Kept},
		{Name: "CLOUDSDK_*", Traits: cloud.Identity},
		{Name: "GCLOUD_KEYFILE_JSON", Traits: cloud.Identity},
		{Name: "GOOGLE_*", Traits: cloud.Identity},
	}
}

// BindFlags implements [cloud.Provider].
func (Provider) BindFlags(fs *pflag.FlagSet, inv *execentry.Invocation) { inv.GKE.Bind(fs) }

// Config returns the library's configuration for req.
func Config(req cloud.Request) gke.Config {
	inv := req.Invocation
	if req.Unattended && req.Helpers != nil {
		// gcloud prompts only on a terminal.
		req.Helpers = &token.Helpers{Stderr: req.Helpers.Stderr, Timeout: req.Helpers.Timeout}
	}
	return gke.Config{
		Login:                    gke.Login(inv.GKE.Source),
		Account:                  inv.GKE.Account,
		Project:                  inv.GKE.Project,
		Impersonate:              inv.GKE.Impersonate,
		OIDC:                     inv.GKE.OIDC.Source,
		OIDCAudience:             inv.GKE.OIDC.Audience,
		WorkloadIdentityProvider: inv.GKE.Provider,
		CacheOpaque:              inv.Common.CacheOpaque,
		Timeout:                  inv.Common.Timeout,
		Env:                      req.Env.With(inv.Env...),
		Logger:                   req.Logger,
		Helpers:                  req.Helpers,
	}
}

// Source implements [cloud.Provider].
func (Provider) Source(req cloud.Request) (token.Renewer, error) { return gke.New(Config(req)) }
