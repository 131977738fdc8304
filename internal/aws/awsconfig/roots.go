package awsconfig

import (
	"cmp"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/words"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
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
	case p.has("sso_role_name") || p.has("sso_account_id"):
		if p.hasKeys() {
			r.note("the keys of profile %q are not used, because its SSO settings win", p.name)
		}
		return r.sso(p)
	case p.credentials.get("aws_access_key_id").set:
		return sectionKeys(p.name, p.credentials)
	case p.has("login_session"):
		return r.login(p)
	case p.has("credential_process"):
		return r.process(p)
	case p.config.get("aws_access_key_id").set:
		return sectionKeys(p.name, p.config)
	case p.hasKeys():
		return nil, p.get("aws_secret_access_key").errorf("has no aws_access_key_id beside it").WithRemedy("add one, or remove the secret")
	}
	return nil, nil
}

func sectionKeys(profileName string, s section) (Root, error) {
	session := s.get("aws_security_token") // the older name
	if session.text == "" {
		session = s.get("aws_session_token")
	}
	return keys(fmt.Sprintf("profile %q", profileName), s.get("aws_access_key_id"), s.get("aws_secret_access_key"), session)
}

func (r *resolver) environmentKeys() (Root, error) {
	k, err := keys("the environment",
		r.variable("AWS_ACCESS_KEY_ID"), r.variable("AWS_SECRET_ACCESS_KEY"), r.variable("AWS_SECURITY_TOKEN", "AWS_SESSION_TOKEN"))
	if expiry := r.variable("AWS_CREDENTIAL_EXPIRATION"); expiry.set && err == nil {
		var ok bool
		if k.Expiry, ok = ParseTime(expiry.text); !ok {
			err = expiry.errorf("is not a time with a zone").WithRemedy("write it as 2030-01-31T12:00:00Z")
		}
	}
	return k, err
}

func keys(from string, id, secret, session setting) (Keys, error) {
	if !secret.set {
		return Keys{}, id.errorf("has no %s beside it", secret.name).WithRemedy("set both, or neither")
	}
	err := cmp.Or(checkRequiredIDs(id, secret), checkIDs(session))
	return Keys{ID: id.text, Secret: secret.text, SessionToken: session.text, From: from}, err
}

func (r *resolver) webIdentity(file, roleARN, session setting) (Root, error) {
	if !roleARN.set {
		return nil, file.errorf("is set, but no role is").WithRemedy("set role_arn in the profile, or AWS_ROLE_ARN")
	}
	if file.file == nil {
		r.setup.Reason = file.name + " is set"
	}
	return WebIdentity{
		Role:      Role{ARN: roleARN.text, SessionName: cmp.Or(session.text, DefaultSessionName), Duration: DefaultDuration},
		TokenFile: r.tokenFile(file),
	}, cmp.Or(checkNotEmpty(file), checkRoleARN(roleARN), checkIDs(session))
}

func (r *resolver) tokenFile(s setting) TokenFile {
	return TokenFile{Path: r.env.ExpandHome(s.text), NamedBy: s.location()}
}

func (r *resolver) sso(p profile) (Root, error) {
	sessionName := p.get("sso_session")
	var session section
	if sessionName.set {
		var err error
		if session, err = r.files.named("sso-session", sessionName); err != nil {
			return nil, err
		}
	}
	startURL, err1 := ssoSetting(p, session, "sso_start_url")
	region, err2 := ssoSetting(p, session, "sso_region")
	account, err3 := ssoSetting(p, session, "sso_account_id")
	role, err4 := ssoSetting(p, session, "sso_role_name")
	if err := cmp.Or(err1, err2, err3, err4, checkRegion(region), checkIDs(account, role)); err != nil {
		return nil, err
	}

	name := sha1.Sum([]byte(sessionName.or(startURL).text))
	path := underHome(r.env, ".aws", "sso", "cache", hex.EncodeToString(name[:])+".json")
	if path == "" {
		return nil, errNoHome(p)
	}
	return SSO{Profile: p.name, Region: region.text, AccountID: account.text, RoleName: role.text, TokenFile: path, Renewable: sessionName.set}, nil
}

// ssoSetting returns a setting that the profile or its sso-session must have.
func ssoSetting(p profile, session section, name string) (setting, error) {
	own, shared := p.get(name), session.get(name)
	switch {
	case !own.set && !shared.set:
		return own, p.get("sso_role_name").or(p.get("sso_account_id")).errorf("needs %s too, which profile %q lacks", name, p.name).
			WithRemedy("run: aws configure sso --profile %s", shellword.Join(p.name))
	case own.set && shared.set && own.text != shared.text:
		return own, own.errorf("differs from that of the sso-session, on line %d", shared.line).WithRemedy("remove it from the profile")
	}
	return own.or(shared), checkNotEmpty(own, shared)
}

func (r *resolver) login(p profile) (Root, error) {
	session, region := p.get("login_session"), p.get("region")
	if err := cmp.Or(checkRequiredIDs(session), checkRegion(region)); err != nil {
		return nil, err
	}
	dir := awsPath(r.env, "AWS_LOGIN_CACHE_DIRECTORY", filepath.Join("login", "cache"))
	if dir == "" {
		return nil, errNoHome(p)
	}
	name := sha256.Sum256([]byte(session.text))
	return Login{Profile: p.name, Session: session.text, Region: region.text, TokenFile: filepath.Join(dir, hex.EncodeToString(name[:])+".json")}, nil
}

func errNoHome(p profile) error {
	return token.ErrConfig.Errorf("the login of profile %q is kept in the home directory, and none is set", p.name).
		WithRemedy("set HOME, or USERPROFILE on Windows")
}

func (r *resolver) process(p profile) (Root, error) {
	command := p.get("credential_process")
	split := words.Posix
	if runtime.GOOS == "windows" {
		split = words.Windows
	}
	argv, err := splitCommand(command, split)
	if err != nil {
		return nil, err
	}
	argv[0] = r.env.ExpandHome(argv[0])
	if len(argv) == 1 && strings.Contains(argv[0], " ") {
		// The usual error would quote the name, and this one may hold arguments.
		if _, err := child.LookPath(r.env, argv[0]); err != nil {
			return nil, command.errorf("is quoted as a whole, and no program has that name").
				WithRemedy("quote only the program's path, and check that it is installed")
		}
	}
	return Process{Profile: p.name, Argv: argv, Where: fmt.Sprintf("%s, line %d", command.file.Path, command.line)}, nil
}

// splitCommand drops a trailing comment, which the AWS CLI would pass as arguments.
func splitCommand(command setting, split func(string) ([]words.Word, error)) ([]string, error) {
	parts, err := split(command.raw)
	var argv []string
	for _, word := range parts {
		if !strings.ContainsRune("#;", rune(command.raw[word.Start])) {
			argv = append(argv, word.Text)
			continue
		}
		if len(word.Text) > 1 || strings.Contains(command.raw[word.Start:], "\n") {
			return nil, command.errorf("has a word that could be an argument or a comment").
				WithRemedy("quote the argument, or move the comment to a line of its own")
		}
		err = nil // it was in the comment
		break
	}
	switch {
	case err != nil:
		return nil, command.errorf("cannot be split into arguments: %v", err).WithRemedy("correct its quoting")
	case len(argv) == 0 || argv[0] == "":
		return nil, command.errorf("has no value").WithRemedy("give it a command, or remove the line")
	}
	return argv, nil
}
