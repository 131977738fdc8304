// Package eks signs in to Amazon EKS clusters.
//
// A token is a presigned request to STS, which the cluster replays to learn who
// signed it. The identity is either injected, or found in the environment and
// under ~/.aws by the rules of the AWS CLI, which need not be installed.
//
// A [Source] reuses role and SSO credentials, but signs a new token on each
// call. Wrap it with [cache.New] to reuse tokens too. It runs nothing in the
// background, and needs no closing.
package eks

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/creds"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Config says which cluster to sign in to, and as whom. With only Cluster set,
// the identity is the one that the AWS CLI would use.
type Config struct {
	// Cluster is the cluster's name, its ARN, or the ID of a local cluster on Outposts.
	Cluster string

	// Region defaults to the one in Cluster's ARN, in Identity, in the environment,
	// in the profile or in Server, in that order. Then comes the EC2 instance's region,
	// if its role is the identity, and for tokens us-east-1.
	Region string

	// Server is the API server's URL. It serves only to find the region.
	Server string

	// Profile is a profile of the AWS CLI. Like its --profile, and unlike
	// AWS_PROFILE, it wins over keys in the environment.
	Profile string

	// SSOSession, SSOAccount and SSORole select a role of IAM Identity Center
	// without a profile: the name of an sso-session in ~/.aws/config, the account's
	// ID and the role's name. Like Profile, they win over keys in the environment.
	SSOSession, SSOAccount, SSORole string

	// OIDC signs in with a CI job's OIDC token, which is exchanged for the first
	// role. It is "github", "env:NAME" or "file:PATH", and is read again for each
	// renewal. No AWS key or file is then used.
	OIDC string

	// OIDCAudience is the audience to request from GitHub. The default is
	// sts.amazonaws.com, or sts.amazonaws.com.cn for a role in China.
	OIDCAudience string

	// GoSDKChain finds the identity by the rules of the AWS SDK for Go, as
	// aws-iam-authenticator does, where those differ from the AWS CLI's.
	GoSDKChain bool

	// RoleARNs are assumed in order, on top of the identity.
	RoleARNs []string

	// ExternalID, SessionName and Duration apply to each of RoleARNs. By default a
	// session is named EKSGetTokenAuth, as by the AWS CLI, and lasts an hour.
	ExternalID  string
	SessionName string
	Duration    time.Duration

	// Roles are assumed in order after RoleARNs, each with its own parameters.
	Roles []Role

	// ForwardSessionName keeps the session name of a caller that is itself a role,
	// for each role that has no SessionName.
	ForwardSessionName bool

	// Identity gives the credentials. Nil means the user's own. With any but
	// [FromEnvironment], no file is read, and a nil Env is an empty one.
	Identity *Identity

	// MFA asks for the code of the device that a profile names. If it is nil, a
	// role that needs a code fails with [ErrMFANeeded].
	MFA func(ctx context.Context, serial string) (string, error)

	// Helpers allows a profile's credential_process to run. If it is nil, no
	// process is started, and such a profile fails with [errors.ErrUnsupported].
	Helpers *token.Helpers

	// SaveLogins allows the logins of `aws sso login` and `aws login` to be
	// renewed, which means rewriting their files under ~/.aws.
	SaveLogins bool

	// Store shares role and SSO credentials with other sources. If it is nil, they
	// stay in the memory of this one.
	Store cache.Store

	// CacheOpaque lets caches share what comes from a credential_process, a
	// container's endpoint or instance metadata, although those can change
	// identity without any change to a file or a variable.
	CacheOpaque bool

	// Env is the environment, as NAME=value entries. Nil means the process's.
	// Variables such as AWS_ENDPOINT_URL_STS replace AWS's public endpoints.
	Env []string

	// HTTPClient makes the calls to AWS. Nil means one that follows the proxy
	// variables and AWS_CA_BUNDLE in Env: with an injected identity and a nil Env,
	// that is no proxy. Link-local endpoints are never proxied.
	HTTPClient *http.Client

	// Timeout bounds each network step with its retries, and each call of an
	// injected identity. Zero means 30 seconds.
	Timeout time.Duration

	// Logger receives steps at the debug level, and warnings. Nil drops them.
	Logger *slog.Logger
}

// An Identity is where credentials come from. One that was made from an empty value
// is not nil, and makes [New] or the first token fail. So a tenant's missing secret
// never selects this process's own identity.
//
// Caches cannot see who is behind a callback, or a provider that is not static, and
// so share none of its tokens. The method
//
//	WithCacheKey(key string) *Identity
//
// returns a copy that they share under key. Two identities must never have one key.
type Identity = awsconfig.Identity

// FromProvider returns the identity of the SDK's credentials.
func FromProvider(provider aws.CredentialsProvider) *Identity {
	return awsconfig.Given{Provider: provider}.Identity()
}

// FromAWSConfig is [FromProvider] for the credentials in cfg. Its region, endpoints
// and HTTP client apply too.
func FromAWSConfig(cfg aws.Config) *Identity {
	return awsconfig.Given{Provider: cfg.Credentials, SDK: &cfg}.Identity()
}

// FromWebIdentity returns the identity of an OIDC token, which is exchanged for the
// first role. The function is called for each new session.
func FromWebIdentity(oidcToken func(context.Context) (string, error)) *Identity {
	return awsconfig.Given{WebToken: oidcToken}.Identity()
}

// FromEnvironment asks explicitly for the identity that a nil one means: that of the
// user, the pod or the machine.
func FromEnvironment() *Identity { return awsconfig.Given{Environment: true}.Identity() }

// A Role is an IAM role to assume, with the parameters of STS's AssumeRole. Only
// ARN is required. Printing it leaves out the external ID. Its fields are:
//
//	ARN, ExternalID    string
//	SessionName        string            // by default EKSGetTokenAuth, as with the AWS CLI
//	ForwardSessionName bool              // prefer the caller's own session name, if it has one
//	Duration           time.Duration     // from 15 minutes to 12 hours; by default one hour
//	MFASerial          string            // the device whose code Config.MFA is asked for
//	Tags               map[string]string // session tags
//	TransitiveTagKeys  []string          // the tags that pass on to later roles
//	SourceIdentity     string
//	Policy             string            // a JSON document that limits the session
//	PolicyARNs         []string          // managed policies that limit it
type Role = awsconfig.Role

// LogValue returns the settings that are never secret. It leaves out Env,
// injected credentials and external IDs. The attributes are for people to read,
// and may change.
func (c Config) LogValue() slog.Value {
	var roles []string
	for _, role := range (*awsconfig.Config)(&c).AllRoles() {
		roles = append(roles, role.ARN)
	}
	return slog.GroupValue(
		slog.String("cluster", c.Cluster), slog.String("region", c.Region), slog.String("profile", c.Profile),
		slog.String("ssoSession", c.SSOSession), slog.String("ssoAccount", c.SSOAccount), slog.String("ssoRole", c.SSORole),
		slog.Any("roles", roles), slog.Bool("injected", (*awsconfig.Config)(&c).Injected()),
	)
}

// Format prints [Config.LogValue] for every verb, so that no secret is printed.
func (c Config) Format(f fmt.State, _ rune) { _, _ = fmt.Fprint(f, "eks.Config", c.LogValue()) }

// ErrMFANeeded is the cause of a [token.ErrLogin] when a role needs an MFA code
// and there is no way to ask for one.
var ErrMFANeeded = creds.ErrMFANeeded

// A Source mints tokens for one cluster. Each call reads the environment and the
// files again, so it follows a change of profile or keys. It is safe for
// concurrent use.
type Source struct {
	cfg Config
	src *creds.Source
}

var _ token.Renewer = (*Source)(nil)

// New checks cfg and returns its source. It does no I/O.
func New(cfg Config) (*Source, error) {
	src, err := creds.New(awsconfig.Config(cfg))
	switch {
	case cfg.Cluster == "":
		err = awsconfig.ErrNoCluster()
	case (cfg.RoleARNs != nil || cfg.Roles != nil) && len(cfg.RoleARNs)+len(cfg.Roles) == 0:
		err = token.ErrConfig.Errorf("the list of roles is empty").WithRemedy("name a role; or, to assume none, leave the list nil")
	}
	if err != nil {
		return nil, remedy.InText(err)
	}
	return &Source{cfg, src}, nil
}

// WithCluster returns a source for another cluster, given as in [Config.Cluster].
// The two share their credentials, so that a helper or an MFA prompt runs once.
// The region stays the same, unless cluster is an ARN. It does no I/O, and leaves
// s as it is.
func (s *Source) WithCluster(cluster string) (*Source, error) {
	name, err := awsconfig.ParseCluster(cluster)
	if err != nil {
		return nil, remedy.InText(err)
	}
	old, _ := awsconfig.ParseCluster(s.cfg.Cluster)
	other := *s
	other.cfg.Cluster, other.cfg.Region = cluster, cmp.Or(name.Region, s.cfg.Region, old.Region)
	other.src, err = s.src.For(cluster, other.cfg.Region)
	return &other, remedy.InText(err)
}

// Key hashes the cluster, the region and whatever selects the identity, down to
// the contents of login and token files. It is zero for an injected identity
// that is not static and has no cache key, and, unless CacheOpaque is set, for a
// credential_process, a container's endpoint and instance metadata.
func (s *Source) Key() (token.Key, error) { return remedy.InResult(s.src.Key()) }

// Token signs a new token. It lasts 15 minutes, or as long as the credentials
// that signed it if that is less.
func (s *Source) Token(ctx context.Context) (token.Token, error) {
	return remedy.InResult(s.src.Token(ctx))
}

// Renew is [Source.Token] after replacing the credentials that signed rejected.
// It keeps an MFA session, and a helper's result if Helpers is nil. It asks for
// an MFA code only if rejected is the zero Token or has expired anyway.
//
// An injected aws.CredentialsCache is invalidated. If its provider must not be
// asked early, pass its Retrieve method as an aws.CredentialsProviderFunc.
func (s *Source) Renew(ctx context.Context, rejected token.Token) (token.Token, error) {
	return remedy.InResult(s.src.Renew(ctx, rejected))
}

// Cluster looks up the cluster's endpoint and CA, which needs the permission
// eks:DescribeCluster and a known region. If there is no such cluster, the error
// matches [token.ErrNotFound].
//
// A local cluster on Outposts is looked up by its name, but needs tokens from
// [Source.WithCluster] for the Audience in the result.
func (s *Source) Cluster(ctx context.Context) (token.Cluster, error) {
	snapshot, err := s.src.Snapshot(nil)
	if err != nil {
		return token.Cluster{}, remedy.InText(err)
	}
	return remedy.InResult(snapshot.LookUp(ctx))
}

// ListClusters returns the account's clusters in region, or in the source's own
// region if that is "", sorted by name. It needs the permissions eks:ListClusters
// and eks:DescribeCluster.
//
// A cluster that is not ready, or that the identity may not describe, is left out
// with a warning. If the identity may describe none of them, that is an error.
func (s *Source) ListClusters(ctx context.Context, region string) (_ []token.Cluster, err error) {
	src := s.src
	if region != "" {
		if src, err = src.For("", region); err != nil {
			return nil, remedy.InText(err)
		}
	}
	snapshot, err := src.Snapshot(nil)
	if err != nil {
		return nil, remedy.InText(err)
	}
	return remedy.InResult(snapshot.Clusters(ctx))
}

// Format is like [Config.Format].
func (s Source) Format(f fmt.State, _ rune) { _, _ = fmt.Fprint(f, "eks.Source", s.cfg.LogValue()) }
