package awsconfig

import (
	"cmp"
	"crypto/sha1"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// SSOSessionNames returns the sorted names of the user's sso-sessions.
func SSOSessionNames(memo *safefile.Memo, env environ.Env) ([]string, error) {
	f, err := readFiles(memo, env, false)
	if err != nil {
		return nil, err
	}
	return f.ssoSessionNames(), nil
}

func (f files) ssoSessionNames() []string {
	return slices.Compact(slices.Sorted(slices.Values(sectionNames(f.config, nameOfKind("sso-session")))))
}

func (r *resolver) ssoSession(name string) (SSO, error) {
	s, err := findSection(r.files.config, nameOfKind("sso-session"), name)
	if err != nil {
		return SSO{}, err
	}
	if !s.exists() {
		missing := token.ErrConfig.Errorf("the AWS config file has no sso-session %q", name)
		if names := r.files.ssoSessionNames(); len(names) > 0 {
			return SSO{}, missing.WithRemedy("use one of: %s", list(names))
		}
		return SSO{}, missing.WithRemedy("run: kube-cloud-auth login --start-url URL --sso-region REGION --sso-session %s", shellword.Join(name))
	}
	startURL, region := s.get("sso_start_url"), s.get("sso_region")
	if !startURL.set || !region.set {
		return SSO{}, token.ErrConfig.Errorf("the sso-session %q needs both sso_start_url and sso_region", name).
			WithRemedy("add them to its section in %s", s.file.Path)
	}
	path, err := r.ssoTokenFile(name)
	return SSO{Session: name, StartURL: startURL.text, Region: region.text, Scopes: ssoScopes(s), TokenFile: path, Renewable: true},
		cmp.Or(checkNotEmpty(startURL, region), checkRegion(region), err)
}

// ssoFromConfig returns the role that the configuration selects without a profile.
func (r *resolver) ssoFromConfig() (Root, error) {
	r.result.Reason = "the sso-session, the account and the role are given explicitly"
	root, err := r.ssoSession(r.cfg.SSOSession)
	root.AccountID, root.RoleName = r.cfg.SSOAccount, r.cfg.SSORole
	return root, err
}

func (p profile) hasSSORole() bool { return p.has("sso_role_name") || p.has("sso_account_id") }

func (r *resolver) sso(p profile) (Root, error) {
	root, session, err := r.ssoPortal(p)
	account, err1 := ssoSetting(p, session, "sso_account_id")
	role, err2 := ssoSetting(p, session, "sso_role_name")
	root.AccountID, root.RoleName = account.text, role.text
	return root, cmp.Or(err, err1, err2, checkIDs(account, role))
}

// ssoPortal returns the part of a profile's SSO settings that a login needs.
func (r *resolver) ssoPortal(p profile) (_ SSO, session section, err error) {
	name := p.get("sso_session")
	if name.set {
		if session, err = r.files.named("sso-session", name); err != nil {
			return SSO{}, section{}, err
		}
	}
	startURL, err1 := ssoSetting(p, session, "sso_start_url")
	region, err2 := ssoSetting(p, session, "sso_region")
	path, err3 := r.ssoTokenFile(name.or(startURL).text)
	return SSO{
		Profile: p.name, Session: name.text, StartURL: startURL.text, Region: region.text, Scopes: ssoScopes(session), TokenFile: path,
		Renewable: name.set,
	}, session, cmp.Or(err1, err2, checkRegion(region), err3)
}

// ssoSetting returns a setting that the profile or its sso-session must have.
func ssoSetting(p profile, session section, name string) (setting, error) {
	own, shared := p.get(name), session.get(name)
	switch {
	case !own.set && !shared.set:
		present := p.get("sso_role_name").or(p.get("sso_account_id")).or(p.get("sso_session")).or(p.get("sso_start_url"))
		return own, present.errorf("needs %s too, which profile %q lacks", name, p.name).
			WithRemedy("run: aws configure sso --profile %s", shellword.Join(p.name))
	case own.set && shared.set && own.text != shared.text:
		return own, own.errorf("differs from that of the sso-session, on line %d", shared.line).WithRemedy("remove it from the profile")
	}
	return own.or(shared), checkNotEmpty(own, shared)
}

func ssoScopes(session section) []string {
	return strings.Fields(strings.ReplaceAll(session.get("sso_registration_scopes").text, ",", " "))
}

// CacheFiles returns the JSON files in one of the AWS CLI's caches: "sso", "login" or "cli".
func CacheFiles(env environ.Env, cache string) (paths []string) {
	if env.Home() == "" {
		return nil
	}
	dir := underHome(env, ".aws", cache, "cache")
	entries, _ := os.ReadDir(dir) // it is missing until first used
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".json") {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths
}

// ssoTokenFile takes the name of an sso-session, or the start URL of a legacy profile.
func (r *resolver) ssoTokenFile(id string) (string, error) {
	if r.env.Home() == "" {
		return "", errNoHome()
	}
	return underHome(r.env, ".aws", "sso", "cache", fmt.Sprintf("%x.json", sha1.Sum([]byte(id)))), nil
}
