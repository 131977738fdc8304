package eks

import (
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/partition"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
)

// CacheOpaqueHelps leaves out instance metadata, which is quick, and is also what
// a machine with no credentials at all falls back to.
func (p Provider) CacheOpaqueHelps(req cloud.Request) bool {
	req.Env = req.Env.With("AWS_EC2_METADATA_DISABLED=true")
	return cloud.CachedOnlyIfOpaque(p, req)
}

// Complete implements [cloud.Provider].
func (Provider) Complete(flag string, env environ.Env) (values []string) {
	switch flag {
	case "profile":
		values, _ = awsconfig.Profiles(env)
	case "sso-session":
		values, _ = awsconfig.SSOSessionNames(env)
	case "region", "sso-region":
		_, values = partition.Of(env.Get("AWS_REGION", "AWS_DEFAULT_REGION"))
	}
	return values
}
