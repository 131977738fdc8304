package awsconfig

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// MaxRoles is the longest chain of roles that is followed.
const MaxRoles = 16

// roleChain follows source_profile from p to the root, and records the roles in order.
// visited holds the profiles that led to p.
func (r *resolver) roleChain(p profile, visited []string) (Root, error) {
	role, err := profileRole(p)
	if err != nil {
		return nil, err
	}
	var root Root
	switch from, source := p.get("source_profile"), p.get("credential_source"); {
	case from.set && source.set:
		err = source.errorf("and source_profile are both in profile %q", p.name).WithRemedy("remove one of the two")
	case from.set:
		root, err = r.sourceProfile(p, from, append(visited, p.name))
	case source.set:
		root, err = r.credentialSource(p, source)
	default:
		err = p.get("role_arn").errorf("has no source of credentials in profile %q", p.name).
			WithRemedy("add source_profile, credential_source or web_identity_token_file")
	}
	r.setup.Roles = append(r.setup.Roles, role)
	return root, err
}

func (r *resolver) sourceProfile(p profile, from setting, visited []string) (Root, error) {
	if err := checkNotEmpty(from); err != nil {
		return nil, err
	}
	source, err := r.files.profile(from.text)
	switch {
	case err != nil:
		return nil, err
	case !source.exists():
		return nil, r.files.noSuchProfile(from.text, from.location())
	case slices.Contains(visited, source.name) && (source.name != p.name || !source.hasKeys()):
		return nil, from.errorf("creates a loop: %s -> %s", strings.Join(visited, " -> "), source.name).
			WithRemedy("end the chain at a profile that has credentials of its own")
	case len(visited) > MaxRoles:
		return nil, from.errorf("makes a chain longer than the limit of %d roles", MaxRoles).WithRemedy("shorten the chain")
	case source.assumesRole() && !source.hasKeys(): // a source's keys win over its role
		return r.roleChain(source, visited)
	}
	root, err := r.profileRoot(source, false)
	if root == nil && err == nil {
		err = cmp.Or[error](r.files.misspeltHeader(source.name), from.errorf("names profile %q, which holds no credentials", source.name).
			WithRemedy("run: aws configure --profile %s", shellword.Join(source.name)))
	}
	return root, err
}

func (r *resolver) credentialSource(p profile, source setting) (Root, error) {
	missing := func(what, remedy string) error {
		return token.ErrLogin.Errorf("profile %q has credential_source = %s, but %s", p.name, source.text, what).WithRemedy("%s", remedy)
	}
	switch source.text {
	case "Environment":
		if !r.variable("AWS_ACCESS_KEY_ID").set {
			return nil, missing("the environment holds no keys", "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
		}
		r.setup.Notes = nil // the keys are used after all
		return r.environmentKeys()
	case "EcsContainer":
		root, err := r.container()
		if root == nil && err == nil {
			err = missing("no variable names a credentials endpoint", "run it in a task or pod that has a role")
		}
		return root, err
	case "Ec2InstanceMetadata":
		if r.metadataDisabled() {
			return nil, missing("instance metadata is disabled", "unset AWS_EC2_METADATA_DISABLED")
		}
		return r.instance(p)
	}
	return nil, source.errorf("is not a known source").WithRemedy("use Environment, EcsContainer or Ec2InstanceMetadata")
}

func profileRole(p profile) (Role, error) {
	roleARN, session, externalID, serial := p.get("role_arn"), p.get("role_session_name"), p.get("external_id"), p.get("mfa_serial")
	if err := cmp.Or(checkRoleARN(roleARN), checkIDs(session, externalID, serial)); err != nil {
		return Role{}, err
	}
	duration, err := sessionDuration(p.get("duration_seconds"))
	return Role{
		ARN:         roleARN.text,
		ExternalID:  externalID.text,
		SessionName: cmp.Or(session.text, DefaultSessionName),
		MFASerial:   serial.text,
		Duration:    duration,
	}, err
}

func sessionDuration(s setting) (time.Duration, error) {
	if s.text == "" {
		return DefaultDuration, nil
	}
	seconds, err := strconv.ParseInt(s.text, 10, 32)
	if d := time.Duration(seconds) * time.Second; err == nil && d >= MinDuration && d <= MaxDuration {
		return d, nil
	}
	return 0, s.errorf("is not a number of seconds that STS allows").
		WithRemedy("give a whole number from %.0f to %.0f", MinDuration.Seconds(), MaxDuration.Seconds())
}

func checkRoleARN(s setting) error {
	if err := checkRequiredIDs(s); err != nil {
		return err
	}
	if !IsRoleARN(s.text) {
		return s.errorf("is not the ARN of a role").WithRemedy("write it as arn:aws:iam::ACCOUNT:role/NAME")
	}
	return nil
}

// IsRoleARN reports whether text has the form of an IAM role's ARN.
func IsRoleARN(text string) bool {
	parsed, err := arn.Parse(text)
	name, isRole := strings.CutPrefix(parsed.Resource, "role/")
	return err == nil && parsed.Service == "iam" && isRole && name != "" && needsNoQuoting(text)
}
