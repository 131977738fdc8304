package awsconfig

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/oidc"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/source"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Config is eks.Config, which documents the fields and converts to it. The flags
// bind to it too.
type Config struct {
	Cluster                         string
	Region                          string
	Server                          string
	Profile                         string
	SSOSession, SSOAccount, SSORole string
	OIDC                            string
	OIDCAudience                    string
	GoSDKChain                      bool
	RoleARNs                        []string
	ExternalID                      string
	SessionName                     string
	Duration                        time.Duration
	Roles                           []Role
	ForwardSessionName              bool
	Identity                        *Identity
	MFA                             func(ctx context.Context, serial string) (string, error)
	Helpers                         *token.Helpers
	SaveLogins                      bool
	Store                           cache.Store
	CacheOpaque                     bool
	Env                             []string
	HTTPClient                      *http.Client
	Timeout                         time.Duration
	Logger                          *slog.Logger
}

// The AWS CLI's name for the session of --role-arn. Clusters put it into user
// names, so another one would change who the user is.
const cliSessionName = "EKSGetTokenAuth"

// A Role is eks.Role: one call to assume an IAM role. Only ARN is required.
type Role struct {
	ARN        string
	ExternalID string

	// SessionName defaults to EKSGetTokenAuth, as with the AWS CLI.
	SessionName string

	// ForwardSessionName prefers the caller's own session name, if it has one.
	ForwardSessionName bool

	// Duration is from 15 minutes to 12 hours, and defaults to one hour.
	Duration time.Duration

	// MFASerial names the device whose code Config.MFA is asked for.
	MFASerial string

	// Tags are session tags. Those named in TransitiveTagKeys pass on to later roles.
	Tags              map[string]string
	TransitiveTagKeys []string

	SourceIdentity string

	// Policy, a JSON document, and the managed policies in PolicyARNs limit the session.
	Policy     string
	PolicyARNs []string
}

// LogValue returns the role's ARN and session name. It leaves out the external
// ID, which encoding/json does not.
func (r Role) LogValue() slog.Value {
	return slog.GroupValue(slog.String("arn", r.ARN), slog.String("sessionName", r.SessionName))
}

// Format prints [Role.LogValue] for every verb.
func (r Role) Format(f fmt.State, _ rune) { _, _ = fmt.Fprint(f, "eks.Role", r.LogValue()) }

// STS's limits and default for the duration of a role session.
const (
	minDuration     = 15 * time.Minute
	defaultDuration = time.Hour
	maxDuration     = 12 * time.Hour
)

// defaultSessionName has no timestamp, unlike the AWS CLI's: clusters put the
// session's name into user names.
const defaultSessionName = "kube-cloud-auth"

// AllRoles returns RoleARNs and then Roles, with their defaults.
func (c *Config) AllRoles() (roles []Role) {
	for _, arn := range c.RoleARNs {
		roles = append(roles, Role{ARN: arn, ExternalID: c.ExternalID, SessionName: c.SessionName, Duration: c.Duration})
	}
	roles = append(roles, c.Roles...)
	for i := range roles {
		r := &roles[i]
		r.ForwardSessionName = r.ForwardSessionName || c.ForwardSessionName && r.SessionName == ""
		r.SessionName, r.Duration = cmp.Or(r.SessionName, cliSessionName), cmp.Or(r.Duration, defaultDuration)
	}
	return roles
}

// Checked returns c with its defaults, sharing no memory with the caller, or says
// what is wrong with it. Its Cluster may be empty. It does no I/O.
func (c Config) Checked() (Config, error) {
	roles := c.AllRoles()
	if err := cmp.Or(c.checkCluster(), c.checkIdentity(roles), c.checkRoles(roles), c.checkLibraryFields(roles)); err != nil {
		return Config{}, err
	}
	c.Env, c.RoleARNs, c.Roles = slices.Clone(c.Env), slices.Clone(c.RoleARNs), slices.Clone(c.Roles)
	for i, r := range c.Roles {
		c.Roles[i].Tags = maps.Clone(r.Tags)
		c.Roles[i].TransitiveTagKeys = slices.Clone(r.TransitiveTagKeys)
		c.Roles[i].PolicyARNs = slices.Clone(r.PolicyARNs)
	}
	c.Timeout = cmp.Or(c.Timeout, httpx.DefaultTimeout)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	return c, nil
}

// Longer than EKS allows, since a self-managed cluster's ID can be a DNS name.
const maxClusterName = 253

// A ClusterName is the parsed Config.Cluster. Only an ARN sets every field.
type ClusterName struct {
	Name, Region, ARN string
}

// ParseCluster reads a name, an ID or an ARN.
func ParseCluster(text string) (ClusterName, error) {
	ref := ClusterName{Name: text}
	if strings.HasPrefix(text, "arn:") {
		parsed, err := arn.Parse(text)
		name, isCluster := strings.CutPrefix(parsed.Resource, "cluster/")
		if err != nil || parsed.Service != "eks" || !isCluster || !IsRegion(parsed.Region) {
			return ClusterName{}, token.ErrConfig.Errorf("%.300q is not the ARN of an EKS cluster", text).
				WithRemedy("write it as arn:aws:eks:REGION:ACCOUNT:cluster/NAME, or give just the name")
		}
		ref = ClusterName{Name: name, Region: parsed.Region, ARN: text}
	}
	switch {
	case ref.Name == "":
		return ClusterName{}, ErrNoCluster()
	case len(ref.Name) > maxClusterName:
		return ClusterName{}, token.ErrConfig.Errorf("the cluster's name is longer than the limit of %d bytes", maxClusterName).
			WithRemedy("give the name as EKS lists it")
	case strings.ContainsFunc(ref.Name, func(r rune) bool { return r <= ' ' || r > '~' }):
		return ClusterName{}, token.ErrConfig.Errorf("the cluster name %+q holds a space or a character that is not ASCII", ref.Name).
			WithRemedy("give the name as EKS lists it")
	}
	return ref, nil
}

// ErrNoCluster is the error for an empty name.
func ErrNoCluster() error {
	return token.ErrConfig.Errorf("no cluster is named").WithRemedy("give the cluster's name or ARN")
}

func (c *Config) checkCluster() (err error) {
	var cluster ClusterName
	if c.Cluster != "" {
		cluster, err = ParseCluster(c.Cluster)
	}
	switch region := c.region(cluster); {
	case err != nil:
		return err
	case region != "" && !IsRegion(region):
		return token.ErrConfig.Errorf("%.100q is not the name of a region", region).WithRemedy("give one such as eu-west-1")
	case cluster.Region != "" && region != cluster.Region:
		return token.ErrConfig.Errorf("the region is given as %s, but the cluster's ARN says %s", region, cluster.Region).
			WithRemedy("remove Config.Region")
	case c.Timeout < 0:
		return token.ErrConfig.Errorf("the timeout is negative").WithRemedy("give a duration such as 30s")
	}
	return nil
}

// region returns the region that c itself gives, or "".
func (c *Config) region(cluster ClusterName) string {
	return cmp.Or(c.Region, cluster.Region, cmp.Or(c.SDKConfig(), &aws.Config{}).Region)
}

func (c *Config) checkIdentity(roles []Role) error {
	isSSO := c.SSOSession+c.SSOAccount+c.SSORole != ""
	isOIDC := c.OIDC != ""
	switch {
	case isSSO && (c.SSOSession == "" || c.SSOAccount == "" || c.SSORole == ""):
		return token.ErrConfig.Errorf("an SSO role needs an sso-session, an account and a role name").
			WithRemedy("give Config.SSOSession, Config.SSOAccount and Config.SSORole")
	case isSSO && isOIDC, (isSSO || isOIDC) && (c.Profile != "" || c.Injected()):
		return token.ErrConfig.Errorf("more than one identity is given").
			WithRemedy("give only one of Config.SSOSession, Config.Profile and Config.OIDC")
	case isSSO && (len(c.SSOAccount) != 12 || strings.Trim(c.SSOAccount, "0123456789") != ""):
		return token.ErrConfig.Errorf("%.100q is not the ID of an AWS account", c.SSOAccount).WithRemedy("give its 12 digits, with any leading zeros")
	case !isOIDC && c.OIDCAudience != "":
		return token.ErrConfig.Errorf("an OIDC audience is given, but no OIDC source").WithRemedy("give Config.OIDC too")
	case c.hasToken() && len(roles) == 0:
		return token.ErrConfig.Errorf("the OIDC token has no role to be exchanged for").WithRemedy("give Config.RoleARNs")
	case isOIDC:
		return oidc.Check(c.OIDC)
	}
	return nil
}

func (c *Config) checkRoles(roles []Role) error {
	switch {
	case len(roles) > MaxRoles:
		return token.ErrConfig.Errorf("more roles are given than the limit of %d", MaxRoles).WithRemedy("shorten the chain")
	case len(c.RoleARNs) == 0 && (c.ExternalID != "" || c.SessionName != "" || c.Duration != 0):
		return token.ErrConfig.Errorf("an external ID, a session name or a duration is given, but no role").
			WithRemedy("add Config.RoleARNs; for a profile's role, set external_id, role_session_name or duration_seconds there")
	case c.SessionName != "" && c.ForwardSessionName:
		return token.ErrConfig.Errorf("a session name is both given and to be forwarded").
			WithRemedy("give Config.SessionName or Config.ForwardSessionName")
	}
	for _, r := range roles {
		switch {
		case !isRoleARN(r.ARN):
			return token.ErrConfig.Errorf("%.300q is not the ARN of a role", r.ARN).WithRemedy("write it as arn:aws:iam::ACCOUNT:role/NAME")
		case r.Duration < minDuration || r.Duration > maxDuration:
			return token.ErrConfig.Errorf("a role's session cannot last %s", r.Duration).WithRemedy("give a duration from 15m to 12h")
		case len(r.SessionName) < 2 || len(r.SessionName) > 64 || !shellword.IsPlain(r.SessionName, "_+=,.@-"):
			return token.ErrConfig.Errorf("%.100q cannot name a session", r.SessionName).WithRemedy("use 2 to 64 letters, digits and _+=,.@-")
		}
	}
	return nil
}

// checkLibraryFields checks the settings that no flag can give.
func (c *Config) checkLibraryFields(roles []Role) error {
	switch {
	case c.Injected() && source.IsNil(c.given().Provider) && c.given().WebToken == nil:
		return token.ErrConfig.Errorf("the AWS identity is empty").WithRemedy("check the value that Config.Identity was made from")
	case c.Injected() && c.Profile != "":
		return token.ErrConfig.Errorf("both a profile and an injected identity are given").WithRemedy("give one of the two")
	}
	for i, r := range roles {
		switch {
		case i == 0 && c.hasToken() && (len(r.Tags) > 0 || len(r.TransitiveTagKeys) > 0 || r.SourceIdentity != ""):
			return token.ErrConfig.Errorf("the role of an OIDC token takes its tags and source identity from the token").
				WithRemedy("set them on a later role in Roles")
		case r.Policy != "" && !json.Valid([]byte(r.Policy)):
			return token.ErrConfig.Errorf("the session policy for role %s is not JSON", r.ARN).
				WithRemedy("give the document itself in Policy, or a managed policy's ARN in PolicyARNs")
		}
	}
	return nil
}

// hasToken reports whether an OIDC token is exchanged for the first role.
func (c *Config) hasToken() bool { return c.OIDC != "" || c.given().WebToken != nil }

func isRoleARN(text string) bool {
	parsed, err := arn.Parse(text)
	name, isRole := strings.CutPrefix(parsed.Resource, "role/")
	return err == nil && parsed.Service == "iam" && isRole && name != "" && needsNoQuoting(text)
}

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
