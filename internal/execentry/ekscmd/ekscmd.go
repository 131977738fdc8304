// Package ekscmd turns a parsed command line into an EKS source's configuration.
package ekscmd

import (
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
)

// Config returns what inv asks for, when run in env.
func Config(inv execentry.Invocation, env environ.Env) eks.Config {
	return eks.Config{
		Cluster:            inv.EKS.Cluster,
		Region:             inv.EKS.Region,
		Profile:            inv.EKS.Profile,
		RoleARNs:           inv.EKS.RoleARNs,
		ExternalID:         inv.EKS.ExternalID,
		SessionName:        inv.EKS.SessionName,
		Duration:           inv.EKS.Duration,
		ForwardSessionName: inv.EKS.ForwardSessionName,
		Server:             inv.Common.Tunnel.Server,
		CacheOpaque:        inv.Common.CacheOpaque,
		Timeout:            inv.Common.Timeout,
		Env:                env.With(inv.Env...),
	}
}
