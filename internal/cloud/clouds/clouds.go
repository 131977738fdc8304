// Package clouds is the one table of the clouds. Code elsewhere asks it for a
// provider, and never compares a cloud's name.
package clouds

import (
	"slices"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/execcred"
)

// All returns every provider.
func All() []cloud.Provider { return []cloud.Provider{eks.Provider{}, gke.Provider{}} }

// For returns the provider of a cloud that package execentry has parsed.
func For(name execentry.Cloud) cloud.Provider {
	for _, provider := range All() {
		if provider.Name() == name {
			return provider
		}
	}
	panic("no provider for the cloud " + name)
}

// Variables returns the variables of every cloud, and our own.
func Variables() cloud.Variables {
	vars := cloud.Variables{
		{Name: execcred.EnvVar, Traits: cloud.Kept | cloud.Harmless}, // Pulumi sets it, and client-go overwrites it
		{Name: "KUBE_CLOUD_AUTH_CACHE", Traits: cloud.Harmless},
		{Name: "KUBE_CLOUD_AUTH_CACHE_OPAQUE", Traits: cloud.Harmless},
		{Name: "KUBE_CLOUD_AUTH_LOGIN", Traits: cloud.Harmless},
		{Name: "KUBE_CLOUD_AUTH_TIMEOUT", Traits: cloud.Harmless},
		{Name: "KUBE_CLOUD_AUTH_*"},
	}
	for _, provider := range All() {
		vars = slices.Concat(vars, provider.Variables())
	}
	return vars
}
