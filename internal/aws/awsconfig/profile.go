package awsconfig

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// profileRoot returns the credentials of p itself, or nil if it has none.
func (r *resolver) profileRoot(p profile, withVariables bool) (Root, error) {
	lookup := func(variable, name string) setting {
		if withVariables {
			return r.variable(variable).or(p.get(name))
		}
		return p.get(name)
	}
	switch file := lookup("AWS_WEB_IDENTITY_TOKEN_FILE", "web_identity_token_file"); {
	case file.set:
		return r.webIdentity(file, lookup("AWS_ROLE_ARN", "role_arn"), lookup("AWS_ROLE_SESSION_NAME", "role_session_name"))
	case p.hasSSORole():
		if p.hasKeys() {
			r.note("the keys of profile %q are not used, because its SSO settings win", p.name)
		}
		return r.sso(p)
	case p.credentials.get("aws_access_key_id").set:
		return r.sectionKeys(p.name, p.credentials)
	case p.has("login_session"):
		return r.login(p)
	case p.has("credential_process"):
		return r.process(p)
	case p.config.get("aws_access_key_id").set:
		return r.sectionKeys(p.name, p.config)
	case p.hasKeys():
		return nil, errSecretWithoutID(p)
	}
	return nil, nil
}

func errSecretWithoutID(p profile) error {
	return p.get("aws_secret_access_key").errorf("has no aws_access_key_id beside it").WithRemedy("add one, or remove the secret")
}

func (r *resolver) webIdentity(file, roleARN, session setting) (Root, error) {
	advice := "add role_arn beside it"
	if file.file == nil {
		r.result.Reason, advice = file.name+" is set", "set AWS_ROLE_ARN too"
	}
	if !roleARN.set {
		return nil, file.errorf("is set, but no role is").WithRemedy("%s", advice)
	}
	return WebIdentity{
		Role:      Role{ARN: roleARN.text, SessionName: cmp.Or(session.text, DefaultSessionName), Duration: DefaultDuration},
		TokenFile: r.tokenFile(file),
	}, cmp.Or(checkNotEmpty(file), checkRoleARN(roleARN), checkIDs(session))
}

func (r *resolver) tokenFile(s setting) TokenFile {
	return TokenFile{Path: r.env.ExpandHome(s.text), NamedBy: s.location()}
}

func (r *resolver) login(p profile) (Root, error) {
	session, region := p.get("login_session"), p.get("region")
	if err := cmp.Or(checkRequiredIDs(session), checkRegion(region)); err != nil {
		return nil, err
	}
	dir := awsPath(r.env, "AWS_LOGIN_CACHE_DIRECTORY", filepath.Join("login", "cache"), r.cfg.GoSDKChain)
	if dir == "" {
		return nil, errNoHome()
	}
	name := sha256.Sum256([]byte(session.text))
	return ConsoleLogin{Profile: p.name, Session: session.text, Region: region.text, TokenFile: filepath.Join(dir, hex.EncodeToString(name[:])+".json")}, nil
}

func errNoHome() error {
	return token.ErrConfig.Errorf("AWS logins are kept in the home directory, and none is set").
		WithRemedy("set HOME, or USERPROFILE on Windows")
}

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

// This file has the order in which the AWS SDK for Go tries its sources, as
// aws-iam-authenticator does. The SDK's own config package cannot be used: it
// reads only the process's environment, and does not say what it chose.

// goSDKIdentity tries the environment first, unless a profile is given explicitly.
func (r *resolver) goSDKIdentity(p profile, explicit bool) (Root, error) {
	if file := r.variable("AWS_WEB_IDENTITY_TOKEN_FILE"); file.set && !explicit {
		if p.assumesRole() {
			r.note("the role of profile %q is not used, because the web identity in the environment wins", p.name)
		}
		return r.webIdentity(file, r.variable("AWS_ROLE_ARN"), r.variable("AWS_ROLE_SESSION_NAME"))
	}
	return r.goSDKProfile(p, nil)
}

// goSDKProfile returns the root that p leads to, and records the roles in order.
// Unlike the AWS CLI, the SDK assumes role_arn on top of whatever credentials the
// profile has, or else on top of the machine's.
func (r *resolver) goSDKProfile(p profile, visited []string) (root Root, err error) {
	isSet := func(name string) bool { return p.get(name).text != "" }
	keys := p.credentials
	if keys.get("aws_access_key_id").text == "" {
		keys = p.config
	}
	hasKeys, isSource := keys.get("aws_access_key_id").text != "", len(visited) > 0
	// An empty role_arn means none, unless the profile names a source for it. A
	// profile that is reached again gives its credentials, and not its role.
	namesSource := isSet("source_profile") || isSet("credential_source")
	hasRole := (isSet("role_arn") || namesSource && p.has("role_arn")) && !slices.Contains(visited, p.name)
	// The SDK refuses a web identity beside a source. The AWS CLI takes the former.
	usesSource := hasRole && !isSet("web_identity_token_file")

	switch {
	case usesSource && isSet("source_profile") && (!isSource || !hasKeys):
		visited = append(visited, p.name)
		var source profile
		if source, err = r.sourceProfile(p.get("source_profile"), visited); err == nil {
			root, err = r.goSDKProfile(source, visited)
		}
	case hasKeys:
		root, err = r.sectionKeys(p.name, keys)
	case usesSource && isSet("credential_source"):
		root, err = r.credentialSource(p, p.get("credential_source"))
	case isSet("web_identity_token_file"):
		return r.webIdentity(p.get("web_identity_token_file"), p.get("role_arn"), p.get("role_session_name"))
	case isSet("sso_role_name") || isSet("sso_account_id"):
		root, err = r.sso(p)
	case isSet("login_session"):
		root, err = r.login(p)
	case isSet("credential_process"):
		root, err = r.process(p)
	case isSet("sso_session") || isSet("sso_start_url"):
		root, err = r.sso(p) // which names the setting that is missing
	case isSet("aws_secret_access_key"):
		err = errSecretWithoutID(p)
	case isSource:
		from, _ := r.files.profile(visited[len(visited)-1])
		err = r.errEmptySource(from.get("source_profile"))
	case isSet("credential_source"):
		err = p.get("credential_source").errorf("has no role_arn beside it").WithRemedy("add one, or remove the line")
	default:
		root, err = r.machineRoot(p)
	}
	if err != nil || !hasRole {
		return root, err
	}
	role, err := r.profileRole(p)
	r.result.Roles = append(r.result.Roles, role)
	return root, err
}
