package awsconfig

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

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
	MinDuration     = 15 * time.Minute
	DefaultDuration = time.Hour
	MaxDuration     = 12 * time.Hour
)

// DefaultSessionName has no timestamp, unlike the AWS CLI's: clusters put the
// session's name into user names.
const DefaultSessionName = "kube-cloud-auth"

// AllRoles returns RoleARNs and then Roles, with their defaults.
func (c *Config) AllRoles() (roles []Role) {
	for _, arn := range c.RoleARNs {
		roles = append(roles, Role{ARN: arn, ExternalID: c.ExternalID, SessionName: c.SessionName, Duration: c.Duration})
	}
	roles = append(roles, c.Roles...)
	for i := range roles {
		r := &roles[i]
		r.ForwardSessionName = r.ForwardSessionName || c.ForwardSessionName && r.SessionName == ""
		r.SessionName, r.Duration = cmp.Or(r.SessionName, cliSessionName), cmp.Or(r.Duration, DefaultDuration)
	}
	return roles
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
	for _, role := range roles {
		if err := checkRole(role); err != nil {
			return err
		}
	}
	return c.checkSessionOptions(roles)
}

// checkSessionOptions checks the settings that no flag can give.
func (c *Config) checkSessionOptions(roles []Role) error {
	switch {
	case c.Identity.isWeb() && len(roles) == 0:
		return token.ErrConfig.Errorf("the web identity has no role to be exchanged for").WithRemedy("name the role in RoleARNs or Roles")
	case (c.Identity.isWeb() || c.OIDC != "") && len(roles) > 0 &&
		(len(roles[0].Tags) > 0 || len(roles[0].TransitiveTagKeys) > 0 || roles[0].SourceIdentity != ""):
		return token.ErrConfig.Errorf("the role of an OIDC token takes its tags and source identity from the token").
			WithRemedy("set them on a later role in Roles")
	}
	for _, r := range roles {
		if r.Policy != "" && !json.Valid([]byte(r.Policy)) {
			return token.ErrConfig.Errorf("the session policy for role %s is not JSON", r.ARN).
				WithRemedy("give the document itself in Policy, or a managed policy's ARN in PolicyARNs")
		}
	}
	return nil
}

func checkRole(r Role) error {
	switch {
	case !IsRoleARN(r.ARN):
		return token.ErrConfig.Errorf("%.300q is not the ARN of a role", r.ARN).WithRemedy("write it as arn:aws:iam::ACCOUNT:role/NAME")
	case r.Duration < MinDuration || r.Duration > MaxDuration:
		return token.ErrConfig.Errorf("a role's session cannot last %s", r.Duration).WithRemedy("give a duration from 15m to 12h")
	case !isSessionName(r.SessionName):
		return token.ErrConfig.Errorf("%.100q cannot name a session", r.SessionName).WithRemedy("use 2 to 64 letters, digits and _+=,.@-")
	}
	return nil
}

func isSessionName(name string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_+=,.@-"
	return len(name) >= 2 && len(name) <= 64 && strings.Trim(name, allowed) == ""
}
