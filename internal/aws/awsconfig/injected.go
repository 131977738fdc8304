package awsconfig

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/oidc"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/source"
)

// An Identity is eks.Identity, which documents it. The zero Identity is empty, and
// so an error.
type Identity struct {
	given    Given
	cacheKey string
}

// Given is what an [Identity] is made from. Package eks sets one field, or the first two.
type Given struct {
	Provider    aws.CredentialsProvider
	SDK         *aws.Config
	WebToken    func(context.Context) (string, error)
	Environment bool
}

// Identity hides g from package eks's callers.
func (g Given) Identity() *Identity { return &Identity{given: g} }

func (g Given) isEmpty() bool { return source.IsNil(g.Provider) && g.WebToken == nil }

// WithCacheKey returns a copy of id whose tokens caches may share under key.
func (id *Identity) WithCacheKey(key string) *Identity {
	named := *cmp.Or(id, &Identity{})
	named.cacheKey = key
	return &named
}

// Format prints no secret, whatever the verb.
func (Identity) Format(f fmt.State, _ rune) { _, _ = fmt.Fprint(f, "eks.Identity") }

func (c *Config) given() Given { return cmp.Or(c.Identity, &Identity{}).given }

// SDKConfig returns the configuration that eks.FromAWSConfig was given, or nil.
func (c *Config) SDKConfig() *aws.Config { return c.given().SDK }

// Injected reports whether the caller supplies the identity.
func (c *Config) Injected() bool { return c.Identity != nil && !c.given().Environment }

// useInjected takes the caller's own identity. It reads no file.
func (r *resolver) useInjected() {
	given, cacheKey, roles := r.Config.given(), r.Config.Identity.cacheKey, r.Config.AllRoles()
	r.Reason = "the caller gave it"
	if given.WebToken != nil {
		r.Root, r.Roles = WebIdentity{Role: roles[0], Callback: given.WebToken, CacheKey: cacheKey}, roles[1:]
	} else {
		r.Root, r.Roles = providerRoot(given.Provider, cacheKey), roles
	}
	r.resolveNetwork(profile{})
	if given.SDK != nil {
		applyAWSConfig(&r.Network, given.SDK)
	}
}

// useOIDC exchanges a CI job's token for the first role. It reads no AWS file.
func (r *resolver) useOIDC() {
	roles, client, audience := r.Config.AllRoles(), r.Config.HTTPClient, "sts.amazonaws.com"
	if strings.HasPrefix(roles[0].ARN, "arn:aws-cn:") {
		audience += ".cn"
	}
	job, err := oidc.Load(r.Config.OIDC, cmp.Or(r.Config.OIDCAudience, audience), r.Env)
	if err != nil {
		r.fail(err)
		return
	}
	r.Root = WebIdentity{
		Role:     roles[0],
		Callback: func(ctx context.Context) (string, error) { return job.Token(ctx, client) },
		CacheKey: job.Key().String(),
	}
	r.Reason, r.Roles = job.String()+" is given explicitly", roles[1:]
	r.resolveNetwork(profile{})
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
