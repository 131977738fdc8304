package awsconfig

import (
	"cmp"
	"errors"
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

// roleChain follows source_profile from p to the root, and records the roles in
// order. visited holds the profiles that led to p.
func (r *resolver) roleChain(p profile, visited []string) (Root, error) {
	role, err := r.profileRole(p)
	if err != nil {
		return nil, err
	}
	var root Root
	switch {
	case p.has("source_profile"):
		root, err = r.sourceRoot(p, append(visited, p.name))
	case p.has("credential_source"):
		root, err = r.credentialSource(p, p.get("credential_source"))
	default:
		err = p.get("role_arn").errorf("has no source of credentials in profile %q", p.name).
			WithRemedy("add source_profile, credential_source or web_identity_token_file")
	}
	r.result.Roles = append(r.result.Roles, role)
	return root, err
}

func (r *resolver) sourceRoot(p profile, visited []string) (Root, error) {
	from := p.get("source_profile")
	source, err := r.sourceProfile(from, visited)
	switch {
	case err != nil:
		return nil, err
	case slices.Contains(visited, source.name) && (source.name != p.name || !source.hasKeys()):
		return nil, from.errorf("creates a loop: %s -> %s", strings.Join(visited, " -> "), source.name).
			WithRemedy("end the chain at a profile that has credentials of its own")
	case source.assumesRole() && !source.hasKeys(): // a source's keys win over its role
		return r.roleChain(source, visited)
	}
	root, err := r.profileRoot(source, false)
	if root == nil && err == nil {
		err = r.errEmptySource(from)
	}
	return root, err
}

// sourceProfile returns the profile that a source_profile setting names.
func (r *resolver) sourceProfile(from setting, visited []string) (profile, error) {
	if err := checkNotEmpty(from); err != nil {
		return profile{}, err
	}
	source, err := r.profile(from.text)
	switch {
	case err == nil && !source.exists():
		err = r.files.noSuchProfile(from.text, from.location())
	case err == nil && len(visited) > MaxRoles:
		err = from.errorf("makes a chain longer than the limit of %d roles", MaxRoles).WithRemedy("shorten the chain")
	}
	return source, err
}

func (r *resolver) errEmptySource(from setting) error {
	return cmp.Or[error](r.files.misspeltHeader(from.text), from.errorf("names profile %q, which holds no credentials", from.text).
		WithRemedy("run: aws configure --profile %s", shellword.Join(from.text)))
}

func (r *resolver) credentialSource(p profile, source setting) (Root, error) {
	missing := func(what, remedy string) error {
		return token.ErrLogin.Errorf("profile %q has credential_source = %s, but %s", p.name, source.text, what).WithRemedy("%s", remedy)
	}
	switch source.text {
	case "Environment":
		if id, _, _ := r.keyVariables(); !id.set {
			return nil, missing("the environment holds no keys", "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
		}
		r.result.Notes = nil // the keys are used after all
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

func (r *resolver) profileRole(p profile) (Role, error) {
	if source := p.get("credential_source"); source.text != "" && p.get("source_profile").text != "" {
		return Role{}, source.errorf("and source_profile are both in profile %q", p.name).WithRemedy("remove one of the two")
	}
	roleARN, session, externalID, serial := p.get("role_arn"), p.get("role_session_name"), p.get("external_id"), p.get("mfa_serial")
	if err := cmp.Or(checkRoleARN(roleARN), checkIDs(session, externalID, serial)); err != nil {
		return Role{}, err
	}
	duration, err := r.sessionDuration(p.get("duration_seconds"))
	return Role{
		ARN:         roleARN.text,
		ExternalID:  externalID.text,
		SessionName: cmp.Or(session.text, DefaultSessionName),
		MFASerial:   serial.text,
		Duration:    duration,
	}, err
}

func (r *resolver) sessionDuration(s setting) (time.Duration, error) {
	seconds, err := strconv.ParseInt(s.text, 10, 32)
	switch d := time.Duration(seconds) * time.Second; {
	case s.text == "":
		return DefaultDuration, nil
	case errors.Is(err, strconv.ErrSyntax):
		r.warn("%s is ignored, because it is not a number of seconds", s.location())
		return DefaultDuration, nil
	case d <= MaxDuration:
		return max(d, MinDuration), nil
	}
	return 0, s.errorf("is more than STS allows").WithRemedy("give a whole number from %.0f to %.0f", MinDuration.Seconds(), MaxDuration.Seconds())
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
