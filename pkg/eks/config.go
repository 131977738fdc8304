package eks

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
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
