package awsconfig

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"path/filepath"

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
