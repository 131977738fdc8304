package gke

import (
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
)

// CacheOpaqueHelps implements [cloud.Provider].
func (p Provider) CacheOpaqueHelps(req cloud.Request) bool { return cloud.CachedOnlyIfOpaque(p, req) }

// Complete implements [cloud.Provider].
func (Provider) Complete(flag string, env environ.Env) []string {
	config, err := gcloud.Load(env)
	switch {
	case err != nil:
	case flag == "account":
		return config.Accounts()
	case flag == "project" && config.Project.Value != "":
		return []string{config.Project.Value}
	}
	return nil
}
