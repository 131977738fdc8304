package eks

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// The AWS CLI's name for the session of --role-arn. Clusters put it into user
// names, so another one would change who the user is.
const cliSessionName = "EKSGetTokenAuth"

// A Role is an IAM role to assume, with the parameters of STS's AssumeRole. Only
// ARN is required.
type Role struct {
	ARN        string
	ExternalID string

	// SessionName defaults to EKSGetTokenAuth, as with the AWS CLI.
	SessionName string

	// Duration is from 15 minutes to 12 hours, and defaults to one hour.
	Duration time.Duration

	// Tags are session tags. Those named in TransitiveTagKeys pass on to later roles.
	Tags              map[string]string
	TransitiveTagKeys []string

	SourceIdentity string

	// Policy, a JSON document, and the managed policies in PolicyARNs limit the session.
	Policy     string
	PolicyARNs []string
}

// roles returns RoleARNs and then Roles, with their defaults. It shares no memory with c.
func (c *Config) roles() []awsconfig.Role {
	var all []Role
	for _, arn := range c.RoleARNs {
		all = append(all, Role{ARN: arn, ExternalID: c.ExternalID, SessionName: c.SessionName, Duration: c.Duration})
	}
	var roles []awsconfig.Role
	for _, r := range append(all, c.Roles...) {
		roles = append(roles, awsconfig.Role{
			ARN:                r.ARN,
			ExternalID:         r.ExternalID,
			SessionName:        cmp.Or(r.SessionName, cliSessionName),
			Duration:           cmp.Or(r.Duration, awsconfig.DefaultDuration),
			ForwardSessionName: c.ForwardSessionName && r.SessionName == "",
			Tags:               maps.Clone(r.Tags),
			TransitiveTagKeys:  slices.Clone(r.TransitiveTagKeys),
			SourceIdentity:     r.SourceIdentity,
			Policy:             r.Policy,
			PolicyARNs:         slices.Clone(r.PolicyARNs),
		})
	}
	return roles
}

func (c *Config) checkRoles(roles []awsconfig.Role) error {
	switch {
	case len(roles) > awsconfig.MaxRoles:
		return token.ErrConfig.Errorf("more roles are given than the limit of %d", awsconfig.MaxRoles).WithRemedy("shorten the chain")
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
func (c *Config) checkSessionOptions(roles []awsconfig.Role) error {
	switch {
	case c.WebIdentity != nil && len(roles) == 0:
		return token.ErrConfig.Errorf("WebIdentity has no role to be exchanged for").WithRemedy("name the role in RoleARNs or Roles")
	case (c.WebIdentity != nil || c.OIDC != "") && len(roles) > 0 &&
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

func checkRole(r awsconfig.Role) error {
	switch {
	case !awsconfig.IsRoleARN(r.ARN):
		return token.ErrConfig.Errorf("%.300q is not the ARN of a role", r.ARN).WithRemedy("write it as arn:aws:iam::ACCOUNT:role/NAME")
	case r.Duration < awsconfig.MinDuration || r.Duration > awsconfig.MaxDuration:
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
