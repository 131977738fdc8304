package awsconfig

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/ini"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// NewSSOSession returns the sso-session for a portal, and whether the config file has
// it already. The name defaults to that of the portal's session, or else to the first
// label of the URL's host. A session of that name with other settings is an error.
func NewSSOSession(env environ.Env, name, startURL, region string) (_ SSO, exists bool, err error) {
	startURL = cleanStartURL(startURL)
	// Anything else would not be safe to write in the config file.
	label := regexp.MustCompile(`^https://([\w-]+)[\w.:/~-]*$`).FindStringSubmatch(startURL)
	switch {
	case label == nil:
		return SSO{}, false, token.ErrConfig.Errorf("the start URL is not a plain https URL").
			WithRemedy("give your access portal's URL, such as https://acme.awsapps.com/start")
	case !IsRegion(region) || region == GlobalRegion:
		return SSO{}, false, token.ErrConfig.Errorf("%.100q is not the name of a region", region).
			WithRemedy("give the region of your IAM Identity Center, such as eu-west-1")
	}
	r, err := readAsCLI(nil, env)
	if err != nil {
		return SSO{}, false, err
	}
	names := sectionNames(r.configFile, ssoSessionKind)
	probe := *r // a mistake in another session does not matter
	existing := slices.DeleteFunc(slices.Clone(names), func(other string) bool { return !probe.ssoSession(other).IsPortal(startURL) })
	if name == "" && len(existing) > 0 && !slices.Contains(existing, label[1]) {
		name = existing[len(existing)-1]
	}
	name = cmp.Or(name, label[1])
	if slices.Contains(names, name) {
		old := r.ssoSession(name)
		if !old.IsPortal(startURL) || old.Region != region {
			r.fail(token.ErrConfig.Errorf("the sso-session %q already exists, for %s in %s", name, old.StartURL, old.Region).
				WithRemedy("choose another name with --sso-session, or edit %s", r.configFile.Path))
		}
		return old, true, r.err
	}
	if !regexp.MustCompile(`^\w[\w.@+-]{0,63}$`).MatchString(name) {
		return SSO{}, false, token.ErrConfig.Errorf("%.100q cannot name a new sso-session", name).
			WithRemedy("pass --sso-session with up to 64 letters, digits and _.@+-")
	}
	session := r.newSSO(name, startURL, region, nil)
	return session, false, r.err
}

// cleanStartURL drops what a browser's address bar adds, such as "/#/?tab=accounts".
func cleanStartURL(text string) string {
	text, _, _ = strings.Cut(strings.TrimSpace(text), "#")
	text, _, _ = strings.Cut(text, "?")
	return strings.TrimRight(text, "/")
}

// SetSSORegion writes the region of s on the lines of the config file that give that
// login's region, as the AWS CLI does when a portal has moved.
func SetSSORegion(env environ.Env, s SSO) error {
	r, filesErr := readAsCLI(nil, env)
	path := r.configFile.Path
	data, err := os.ReadFile(path)
	if err = cmp.Or(filesErr, err); err == nil {
		lines := strings.SplitAfter(safefile.DecodeText(data), "\n")
		replaceIn := func(section ini.Settings) {
			if old := section.Get("sso_region"); old.Text != "" && old.Line <= len(lines) {
				lines[old.Line-1] = strings.Replace(lines[old.Line-1], old.Text, s.Region, 1)
			}
		}
		session, _, _ := r.section(r.configFile, ssoSessionKind, s.Session)
		replaceIn(session)
		for _, name := range r.profileNames() {
			if p := r.profile(name); p.usesLogin(s) {
				replaceIn(p.config)
			}
		}
		mark, encode := safefile.Encoding(data)
		err = safefile.Overwrite(path, append(mark, encode(strings.Join(lines, ""))...))
	}
	if err != nil {
		return token.ErrConfig.Errorf("the login is saved, but its region is not: %w", err).WithRemedy("set sso_region = %s in %s", s.Region, path)
	}
	return nil
}

func (p profile) usesLogin(s SSO) bool {
	return p.get("sso_session").Or(p.get("sso_start_url")).Text == cmp.Or(s.Session, s.StartURL)
}

// RolesFromLogin returns the ARNs of the roles that profiles assume with credentials
// from the login of s, or from a helper, which may use that login too.
func RolesFromLogin(env environ.Env, s SSO) (arns []string) {
	r, _ := readAsCLI(nil, env) // a broken file has no profiles
	for _, name := range r.profileNames() {
		p := r.profile(name)
		role := p.get("role_arn")
		for i := 0; i < MaxRoles && p.has("source_profile"); i++ {
			p = r.profile(p.get("source_profile").Text)
		}
		if role.Set && (p.usesLogin(s) || p.has("credential_process")) {
			arns = append(arns, role.Text)
		}
	}
	return arns
}

// AddSSOSession appends a session from [NewSSOSession] to the config file, unless
// another command has just done so. It changes no byte that is already there.
func AddSSOSession(ctx context.Context, env environ.Env, s SSO) error {
	path := ConfigPath(env)
	header := "[sso-session " + s.Session + "]"
	cannotAdd := func(err error) error {
		return token.ErrConfig.Errorf("cannot add the sso-session: %w", err).
			WithRemedy("add %s to %s yourself, with sso_start_url = %s and sso_region = %s", header, path, s.StartURL, s.Region)
	}
	_ = os.MkdirAll(filepath.Dir(path), 0o700) // opening the file reports a failure
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return cannotAdd(err)
	}
	defer file.Close()
	if unlock, _, err := safefile.LockExisting(ctx, path); err == nil {
		defer unlock()
	}
	if _, exists, err := NewSSOSession(env, s.Session, s.StartURL, s.Region); exists || err != nil {
		return err
	}
	old, err := os.ReadFile(path)
	if err != nil {
		return cannotAdd(err)
	}
	section := fmt.Sprintf("%s\nsso_start_url = %s\nsso_region = %s\nsso_registration_scopes = %s\n", header, s.StartURL, s.Region, DefaultSSOScope)
	if _, err := file.Write(inStyleOf(old, section)); err != nil {
		_ = os.Truncate(path, int64(len(old))) // half a section would break every profile
		return cannotAdd(err)
	}
	return file.Sync()
}

// inStyleOf gives section the line endings and the encoding of the file that it follows.
func inStyleOf(file []byte, section string) []byte {
	if len(file) > 0 {
		section = "\n" + section
	}
	if bytes.ContainsRune(file, '\r') {
		section = strings.ReplaceAll(section, "\n", "\r\n")
	}
	_, encode := safefile.Encoding(file)
	return encode(section)
}
