package awsconfig

import (
	"cmp"
	"crypto/sha1"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/ini"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// DefaultSSOScope gives access to the user's accounts, and a refresh token.
const DefaultSSOScope = "sso:account:access"

// LoginName names the login that the role comes from, which other roles may share.
func (s SSO) LoginName() string {
	if s.Session == "" {
		return s.StartURL
	}
	return fmt.Sprintf("sso-session %q", s.Session)
}

// IsPortal reports whether startURL is that of s, apart from what a browser adds.
func (s SSO) IsPortal(startURL string) bool {
	return strings.EqualFold(cleanStartURL(startURL), cleanStartURL(s.StartURL))
}

// LoginRemedy gives the commands that start the login.
func (s SSO) LoginRemedy() string {
	flag := shellword.Join("--profile", s.Profile)
	if s.Profile == "" {
		flag = shellword.Join("--sso-session", s.Session)
	}
	return "run: kube-cloud-auth login " + flag + "; or run: aws sso login " + flag
}

// useSSORole reads no profile, so the result does not depend on which one is current.
func (r *resolver) useSSORole() {
	r.fail(r.readFiles())
	root := r.ssoSession(r.Config.SSOSession)
	root.AccountID, root.RoleName = r.Config.SSOAccount, r.Config.SSORole
	r.Root, r.Roles = root, r.Config.AllRoles()
	r.Reason = "the sso-session, the account and the role are given explicitly"
	r.resolveNetwork(profile{})
}

func (r *resolver) ssoSession(name string) SSO {
	session, _, _ := r.section(r.configFile, ssoSessionKind, name)
	startURL, region := session.Get("sso_start_url"), session.Get("sso_region")
	switch {
	case session == nil:
		remedy := "run: kube-cloud-auth login --start-url URL --sso-region REGION --sso-session " + shellword.Join(name)
		if names := sectionNames(r.configFile, ssoSessionKind); len(names) > 0 {
			remedy = "use one of: " + list(names)
		}
		r.fail(token.ErrConfig.Errorf("the AWS config file has no sso-session %q", name).WithRemedy("%s", remedy))
	case !startURL.Set || !region.Set:
		r.fail(token.ErrConfig.Errorf("the sso-session %q needs both sso_start_url and sso_region", name).
			WithRemedy("add them to its section in %s", r.configFile.Path))
		return SSO{}
	}
	r.asLine(region)
	return r.newSSO(name, r.asLine(startURL), r.asRegion(region), session)
}

// newSSO takes no name and no session for a legacy profile.
func (r *resolver) newSSO(name, startURL, region string, session ini.Settings) SSO {
	return SSO{
		Session:   name,
		StartURL:  startURL,
		Region:    region,
		Scopes:    strings.Fields(strings.ReplaceAll(session.Get("sso_registration_scopes").Text, ",", " ")),
		TokenFile: r.loginFile(underHome(r.Env, ".aws", "sso", "cache"), sha1.New(), cmp.Or(name, startURL)),
	}
}

func (r *resolver) sso(p profile) SSO {
	root, session := r.ssoPortal(p)
	root.AccountID = r.asID(r.ssoSetting(p, session, "sso_account_id"))
	root.RoleName = r.asID(r.ssoSetting(p, session, "sso_role_name"))
	return root
}

// ssoPortal returns the part of a profile's SSO settings that a login needs.
func (r *resolver) ssoPortal(p profile) (_ SSO, session ini.Settings) {
	name := p.get("sso_session")
	session = r.namedSection(ssoSessionKind, name)
	startURL := r.ssoSetting(p, session, "sso_start_url").Text
	region := r.asRegion(r.ssoSetting(p, session, "sso_region"))
	root := r.newSSO(name.Text, startURL, region, session)
	root.Profile = p.name
	return root, session
}

// ssoSetting returns a setting that the profile or its sso-session must have.
func (r *resolver) ssoSetting(p profile, session ini.Settings, name string) ini.Setting {
	own, shared := p.get(name), session.Get(name)
	switch {
	case !own.Set && !shared.Set:
		present := p.get("sso_role_name").Or(p.get("sso_account_id")).Or(p.get("sso_session")).Or(p.get("sso_start_url"))
		r.fail(present.Errorf("needs %s too, which profile %q lacks", name, p.name).
			WithRemedy("run: aws configure sso --profile %s", shellword.Join(p.name)))
	case own.Set && shared.Set && own.Text != shared.Text:
		r.fail(own.Errorf("differs from that of the sso-session, on line %d", shared.Line).WithRemedy("remove it from the profile"))
	}
	r.asLine(own.Or(shared))
	return own.Or(shared)
}

// CacheFiles returns the JSON files in one of the AWS CLI's caches: "sso", "login" or "cli".
func CacheFiles(env environ.Env, cache string) (paths []string) {
	dir := underHome(env, ".aws", cache, "cache")
	entries, _ := os.ReadDir(dir) // it is missing until first used
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".json") {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths
}

// ResolveSSOLogin is [Resolve] for an identity that must start from an SSO login.
// It also takes a profile that names a portal but no role, as `aws sso login` does.
func ResolveSSOLogin(cfg Config, memo *safefile.Memo) (Resolved, error) {
	resolved, err := Resolve(cfg, memo)
	if _, ok := resolved.Root.(SSO); ok {
		return resolved, nil
	}
	r := newResolver(cfg, memo)
	r.fail(r.readFiles())
	p, _ := r.currentProfile()
	r.resolveNetwork(p)
	r.Root, _ = r.ssoPortal(p)
	if r.err == nil && cfg.SSOSession == "" && !p.hasSSORole() {
		return r.Resolved, nil
	}

	switch root := resolved.Root.(type) {
	case nil:
		return Resolved{}, err
	case ConsoleLogin:
		return Resolved{}, token.ErrConfig.Errorf("profile %q uses a console login, which needs the AWS CLI", root.Profile).
			WithRemedy("run: aws login --profile %s, or aws logout", shellword.Join(root.Profile))
	}
	cause := fmt.Sprint("the identity is ", resolved.Root)
	if instance, ok := resolved.Root.(Instance); ok && instance.LastResort {
		cause = "no profile or sso-session is chosen"
	}
	return Resolved{}, token.ErrConfig.Errorf("there is no SSO login to use: %s", cause).
		WithRemedy("pass --profile, --sso-session or --context; for a first login, pass --start-url and --sso-region")
}

// ResolveSSOSession is [ResolveSSOLogin] for a session from [NewSSOSession].
func ResolveSSOSession(cfg Config, session SSO) (Resolved, error) {
	r := newResolver(cfg, nil)
	r.Root = session
	r.resolveNetwork(profile{})
	return r.Resolved, r.err
}
