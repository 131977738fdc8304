// Package gkecmd turns a parsed command line into a GKE source's configuration.
package gkecmd

import (
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
)

// Config returns what inv asks for, when run in env.
func Config(inv execentry.Invocation, env environ.Env) gke.Config {
	return gke.Config{
		Login:       gke.Login(inv.GKE.Source),
		Account:     inv.GKE.Account,
		Project:     inv.GKE.Project,
		Impersonate: inv.GKE.Impersonate,
		CacheOpaque: inv.Common.CacheOpaque,
		Timeout:     inv.Common.Timeout,
		Env:         env.With(inv.Env...),
	}
}
