package eks

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/partition"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Config says which cluster to sign in to, and as whom. With only Cluster set,
// the identity is the one that the AWS CLI would use.
type Config struct {
	// Cluster is the cluster's name, its ARN, or the ID of a local cluster on Outposts.
	Cluster string

	// Region defaults to the one in Cluster's ARN, in AWS, in the environment, in
	// the profile or in Server, in that order. Then comes the EC2 instance's region,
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

	// AWS injects an identity, along with its region, endpoints and HTTP client.
	// With an injected identity no file is read, and a nil Env is an empty one.
	AWS *aws.Config

	// Credentials injects an identity. It wins over the credentials in AWS.
	Credentials aws.CredentialsProvider

	// WebIdentity injects an identity: it returns an OIDC token, which is
	// exchanged for the first role. It wins over the credentials in AWS.
	WebIdentity func(ctx context.Context) (string, error)

	// InjectedOnly makes it an error to inject no identity. Set it when acting for
	// tenants, so that a missing secret cannot select this process's own identity.
	// The credentials in AWS count as injected, so do not pass this process's there.
	InjectedOnly bool

	// CacheKey is the caller's name for an injected identity, under which caches
	// may share its tokens. Two identities must never have the same one. Static
	// credentials need none.
	CacheKey string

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
	Env []string

	// Endpoints win over those in AWS, in the environment and in the profile.
	Endpoints Endpoints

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

// Endpoints are base URLs to call in place of AWS's public ones, where not empty.
// They never go into a token, since clusters accept only public STS hosts.
type Endpoints struct {
	STS     string // assumes roles, and says who the caller is
	SSO     string // gives the credentials of an SSO role
	SSOOIDC string // renews an SSO login
	Signin  string // renews a console login
	EKS     string // looks clusters up
}

// Longer than EKS allows, since a self-managed cluster's ID can be a DNS name.
const maxClusterName = 253

// A clusterRef is the parsed Config.Cluster. Only an ARN sets every field.
type clusterRef struct {
	name, region, arn string
}

func parseCluster(text string) (clusterRef, error) {
	ref := clusterRef{name: text}
	if strings.HasPrefix(text, "arn:") {
		parsed, err := arn.Parse(text)
		name, isCluster := strings.CutPrefix(parsed.Resource, "cluster/")
		if err != nil || parsed.Service != "eks" || !isCluster || !partition.IsRegion(parsed.Region) {
			return clusterRef{}, token.ErrConfig.Errorf("%.300q is not the ARN of an EKS cluster", text).
				WithRemedy("write it as arn:aws:eks:REGION:ACCOUNT:cluster/NAME, or give just the name")
		}
		ref = clusterRef{name: name, region: parsed.Region, arn: text}
	}
	switch {
	case ref.name == "":
		return clusterRef{}, errNoCluster()
	case len(ref.name) > maxClusterName:
		return clusterRef{}, token.ErrConfig.Errorf("the cluster's name is longer than the limit of %d bytes", maxClusterName).
			WithRemedy("give the name as EKS lists it")
	case strings.ContainsFunc(ref.name, func(r rune) bool { return r <= ' ' || r > '~' }):
		return clusterRef{}, token.ErrConfig.Errorf("the cluster name %+q holds a space or a character that is not ASCII", ref.name).
			WithRemedy("give the name as EKS lists it")
	}
	return ref, nil
}

func errNoCluster() error {
	return token.ErrConfig.Errorf("no cluster is named").WithRemedy("give the cluster's name or ARN")
}

func (c *Config) injected() bool { return c.AWS != nil || c.Credentials != nil || c.WebIdentity != nil }

func (c *Config) checkIdentity() error {
	switch {
	case c.InjectedOnly && !c.injected():
		return token.ErrConfig.Errorf("InjectedOnly is set, but no identity is injected").WithRemedy("set Credentials, WebIdentity or AWS")
	case c.injected() && c.Profile != "":
		return token.ErrConfig.Errorf("both a profile and an injected identity are given").WithRemedy("give one of the two")
	case c.Credentials != nil && c.WebIdentity != nil:
		return token.ErrConfig.Errorf("both Credentials and WebIdentity are given").WithRemedy("give one of the two")
	case c.AWS != nil && c.AWS.Credentials == nil && c.Credentials == nil && c.WebIdentity == nil:
		return token.ErrConfig.Errorf("the aws.Config has no credentials").WithRemedy("set its Credentials")
	}
	return nil
}

func (c *Config) checkSSO() error {
	switch given := c.SSOSession + c.SSOAccount + c.SSORole; {
	case given == "":
		return nil
	case c.SSOSession == "" || c.SSOAccount == "" || c.SSORole == "":
		return token.ErrConfig.Errorf("an SSO role needs an sso-session, an account and a role name").
			WithRemedy("give Config.SSOSession, Config.SSOAccount and Config.SSORole")
	case c.Profile != "" || c.OIDC != "" || c.injected():
		return token.ErrConfig.Errorf("both an SSO role and another identity are given").
			WithRemedy("give only one of Config.SSOSession, Config.Profile and Config.OIDC")
	case len(c.SSOAccount) != 12 || strings.Trim(c.SSOAccount, "0123456789") != "":
		return token.ErrConfig.Errorf("%.100q is not the ID of an AWS account", c.SSOAccount).WithRemedy("give its 12 digits, with any leading zeros")
	}
	return nil
}

func (c *Config) checkNetwork(cluster clusterRef) error {
	switch region := c.region(cluster); {
	case region != "" && !partition.IsRegion(region):
		return token.ErrConfig.Errorf("%.100q is not the name of a region", region).WithRemedy("give one such as eu-west-1")
	case cluster.region != "" && region != cluster.region:
		return token.ErrConfig.Errorf("the region is given as %s, but the cluster's ARN says %s", region, cluster.region).
			WithRemedy("remove Config.Region")
	case c.Timeout < 0:
		return token.ErrConfig.Errorf("the timeout is negative").WithRemedy("give a duration such as 30s")
	}
	return awsconfig.Endpoints(c.Endpoints).Check()
}

// region returns the region that c itself gives, or "".
func (c *Config) region(cluster clusterRef) string {
	if c.AWS != nil {
		return cmp.Or(c.Region, cluster.region, c.AWS.Region)
	}
	return cmp.Or(c.Region, cluster.region)
}
