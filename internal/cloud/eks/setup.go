package eks

import (
	"cmp"

	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
)

// resolve returns what a source for cfg decides, in more detail than its Origin.
// The roles are only those of the profile.
func resolve(cfg eks.Config) (awsconfig.Setup, error) {
	opts := awsconfig.Options{
		Profile: cfg.Profile, Region: cfg.Region, Server: cfg.Server, GoSDK: cfg.GoSDKChain,
		SSOSession: cfg.SSOSession, SSOAccount: cfg.SSOAccount, SSORole: cfg.SSORole,
	}
	if parsed, err := arn.Parse(cfg.Cluster); err == nil {
		opts.Region = cmp.Or(opts.Region, parsed.Region)
	}
	if cfg.OIDC != "" {
		return awsconfig.ResolveNetwork(opts, cfg.Env)
	}
	return awsconfig.Resolve(opts, cfg.Env)
}
