package eks

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/creds"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A snapshot is one reading of the options, the environment and the files. A
// call uses one from start to end.
type snapshot struct {
	awsconfig.Setup
	chain *creds.Chain
}

func (s *Source) snapshot() (snap snapshot, err error) {
	cfg := &s.cfg
	env := environ.Env(cfg.Env)
	opts := awsconfig.Options{
		Profile: cfg.Profile, Region: cfg.region(s.cluster), Server: cfg.Server, GoSDK: cfg.GoSDKChain,
		SSOSession: cfg.SSOSession, SSOAccount: cfg.SSOAccount, SSORole: cfg.SSORole,
	}
	switch {
	case cfg.injected():
		snap.Setup, err = s.injectedSetup(opts)
	case cfg.OIDC != "":
		env = environ.OrProcess(cfg.Env)
		snap.Setup, err = s.oidcSetup(opts, env)
	default:
		env = environ.OrProcess(cfg.Env)
		snap.Setup, err = awsconfig.Resolve(opts, env)
		snap.Roles = append(snap.Roles, s.roles...)
	}
	if err != nil {
		return snapshot{}, err
	}
	snap.Network.Endpoints = awsconfig.Endpoints(cfg.Endpoints).Or(snap.Network.Endpoints)

	snap.chain = &creds.Chain{
		Root:        snap.Root,
		Roles:       snap.Roles,
		API:         &awsapi.Client{Network: snap.Network, Env: env, Base: cfg.AWS, HTTP: cfg.HTTPClient, Timeout: cfg.Timeout, Logger: cfg.Logger},
		Shared:      cfg.Store,
		Private:     s.memory,
		MFA:         cfg.MFA,
		Helpers:     cfg.Helpers,
		SaveLogins:  cfg.SaveLogins,
		CacheOpaque: cfg.CacheOpaque,
	}
	return snap, nil
}

// useInstanceRegion replaces a guessed region if the identity is the EC2
// instance's role, whose partition may not be that of the guess. Only the calls
// and the token change: keys must come from local inputs alone.
func (snap *snapshot) useInstanceRegion(ctx context.Context) error {
	if !snap.RegionGuessed {
		return nil
	}
	region, err := snap.chain.InstanceRegion(ctx)
	if region != "" {
		snap.chain.API.Network.Region, snap.RegionGuessed = region, false
	}
	return err
}

// tokenKey is part of the cache's format: changing it invalidates every entry.
func (s *Source) tokenKey(identity token.Key, snap snapshot) token.Key {
	if identity.IsZero() {
		return token.Key{}
	}
	n := snap.Network
	return token.NewKey("eks/token", identity.String(), s.cluster.name, n.Region, strconv.FormatBool(n.FIPS), strconv.FormatBool(n.DualStack))
}

func (s *Source) injectedSetup(opts awsconfig.Options) (awsconfig.Setup, error) {
	cfg := &s.cfg
	setup, err := awsconfig.ResolveNetwork(opts, cfg.Env)
	if err != nil {
		return setup, err
	}
	setup.Reason, setup.Roles = "the caller gave it", s.roles
	if cfg.AWS != nil {
		applyAWSConfig(&setup.Network, cfg.AWS)
	}
	switch {
	case cfg.WebIdentity != nil:
		setup.Root = awsconfig.WebIdentity{Role: setup.Roles[0], Callback: cfg.WebIdentity, CacheKey: cfg.CacheKey}
		setup.Roles = setup.Roles[1:]
	case cfg.Credentials != nil:
		setup.Root = providerRoot(cfg.Credentials, cfg.CacheKey)
	default:
		setup.Root = providerRoot(cfg.AWS.Credentials, cfg.CacheKey)
	}
	return setup, nil
}

// providerRoot unwraps a static provider, whose keys identify it
// better than any CacheKey.
func providerRoot(provider aws.CredentialsProvider, cacheKey string) awsconfig.Root {
	if aws.IsCredentialsProvider(provider, credentials.StaticCredentialsProvider{}) {
		if keys, err := provider.Retrieve(context.Background()); err == nil {
			var expiry time.Time
			if keys.CanExpire {
				expiry = keys.Expires
			}
			return awsconfig.Keys{ID: keys.AccessKeyID, Secret: keys.SecretAccessKey, SessionToken: keys.SessionToken, Expiry: expiry, From: "the caller's configuration"}
		}
	}
	return awsconfig.Provider{Provider: provider, CacheKey: cacheKey}
}

// applyAWSConfig copies the settings of cfg that tokens and their keys depend on.
// As in the SDK, the first of its sources to have a setting decides.
func applyAWSConfig(n *awsconfig.Network, cfg *aws.Config) {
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
