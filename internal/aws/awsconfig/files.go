package awsconfig

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/ini"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	defaultProfile = "default"

	// The kinds of section. Those of the credentials file are profiles with no such prefix.
	profileKind     = "profile"
	ssoSessionKind  = "sso-session"
	credentialsKind = ""
)

// readFiles reads ~/.aws/config and ~/.aws/credentials. It leaves a file that it cannot
// read empty, and still reads the other.
func (r *resolver) readFiles() error {
	var errConfig, errCredentials error
	r.configFile, errConfig = r.readOptional(r.awsPath("AWS_CONFIG_FILE", "config"))
	r.credentialsFile, errCredentials = r.readOptional(r.awsPath("AWS_SHARED_CREDENTIALS_FILE", "credentials"))
	return cmp.Or(errConfig, errCredentials)
}

// readAsCLI returns a resolver that has read the files, and has no options.
func readAsCLI(memo *safefile.Memo, env environ.Env) (*resolver, error) {
	r := &resolver{Resolved: Resolved{Env: env}, memo: memo}
	return r, r.readFiles()
}

// ConfigPath returns the path of the config file, or "" if there is no home directory.
func ConfigPath(env environ.Env) string {
	return Resolved{Env: env}.awsPath("AWS_CONFIG_FILE", "config")
}

// Profiles returns the sorted names of the user's profiles.
func Profiles(memo *safefile.Memo, env environ.Env) ([]string, error) {
	r, err := readAsCLI(memo, env)
	return r.profileNames(), err
}

// SSOSessionNames returns the sorted names of the user's sso-sessions.
func SSOSessionNames(memo *safefile.Memo, env environ.Env) ([]string, error) {
	r, err := readAsCLI(memo, env)
	return sectionNames(r.configFile, ssoSessionKind), err
}

// awsPath returns the path in variable, or else that of name under ~/.aws. The Go
// SDK expands nothing in it.
func (r Resolved) awsPath(variable, name string) string {
	switch path := r.Env.Get(variable); {
	case path == "":
		return underHome(r.Env, ".aws", name)
	case r.Config.GoSDKChain:
		return path
	default:
		return r.Env.ExpandHome(expandVariables(r.Env, path))
	}
}

// underHome returns "" if there is no home directory.
func underHome(env environ.Env, names ...string) string {
	if env.Home() == "" {
		return ""
	}
	return filepath.Join(env.Home(), filepath.Join(names...))
}

// expandVariables leaves unset variables as they are, as Python does.
func expandVariables(env environ.Env, path string) string {
	if runtime.GOOS == "windows" {
		for _, name := range strings.Split(path, "%") {
			if value, ok := env.Lookup(name); ok && name != "" {
				path = strings.ReplaceAll(path, "%"+name+"%", value)
			}
		}
	}
	return os.Expand(path, func(name string) string {
		if value, ok := env.Lookup(name); ok {
			return value
		}
		return "$" + name
	})
}

func (r *resolver) readOptional(path string) (*ini.File, error) {
	file, err := ini.Read(r.memo, path)
	file.GoSDK = r.Config.GoSDKChain
	if err != nil && isAbsent(path) {
		return file, nil
	}
	return file, err
}

// isAbsent is also true for the directory that Docker mounts in place of a missing
// file, and under another user's home, which containers often have.
func isAbsent(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir() || errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENOTDIR)
}

// sectionName returns NAME from a header of the form [kind NAME].
func sectionName(header, kind string) (string, bool) {
	rest, isKind := strings.CutPrefix(header, kind)
	switch {
	case kind == credentialsKind && (header[0] == '"' || header[0] == '\''):
		return ini.Plain(header), true
	case kind == credentialsKind, kind == profileKind && header == defaultProfile:
		return header, header != "DEFAULT"
	case !isKind:
		return "", false
	case strings.HasPrefix(rest, " ") && needsNoQuoting(rest[1:]): // a fast path, for nearly every header
		return rest[1:], true
	}
	parts, _, err := shellword.SplitPOSIX(header)
	if err != nil || len(parts) != 2 {
		return "", false
	}
	return parts[1], true
}

func needsNoQuoting(text string) bool {
	return !strings.ContainsFunc(text, func(c rune) bool { return c <= ' ' || c == '"' || c == '\'' || c == '\\' })
}

func sectionNames(file *ini.File, kind string) (names []string) {
	for _, section := range file.Sections {
		if name, ok := sectionName(section.Name, kind); ok {
			names = append(names, name)
		}
	}
	return sortedSet(names)
}

func (r *resolver) profileNames() []string {
	return sortedSet(append(sectionNames(r.configFile, profileKind), sectionNames(r.credentialsFile, credentialsKind)...))
}

func sortedSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

// list joins names for an error.
func list(names []string) string { return oneline.List(names, 20) }

// section reads the section whose header gives name, or returns nil. If there are two
// spellings, such as [default] and [profile default], the AWS CLI takes the last
// and the Go SDK the one with "profile". The other is hidden.
func (r *resolver) section(file *ini.File, kind, name string) (_ ini.Settings, header, hidden string) {
	for _, candidate := range file.Sections {
		if found, ok := sectionName(candidate.Name, kind); ok && found == name && candidate.Name != header {
			header, hidden = candidate.Name, header
		}
	}
	if file.GoSDK && header == defaultProfile && hidden != "" {
		header, hidden = hidden, header
	}
	settings, err := file.Section(header)
	r.fail(err)
	return settings, header, hidden
}

// namedSection reads a section such as [sso-session NAME], if name is set.
func (r *resolver) namedSection(kind string, name ini.Setting) ini.Settings {
	if !name.Set {
		return nil
	}
	settings, _, _ := r.section(r.configFile, kind, name.Text)
	if settings == nil {
		r.fail(name.Errorf("names %q, which does not exist", name.Text).
			WithRemedy("add a section [%s %s] to the AWS config file, or correct the name", kind, shellword.Join(name.Text)))
	}
	return settings
}

// A profile is a section of each file. That of the credentials file wins.
type profile struct {
	name                string
	config, credentials ini.Settings

	// conflict is set if the profile has two headers, and the hidden one holds credentials.
	conflict string
}

func (r *resolver) profile(name string) profile {
	p := profile{name: name}
	var header, hidden string
	p.config, header, hidden = r.section(r.configFile, profileKind, name)
	p.credentials, _, _ = r.section(r.credentialsFile, credentialsKind, name)
	if hidden == "" {
		return p
	}
	both := fmt.Sprintf("%s has both [%s] and [%s]", r.configFile.Path, hidden, header)
	report := r.note
	if holdsIdentity(r.configFile, hidden) {
		p.conflict, report = both, r.warn
	}
	report("%s, and only the latter is used; merge the two", both)
	return p
}

func (p profile) exists() bool { return p.config != nil || p.credentials != nil }

func (p profile) get(name string) ini.Setting { return p.credentials.Get(name).Or(p.config.Get(name)) }

func (p profile) has(name string) bool { return p.get(name).Set }

func (p profile) hasKeys() bool { return p.has("aws_access_key_id") || p.has("aws_secret_access_key") }

func (p profile) hasSSORole() bool { return p.has("sso_role_name") || p.has("sso_account_id") }

func (p profile) assumesRole() bool { return p.has("role_arn") && !p.has("web_identity_token_file") }

// failNoProfile reports that the profile which a setting names is missing.
func (r *resolver) failNoProfile(named ini.Setting) {
	r.checkHeaders(named.Text)
	err := token.ErrConfig.Errorf("the AWS profile %q, named by %s, does not exist", named.Text, named)
	advice := "use"
	if named.Name == "" { // it is from the options
		err = token.ErrConfig.Errorf("the AWS profile %q does not exist", named.Text)
		advice = "set Config.Profile to"
	}
	if names := r.profileNames(); len(names) > 0 {
		r.fail(err.WithRemedy("%s one of: %s", advice, list(names)))
	} else {
		r.fail(err.WithRemedy("there are no profiles; run: aws configure --profile %s", shellword.Join(named.Text)))
	}
}

// The AWS CLI ignores credentials under a misspelt header or name, and then signs
// in as the machine. The checks here fail instead.

// checkHeaders refuses a section that holds credentials, and whose header
// differs from the profile's only in case, quotes or the word "profile".
func (r *resolver) checkHeaders(name string) {
	check := func(file *ini.File, kind, rightHeader string) {
		for _, section := range file.Sections {
			meant := strings.Trim(strings.TrimPrefix(strings.ToLower(section.Name), "profile"), " \t\u00a0\"'“”‘’")
			actual, ok := sectionName(section.Name, kind)
			if strings.EqualFold(meant, name) && (!ok || actual != name) && holdsIdentity(file, section.Name) {
				r.fail(file.Errorf(section.Line, "section [%s] is not read as the profile %q", section.Name, name).
					WithRemedy("if it is that profile, write its header as [%s]", rightHeader))
			}
		}
	}
	header := "profile " + shellword.Join(name)
	if name == defaultProfile {
		header = name
	}
	check(r.configFile, profileKind, header)
	check(r.credentialsFile, credentialsKind, name)
}

// holdsIdentity is also true for a section that cannot be read.
func holdsIdentity(file *ini.File, header string) bool {
	settings, err := file.Section(header)
	return err != nil || selectsIdentity(settings)
}

func selectsIdentity(settings ini.Settings) bool {
	names := []string{"aws_access_key_id", "role_arn", "sso_role_name", "login_session", "credential_process"}
	return slices.ContainsFunc(names, func(name string) bool { return settings[name].Set })
}

// checkNames refuses a line that was meant to give credentials, such as
// "export AWS_ACCESS_KEY_ID=...". It is for a profile that has none.
func (r *resolver) checkNames(settings ini.Settings) {
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if meant := intendedSetting(name); meant != "" && meant != name {
			r.fail(token.ErrConfig.Errorf("%s: the setting is not read as %s", settings[name].Where(), meant).
				WithRemedy("start the line with just that name, indented like the others"))
		}
	}
}

func intendedSetting(name string) string {
	switch letters := strings.Join(strings.FieldsFunc(name, func(r rune) bool { return r < 'a' || r > 'z' }), ""); {
	case strings.HasSuffix(letters, "accesskeyid"):
		return "aws_access_key_id"
	case letters == "rolearn":
		return "role_arn"
	case letters == "credentialprocess", letters == "credentialsprocess":
		return "credential_process"
	}
	return ""
}
