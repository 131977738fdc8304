package awsconfig

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/ini"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// profileRoot returns the credentials of p itself, or nil if it has none.
func (r *resolver) profileRoot(p profile, withVariables bool) Root {
	lookup := p.get
	if withVariables {
		lookup = func(name string) ini.Setting { return r.variableOrSetting(p, name) }
	}
	switch {
	case lookup("web_identity_token_file").Set:
		return r.webIdentity(lookup)
	case p.hasSSORole():
		if p.hasKeys() {
			r.note("the keys of profile %q are not used, because its SSO settings win", p.name)
		}
		return r.sso(p)
	case p.credentials.Get("aws_access_key_id").Set:
		return r.sectionKeys(p.name, p.credentials)
	case p.has("login_session"):
		return r.login(p)
	case p.has("credential_process"):
		return r.process(p)
	case p.config.Get("aws_access_key_id").Set:
		return r.sectionKeys(p.name, p.config)
	case p.hasKeys():
		r.failAlone(p.get("aws_secret_access_key"), "aws_access_key_id")
	}
	return nil
}

func (r *resolver) webIdentity(lookup func(name string) ini.Setting) WebIdentity {
	file, roleARN := lookup("web_identity_token_file"), lookup("role_arn")
	advice := "add role_arn beside it"
	if file.Path == "" {
		r.Reason, advice = file.Name+" is set", "set AWS_ROLE_ARN too"
	}
	if !roleARN.Set {
		r.fail(file.Errorf("is set, but no role is").WithRemedy("%s", advice))
	}
	r.asLine(file)
	return WebIdentity{Role: r.role(roleARN, lookup("role_session_name")), TokenFile: r.tokenFile(file)}
}

func (r *resolver) tokenFile(s ini.Setting) TokenFile {
	return TokenFile{Path: r.Env.ExpandHome(s.Text), NamedBy: s.String()}
}

func (r *resolver) login(p profile) ConsoleLogin {
	session, region := r.asID(p.get("login_session")), r.asRegion(p.get("region"))
	dir := r.awsPath("AWS_LOGIN_CACHE_DIRECTORY", filepath.Join("login", "cache"))
	return ConsoleLogin{Profile: p.name, Session: session, Region: region, TokenFile: r.loginFile(dir, sha256.New(), session)}
}

// loginFile returns the path that the AWS CLI keeps a login under.
func (r *resolver) loginFile(dir string, h hash.Hash, id string) string {
	if dir == "" {
		r.fail(token.ErrConfig.Errorf("AWS logins are kept in the home directory, and none is set").
			WithRemedy("set HOME, or USERPROFILE on Windows"))
	}
	h.Write([]byte(id))
	return filepath.Join(dir, fmt.Sprintf("%x.json", h.Sum(nil)))
}

// MaxRoles is the longest chain of roles that is followed.
const MaxRoles = 16

// roleChain follows source_profile from p to the root, and records the roles in
// order. visited holds the profiles that led to p.
func (r *resolver) roleChain(p profile, visited []string) (root Root) {
	role := r.profileRole(p)
	switch {
	case p.has("source_profile"):
		root = r.sourceRoot(p, append(visited, p.name))
	case p.has("credential_source"):
		root = r.credentialSource(p)
	default:
		r.fail(p.get("role_arn").Errorf("has no source of credentials in profile %q", p.name).
			WithRemedy("add source_profile, credential_source or web_identity_token_file"))
	}
	r.Roles = append(r.Roles, role)
	return root
}

func (r *resolver) sourceRoot(p profile, visited []string) Root {
	source := r.sourceProfile(p, visited)
	if slices.Contains(visited, source.name) && (source.name != p.name || !source.hasKeys()) {
		r.fail(p.get("source_profile").Errorf("creates a loop: %s -> %s", strings.Join(visited, " -> "), source.name).
			WithRemedy("end the chain at a profile that has credentials of its own"))
	}
	if r.err == nil && source.assumesRole() && !source.hasKeys() { // a source's keys win over its role
		return r.roleChain(source, visited)
	}
	root := r.profileRoot(source, false)
	if root == nil {
		r.failEmptySource(p)
	}
	return root
}

// sourceProfile returns the profile that the source_profile of p names.
func (r *resolver) sourceProfile(p profile, visited []string) profile {
	from := p.get("source_profile")
	source := r.profile(r.asLine(from))
	if !source.exists() {
		r.failNoProfile(from)
	}
	if len(visited) > MaxRoles {
		r.fail(from.Errorf("makes a chain longer than the limit of %d roles", MaxRoles).WithRemedy("shorten the chain"))
	}
	return source
}

func (r *resolver) failEmptySource(p profile) {
	from := p.get("source_profile")
	r.checkHeaders(from.Text)
	r.fail(from.Errorf("names profile %q, which holds no credentials", from.Text).
		WithRemedy("run: aws configure --profile %s", shellword.Join(from.Text)))
}

func (r *resolver) credentialSource(p profile) Root {
	source := p.get("credential_source")
	missing := func(what, remedy string) {
		r.fail(token.ErrLogin.Errorf("profile %q has credential_source = %s, but %s", p.name, source.Text, what).WithRemedy("%s", remedy))
	}
	switch source.Text {
	case "Environment":
		if id, _, _ := r.keyVariables(); !id.Set {
			missing("the environment holds no keys", "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
		}
		r.Notes = nil // the keys are used after all
		return r.environmentKeys()
	case "EcsContainer":
		root := r.container()
		if root == nil {
			missing("no variable names a credentials endpoint", "run it in a task or pod that has a role")
		}
		return root
	case "Ec2InstanceMetadata":
		if r.metadataDisabled() {
			missing("instance metadata is disabled", "unset AWS_EC2_METADATA_DISABLED")
		}
		return r.instance(p)
	}
	r.fail(source.Errorf("is not a known source").WithRemedy("use Environment, EcsContainer or Ec2InstanceMetadata"))
	return nil
}

func (r *resolver) role(roleARN, session ini.Setting) Role {
	if !isRoleARN(r.asID(roleARN)) {
		r.fail(roleARN.Errorf("is not the ARN of a role").WithRemedy("write it as arn:aws:iam::ACCOUNT:role/NAME"))
	}
	return Role{ARN: roleARN.Text, SessionName: cmp.Or(r.asOptionalID(session), defaultSessionName), Duration: defaultDuration}
}

func (r *resolver) profileRole(p profile) Role {
	if source := p.get("credential_source"); source.Text != "" && p.get("source_profile").Text != "" {
		r.fail(source.Errorf("and source_profile are both in profile %q", p.name).WithRemedy("remove one of the two"))
	}
	role := r.role(p.get("role_arn"), p.get("role_session_name"))
	role.ExternalID = r.asOptionalID(p.get("external_id"))
	role.MFASerial = r.asOptionalID(p.get("mfa_serial"))

	s := p.get("duration_seconds")
	seconds, err := strconv.ParseInt(s.Text, 10, 32)
	switch d := time.Duration(seconds) * time.Second; {
	case s.Text == "":
	case errors.Is(err, strconv.ErrSyntax):
		r.warn("%s is ignored, because it is not a number of seconds", s)
	case d > maxDuration:
		r.fail(s.Errorf("is more than STS allows").WithRemedy("give a whole number from %.0f to %.0f", minDuration.Seconds(), maxDuration.Seconds()))
	default:
		role.Duration = max(d, minDuration)
	}
	return role
}

// The rest has the order in which the AWS SDK for Go tries its sources, as
// aws-iam-authenticator does. The SDK's own config package cannot be used: it
// reads only the process's environment, and does not say what it chose.

// goSDKIdentity tries the environment first, unless a profile is given explicitly.
func (r *resolver) goSDKIdentity(p profile, explicit bool) Root {
	if explicit || !r.variable("AWS_WEB_IDENTITY_TOKEN_FILE").Set {
		return r.goSDKProfile(p, nil)
	}
	if p.assumesRole() {
		r.note("the role of profile %q is not used, because the web identity in the environment wins", p.name)
	}
	return r.webIdentity(func(name string) ini.Setting { return r.variableOrSetting(profile{}, name) })
}

// goSDKProfile returns the root that p leads to, and records the roles in order.
// Unlike the AWS CLI, the SDK assumes role_arn on top of whatever credentials the
// profile has, or else on top of the machine's.
func (r *resolver) goSDKProfile(p profile, visited []string) (root Root) {
	isSet := func(name string) bool { return p.get(name).Text != "" }
	keys := p.credentials
	if keys.Get("aws_access_key_id").Text == "" {
		keys = p.config
	}
	hasKeys, isSource := keys.Get("aws_access_key_id").Text != "", len(visited) > 0
	// An empty role_arn means none, unless the profile names a source for it. A
	// profile that is reached again gives its credentials, and not its role.
	namesSource := isSet("source_profile") || isSet("credential_source")
	hasRole := (isSet("role_arn") || namesSource && p.has("role_arn")) && !slices.Contains(visited, p.name)
	// The SDK refuses a web identity beside a source. The AWS CLI takes the former.
	usesSource := hasRole && !isSet("web_identity_token_file")

	switch {
	case r.err != nil: // which ends a chain that is too long
	case usesSource && isSet("source_profile") && (!isSource || !hasKeys):
		visited = append(visited, p.name)
		root = r.goSDKProfile(r.sourceProfile(p, visited), visited)
	case hasKeys:
		root = r.sectionKeys(p.name, keys)
	case usesSource && isSet("credential_source"):
		root = r.credentialSource(p)
	case isSet("web_identity_token_file"):
		return r.webIdentity(p.get)
	case isSet("sso_role_name") || isSet("sso_account_id"):
		root = r.sso(p)
	case isSet("login_session"):
		root = r.login(p)
	case isSet("credential_process"):
		root = r.process(p)
	case isSet("sso_session") || isSet("sso_start_url"):
		root = r.sso(p) // which names the setting that is missing
	case isSet("aws_secret_access_key"):
		r.failAlone(p.get("aws_secret_access_key"), "aws_access_key_id")
	case isSource:
		r.failEmptySource(r.profile(visited[len(visited)-1]))
	case isSet("credential_source"):
		r.failAlone(p.get("credential_source"), "role_arn")
	default:
		root = r.machineRoot(p)
	}
	if hasRole {
		r.Roles = append(r.Roles, r.profileRole(p))
	}
	return root
}
