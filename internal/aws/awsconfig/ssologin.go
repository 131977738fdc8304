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

// ResolveSSOLogin is [Resolve] for an identity that must start from an SSO login.
// It also takes a profile that names a portal but no role, as `aws sso login` does.
func ResolveSSOLogin(cfg Config, memo *safefile.Memo) (Resolved, error) {
	resolved, err := Resolve(cfg, memo)
	if _, ok := resolved.Root.(SSO); ok {
		return resolved, nil
	}
	if r := newResolver(cfg, memo); cfg.SSOSession == "" && r.usePortalOfProfile() {
		return r.result, nil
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

func (r *resolver) usePortalOfProfile() (ok bool) {
	var err error
	if r.files, err = readFiles(r.memo, r.env, false); err != nil {
		return false
	}
	p, err := r.profile(cmp.Or(r.cfg.Profile, r.env.Get("AWS_PROFILE", "AWS_DEFAULT_PROFILE"), defaultProfile))
	if err != nil || p.hasSSORole() || r.resolveNetwork(p) != nil {
		return false
	}
	r.result.Root, _, err = r.ssoPortal(p)
	return err == nil
}

// ResolveSSOSession is [ResolveSSOLogin] for a session from [NewSSOSession].
func ResolveSSOSession(cfg Config, session SSO) (Resolved, error) {
	r := newResolver(cfg, nil)
	r.result.Root = session
	err := r.resolveNetwork(profile{})
	return r.result, err
}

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
	r := &resolver{env: env}
	if r.files, err = readFiles(nil, env, false); err != nil {
		return SSO{}, false, err
	}
	names := r.files.ssoSessionNames()
	if name == "" {
		name = label[1]
		for _, other := range names {
			if old, _ := r.ssoSession(other); old.IsPortal(startURL) {
				if name = other; other == label[1] {
					break
				}
			}
		}
	}
	if slices.Contains(names, name) {
		old, err := r.ssoSession(name)
		if err == nil && (!old.IsPortal(startURL) || old.Region != region) {
			err = token.ErrConfig.Errorf("the sso-session %q already exists, for %s in %s", name, old.StartURL, old.Region).
				WithRemedy("choose another name with --sso-session, or edit %s", ConfigPath(env))
		}
		return old, true, err
	}
	if !regexp.MustCompile(`^\w[\w.@+-]{0,63}$`).MatchString(name) {
		return SSO{}, false, token.ErrConfig.Errorf("%.100q cannot name a new sso-session", name).
			WithRemedy("pass --sso-session with up to 64 letters, digits and _.@+-")
	}
	path, err := r.ssoTokenFile(name)
	return SSO{Session: name, StartURL: startURL, Region: region, TokenFile: path, Renewable: true}, false, err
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
	path := ConfigPath(env)
	f, filesErr := readFiles(nil, env, false)
	data, err := os.ReadFile(path)
	if err = cmp.Or(filesErr, err); err == nil {
		text := safefile.DecodeText(data)
		lines := strings.SplitAfter(text, "\n")
		session, _ := findSection(f.config, nameOfKind("sso-session"), s.Session)
		settings := []setting{session.get("sso_region")}
		for _, name := range f.profileNames() {
			if p, _ := f.profile(name); p.usesLogin(s) {
				settings = append(settings, p.config.get("sso_region"))
			}
		}
		for _, old := range settings {
			if old.set && old.line <= len(lines) {
				lines[old.line-1] = strings.Replace(lines[old.line-1], old.text, s.Region, 1)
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
	return p.get("sso_session").or(p.get("sso_start_url")).text == cmp.Or(s.Session, s.StartURL)
}

// RolesFromLogin returns the ARNs of the roles that profiles assume with credentials
// from the login of s, or from a helper, which may use that login too.
func RolesFromLogin(env environ.Env, s SSO) (arns []string) {
	f, err := readFiles(nil, env, false)
	if err != nil {
		return nil
	}
	for _, name := range f.profileNames() {
		p, _ := f.profile(name)
		role := p.get("role_arn")
		for i := 0; i < MaxRoles && p.has("source_profile"); i++ {
			p, _ = f.profile(p.get("source_profile").text)
		}
		if role.set && (p.usesLogin(s) || p.has("credential_process")) {
			arns = append(arns, role.text)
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
