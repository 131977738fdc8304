package awsconfig

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/oidc"
)

// useInjected takes the caller's own identity. It reads no file.
func (r *resolver) useInjected() error {
	cfg, result := &r.cfg, &r.result
	if err := r.resolveNetwork(profile{}); err != nil {
		return err
	}
	result.Reason, result.Roles = "the caller gave it", cfg.AllRoles()
	if cfg.AWS != nil {
		applyAWSConfig(&result.Network, cfg.AWS)
	}
	switch {
	case cfg.WebIdentity != nil:
		result.Root, result.Roles = WebIdentity{Role: result.Roles[0], Callback: cfg.WebIdentity, CacheKey: cfg.CacheKey}, result.Roles[1:]
	case cfg.Credentials != nil:
		result.Root = providerRoot(cfg.Credentials, cfg.CacheKey)
	default:
		result.Root = providerRoot(cfg.AWS.Credentials, cfg.CacheKey)
	}
	return nil
}

// useOIDC exchanges a CI job's token for the first role. It reads no AWS file.
func (r *resolver) useOIDC() error {
	roles, client, audience := r.cfg.AllRoles(), r.cfg.HTTPClient, "sts.amazonaws.com"
	if strings.HasPrefix(roles[0].ARN, "arn:aws-cn:") {
		audience += ".cn"
	}
	job, err := oidc.Load(r.cfg.OIDC, cmp.Or(r.cfg.OIDCAudience, audience), r.env)
	if err != nil {
		return err
	}
	r.result.Root = WebIdentity{
		Role:     roles[0],
		Callback: func(ctx context.Context) (string, error) { return job.Token(ctx, client) },
		CacheKey: job.Key().String(),
	}
	r.result.Reason, r.result.Roles = job.String()+" is given explicitly", roles[1:]
	return r.resolveNetwork(profile{})
}

// providerRoot unwraps a static provider, whose keys identify it
// better than any CacheKey.
func providerRoot(provider aws.CredentialsProvider, cacheKey string) Root {
	if aws.IsCredentialsProvider(provider, credentials.StaticCredentialsProvider{}) {
		if keys, err := provider.Retrieve(context.Background()); err == nil {
			var expiry time.Time
			if keys.CanExpire {
				expiry = keys.Expires
			}
			return Keys{ID: keys.AccessKeyID, Secret: keys.SecretAccessKey, SessionToken: keys.SessionToken, Expiry: expiry, From: "the caller's configuration"}
		}
	}
	return Provider{Provider: provider, CacheKey: cacheKey}
}

// applyAWSConfig copies the settings of cfg that tokens and their keys depend on.
// As in the SDK, the first of its sources to have a setting decides.
func applyAWSConfig(n *Network, cfg *aws.Config) {
	if cfg.BaseEndpoint != nil {
		n.Endpoints.STS, n.Endpoints.EKS = *cfg.BaseEndpoint, *cfg.BaseEndpoint
	}
	ctx := context.Background()
	for _, source := range slices.Backward(cfg.ConfigSources) {
		if s, ok := source.(fipsSetting); ok {
			if state, found, err := s.GetUseFIPSEndpoint(ctx); found && err == nil {
				n.FIPS = state == aws.FIPSEndpointStateEnabled
			}
		}
		if s, ok := source.(dualStackSetting); ok {
			if state, found, err := s.GetUseDualStackEndpoint(ctx); found && err == nil {
				n.DualStack = state == aws.DualStackEndpointStateEnabled
			}
		}
	}
}

type fipsSetting interface {
	GetUseFIPSEndpoint(context.Context) (aws.FIPSEndpointState, bool, error)
}

type dualStackSetting interface {
	GetUseDualStackEndpoint(context.Context) (aws.DualStackEndpointState, bool, error)
}
