// Package awsconfig decides which identity a set of options, variables and files
// selects, by the rules of the AWS CLI or of the AWS SDK for Go. It uses no
// network and starts no process.
package awsconfig

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
)

// Resolved says how to get the credentials of the selected identity.
type Resolved struct {
	Config  Config      // what was asked for
	Cluster ClusterName // zero if Config names none
	Env     environ.Env // empty for an injected identity, unless Config has one

	Root    Root
	Roles   []Role // assumed in order, starting from Root
	Network Network

	// RegionGuessed says that nothing names a region, so Network has a default.
	RegionGuessed bool

	// OverriddenProfile is the profile that a variable names, if the keys in the
	// variable OverriddenBy take precedence over it.
	OverriddenProfile, OverriddenBy string

	Profile  string   // the profile that was read, or ""
	Reason   string   // why Root was chosen
	Notes    []string // settings that have no effect
	Warnings []string // likely mistakes, which the user should see without asking
}

// A Root is the source of the first credentials in a chain of roles. It is one of
// the types below. Its String holds no secret.
type Root interface{ fmt.Stringer }

// Keys are static credentials.
type Keys struct {
	ID, Secret, SessionToken string
	Expiry                   time.Time // zero if unknown
	From                     string

	// ExpiredBy, if set, is a sentence on the setting which says that they have expired.
	ExpiredBy string
}

func (k Keys) String() string { return "the keys in " + k.From }

// WebIdentity is an OIDC token that STS exchanges for a role.
type WebIdentity struct {
	Role Role

	// The token is in a file, or comes from a callback, which CacheKey may identify.
	TokenFile TokenFile
	Callback  func(context.Context) (string, error)
	CacheKey  string
}

func (w WebIdentity) String() string { return "role " + w.Role.ARN + " by web identity" }

// A TokenFile holds a bearer token. Its Path may be the token itself, put there by
// mistake, so errors about a missing file name the setting instead.
type TokenFile struct {
	Path    string
	NamedBy string
}

// SSO is a role of IAM Identity Center, reached through `aws sso login`.
type SSO struct {
	Profile   string // "" if the options select the role
	Session   string // "" for a legacy profile, whose login has no refresh token
	StartURL  string
	Scopes    []string
	Region    string
	AccountID string
	RoleName  string
	TokenFile string
}

func (s SSO) String() string {
	return "SSO role " + s.RoleName + " in account " + s.AccountID
}

// ConsoleLogin is a console session that `aws login` has saved.
type ConsoleLogin struct {
	Profile   string
	Session   string
	Region    string // the profile's own, or ""
	TokenFile string
}

func (l ConsoleLogin) String() string { return "the console login " + l.Session }

// Process is a credential_process.
type Process struct {
	Profile string
	Argv    []string
	File    string // that holds the setting
	Where   string // file and line

	// Expanded names the variables that a shell expands in the command.
	Expanded []string
}

func (p Process) String() string {
	return fmt.Sprintf("the credential_process of profile %q", p.Profile)
}

// Container is the credentials endpoint of ECS or of EKS Pod Identity.
type Container struct {
	URL       string
	Token     string
	TokenFile TokenFile // wins over Token
}

func (Container) String() string { return "the container's credentials endpoint" }

// Instance is the role of the EC2 instance.
type Instance struct {
	URL     string
	V2Only  bool
	Timeout time.Duration // for one request
	Retry   bool          // the user has asked for more than one attempt

	// LastResort says that no setting selected it, so this may not be EC2 at all.
	// NoCredentials then gives the error for when metadata has none either.
	LastResort    bool
	NoCredentials func(metadataOutcome string) error
}

func (Instance) String() string { return "the EC2 instance's role" }

// Provider is the caller's own source of credentials.
type Provider struct {
	Provider aws.CredentialsProvider
	CacheKey string
}

func (Provider) String() string { return "the caller's credentials provider" }

// Network selects the AWS endpoints to call.
type Network struct {
	Region          string
	FIPS, DualStack bool
	CABundle        string

	// Endpoints are the URLs that replace the public ones, by the name that a
	// service has in the config file, such as "sso_oidc".
	Endpoints map[string]string
}

// String names the root and each role. It holds no secret.
func (r Resolved) String() string {
	text := r.Root.String()
	for _, role := range r.Roles {
		text += ", then role " + role.ARN
		if role.MFASerial != "" {
			text += " with MFA"
		}
	}
	return text
}

// Origin names credentials that come from the environment or the machine, which no
// flag can select. It is "" for any others. Kubeconfigs store it in [environ.Require].
func (r Resolved) Origin() string {
	if len(r.Roles) > len(r.Config.AllRoles()) {
		return "" // the profile's role decides
	}
	switch root := r.Root.(type) {
	case Keys:
		switch {
		case strings.HasPrefix(root.From, "profile "):
		case root.SessionToken == "":
			return "AWS_ACCESS_KEY_ID=" + root.ID
		default:
			return "AWS_SESSION_TOKEN" // the ID changes with each session
		}
	case WebIdentity:
		if root.TokenFile.NamedBy == "AWS_WEB_IDENTITY_TOKEN_FILE" {
			return "AWS_ROLE_ARN=" + root.Role.ARN
		}
	case Container:
		return "container-role"
	case Instance:
		return "instance-role"
	}
	return ""
}

// CouldBeAnyone reports whether [Resolved.Origin] gives only the credentials' kind.
func (r Resolved) CouldBeAnyone() bool {
	origin := r.Origin()
	return origin != "" && !strings.Contains(origin, "=")
}

// RequiredPrincipal returns who a context demands that the credentials are, or "".
// After a role it makes no difference whose they were.
func (r Resolved) RequiredPrincipal() string {
	want := r.Env.Get(environ.Principal)
	if want == environ.AnyPrincipal || len(r.Roles) > 0 || !r.CouldBeAnyone() {
		return ""
	}
	return want
}

// ParseTime reads the timestamps that AWS's tools and credential helpers write.
// One with no zone could be off by hours, and is refused.
func ParseTime(text string) (time.Time, bool) {
	for _, layout := range []string{
		time.RFC3339,
		"2006-01-02T15:04:05Z0700",
		"2006-01-02T15:04:05Z07",
		"2006-01-02T15:04Z07:00",
		"2006-01-02T15:04:05UTC",
		"2006-01-02 15:04:05Z07:00",
		"2006-01-02 15:04:05 Z0700 MST",
		"2006-01-02 15:04:05 UTC",
		"Mon, 2 Jan 2006 15:04:05 GMT",
		"Mon, 2 Jan 2006 15:04:05 UTC",
		"Mon, 2 Jan 2006 15:04:05 -0700",
	} {
		if t, err := time.Parse(layout, text); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}
