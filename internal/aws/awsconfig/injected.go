package awsconfig

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/oidc"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// An Identity is eks.Identity, which documents it. The zero Identity is empty, and
// so an error.
type Identity struct {
	provider    aws.CredentialsProvider
	sdk         *aws.Config
	webToken    func(context.Context) (string, error)
	environment bool
	cacheKey    string
}

// FromProvider is eks.FromProvider.
func FromProvider(provider aws.CredentialsProvider) *Identity {
	if v := reflect.ValueOf(provider); (v.Kind() == reflect.Pointer || v.Kind() == reflect.Func) && v.IsNil() {
		provider = nil
	}
	return &Identity{provider: provider}
}

// FromAWSConfig is eks.FromAWSConfig.
func FromAWSConfig(cfg aws.Config) *Identity {
	id := FromProvider(cfg.Credentials)
	id.sdk = &cfg
	return id
}

// FromWebIdentity is eks.FromWebIdentity.
func FromWebIdentity(oidcToken func(context.Context) (string, error)) *Identity {
	return &Identity{webToken: oidcToken}
}

// FromEnvironment is eks.FromEnvironment.
func FromEnvironment() *Identity { return &Identity{environment: true} }

// WithCacheKey returns a copy of id whose tokens caches may share under key.
func (id *Identity) WithCacheKey(key string) *Identity {
	named := *cmp.Or(id, &Identity{})
	named.cacheKey = key
	return &named
}

// Format prints no secret, whatever the verb.
func (Identity) Format(f fmt.State, _ rune) { _, _ = fmt.Fprint(f, "eks.Identity") }

func (id *Identity) isWeb() bool { return id != nil && id.webToken != nil }

// SDKConfig returns the configuration that [FromAWSConfig] was given, or nil.
func (c *Config) SDKConfig() *aws.Config { return cmp.Or(c.Identity, &Identity{}).sdk }

// Injected reports whether the caller supplies the identity.
func (c *Config) Injected() bool { return c.Identity != nil && !c.Identity.environment }

func (c *Config) checkIdentity() error {
	switch {
	case c.Injected() && c.Identity.provider == nil && c.Identity.webToken == nil:
		return token.ErrConfig.Errorf("the AWS identity is empty").WithRemedy("check the value that Config.Identity was made from")
	case c.Injected() && c.Profile != "":
		return token.ErrConfig.Errorf("both a profile and an injected identity are given").WithRemedy("give one of the two")
	}
	return nil
}

// useInjected takes the caller's own identity. It reads no file.
func (r *resolver) useInjected() error {
	cfg, result := &r.cfg, &r.result
	if err := r.resolveNetwork(profile{}); err != nil {
		return err
	}
	result.Reason, result.Roles = "the caller gave it", cfg.AllRoles()
	id := cfg.Identity
	if id.sdk != nil {
		applyAWSConfig(&result.Network, id.sdk)
	}
	if id.isWeb() {
		result.Root, result.Roles = WebIdentity{Role: result.Roles[0], Callback: id.webToken, CacheKey: id.cacheKey}, result.Roles[1:]
	} else {
		result.Root = providerRoot(id.provider, id.cacheKey)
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
		n.Endpoints["sts"], n.Endpoints["eks"] = *cfg.BaseEndpoint, *cfg.BaseEndpoint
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
