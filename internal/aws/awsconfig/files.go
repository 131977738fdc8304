package awsconfig

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/user"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/ini"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	defaultProfile = "default"

	// How many names an error lists.
	maxListed = 20
)

// files are ~/.aws/config and ~/.aws/credentials. A missing file has no sections.
type files struct {
	config, credentials *ini.File
}

// readFiles leaves a file that it cannot read empty, and still reads the other.
func readFiles(memo *safefile.Memo, env environ.Env, goSDK bool) (files, error) {
	config, err1 := readOptional(memo, awsPath(env, "AWS_CONFIG_FILE", "config", goSDK))
	credentials, err2 := readOptional(memo, awsPath(env, "AWS_SHARED_CREDENTIALS_FILE", "credentials", goSDK))
	config.GoSDK, credentials.GoSDK = goSDK, goSDK
	return files{config, credentials}, cmp.Or(err1, err2)
}

// ConfigPath returns the path of the config file, or "" if there is no home directory.
func ConfigPath(env environ.Env) string { return awsPath(env, "AWS_CONFIG_FILE", "config", false) }

// Profiles returns the sorted names of the user's profiles.
func Profiles(memo *safefile.Memo, env environ.Env) ([]string, error) {
	f, err := readFiles(memo, env, false)
	if err != nil {
		return nil, err
	}
	return f.profileNames(), nil
}

// awsPath returns the path in variable, or else that of name under ~/.aws. The Go
// SDK expands nothing in it.
func awsPath(env environ.Env, variable, name string, goSDK bool) string {
	switch path := env.Get(variable); {
	case path == "":
		return underHome(env, ".aws", name)
	case goSDK:
		return path
	default:
		return env.ExpandHome(expandVariables(env, path))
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

func readOptional(memo *safefile.Memo, path string) (*ini.File, error) {
	if path == "" {
		return &ini.File{}, nil
	}
	file, err := ini.Read(memo, path)
	if err == nil {
		return file, nil
	}
	if isAbsent(path) {
		err = nil
	}
	return &ini.File{Path: path}, err
}

// isAbsent is also true for the directory that Docker mounts in place of a missing
// file, and under another user's home, which containers often have.
func isAbsent(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir() || errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENOTDIR)
}

func nameOfKind(kind string) func(header string) (string, bool) {
	return func(header string) (string, bool) { return sectionName(header, kind) }
}

// sectionName returns NAME from a header of the form [kind NAME].
func sectionName(header, kind string) (string, bool) {
	rest, ok := strings.CutPrefix(header, kind)
	if !ok {
		return "", false
	}
	if name, ok := strings.CutPrefix(rest, " "); ok && needsNoQuoting(name) {
		return name, true
	}
	parts, err := shellword.SplitPOSIX(header)
	if err != nil || len(parts) != 2 {
		return "", false
	}
	return parts[1].Text, true
}

// needsNoQuoting is a fast path that avoids splitting nearly every header.
func needsNoQuoting(name string) bool {
	for i := range len(name) {
		if c := name[i]; c <= ' ' || c == '"' || c == '\'' || c == '\\' {
			return false
		}
	}
	return name != ""
}

func nameInConfig(header string) (string, bool) {
	if header == defaultProfile {
		return header, true
	}
	return sectionName(header, "profile")
}

func nameInCredentials(header string) (string, bool) {
	if header != "" && (header[0] == '"' || header[0] == '\'') {
		return ini.Value{Raw: header}.Plain(), true
	}
	return header, header != "DEFAULT"
}

func sectionNames(file *ini.File, nameOf func(string) (string, bool)) []string {
	var names []string
	for _, section := range file.Sections {
		if name, ok := nameOf(section.Name); ok {
			names = append(names, name)
		}
	}
	return names
}

func (f files) profileNames() []string {
	names := append(sectionNames(f.config, nameInConfig), sectionNames(f.credentials, nameInCredentials)...)
	slices.Sort(names)
	return slices.Compact(names)
}

// noSuchProfile is the error for a missing profile that the setting namedBy refers to,
// or that the options do if namedBy is "".
func (f files) noSuchProfile(name, namedBy string) error {
	if err := f.misspeltHeader(name); err != nil {
		return err
	}
	err := token.ErrConfig.Errorf("the AWS profile %q does not exist", name)
	if namedBy != "" {
		err = token.ErrConfig.Errorf("the AWS profile %q, named by %s, does not exist", name, namedBy)
	}
	names := f.profileNames()
	if len(names) == 0 {
		return err.WithRemedy("there are no profiles; run: aws configure --profile %s", shellword.Join(name))
	}
	if namedBy == "" {
		return err.WithRemedy("set Config.Profile to one of: %s", list(names))
	}
	return err.WithRemedy("use one of: %s", list(names))
}

func list(names []string) string {
	if len(names) > maxListed {
		return fmt.Sprintf("%s, and %d more", strings.Join(names[:maxListed], ", "), len(names)-maxListed)
	}
	return strings.Join(names, ", ")
}

// errHomeUnset makes [Resolve] start again with the account's home directory.
var errHomeUnset = errors.New("no home directory is set")

// checkUnsetHome fails if HOME is not set, as in a service or a boot script, and
// AWS's tools would find the profile's credentials in the account's home.
func (r *resolver) checkUnsetHome(name string) error {
	if r.env.Home() == "" && r.accountHome() != "" && r.accountHasIdentity(name) {
		return errHomeUnset
	}
	return nil
}

func (r *resolver) accountHasIdentity(name string) bool {
	files, err := readFiles(r.memo, r.accountEnv(), r.cfg.GoSDKChain)
	if err != nil {
		return false // AWS's tools cannot read it either
	}
	p, err := files.profile(name)
	return err != nil || selectsIdentity(p.config.values) || selectsIdentity(p.credentials.values)
}

func (r *resolver) accountEnv() environ.Env {
	home := r.accountHome()
	return r.env.With("HOME="+home, "USERPROFILE="+home)
}

func accountHome() string {
	account, err := user.Current()
	if err != nil {
		return ""
	}
	return account.HomeDir
}

// The AWS CLI ignores credentials under a misspelt header or name, and then signs
// in as the machine. The checks here fail instead.

// misspeltHeader reports a section that holds credentials, and whose header
// differs from the profile's only in case, quotes or the word "profile".
func (f files) misspeltHeader(name string) error {
	header := "profile " + shellword.Join(name)
	if name == defaultProfile {
		header = name
	}
	return cmp.Or(misspeltHeaderIn(f.config, nameInConfig, name, header), misspeltHeaderIn(f.credentials, nameInCredentials, name, name))
}

func misspeltHeaderIn(file *ini.File, nameOf func(string) (string, bool), name, rightHeader string) error {
	for _, section := range file.Sections {
		meant := strings.Trim(strings.TrimPrefix(strings.ToLower(section.Name), "profile"), " \t\u00a0\"'“”‘’")
		if !strings.EqualFold(meant, name) {
			continue
		}
		if actual, ok := nameOf(section.Name); ok && actual == name {
			continue
		}
		settings, err := file.Section(section.Name)
		if err != nil || selectsIdentity(settings) {
			return file.Errorf(section.Line, "section [%s] is not read as the profile %q", section.Name, name).
				WithRemedy("if it is that profile, write its header as [%s]", rightHeader)
		}
	}
	return nil
}

func selectsIdentity(settings ini.Settings) bool {
	return slices.ContainsFunc(
		[]string{"aws_access_key_id", "role_arn", "sso_role_name", "login_session", "credential_process"},
		func(name string) bool { _, ok := settings[name]; return ok })
}

// misspeltSetting reports a line that was meant to give credentials, such
// as "export AWS_ACCESS_KEY_ID=...". It is for a profile that has none.
func (p profile) misspeltSetting() error {
	for _, s := range []section{p.credentials, p.config} {
		for _, name := range slices.Sorted(maps.Keys(s.values)) {
			if meant := intendedSetting(name); meant != "" && meant != name {
				return s.file.Errorf(s.values[name].Line, "the setting is not read as %s", meant).
					WithRemedy("start the line with just that name, indented like the others")
			}
		}
	}
	return nil
}

func intendedSetting(name string) string {
	letters := strings.Map(func(r rune) rune {
		if r < 'a' || r > 'z' {
			return -1
		}
		return r
	}, name)
	switch {
	case strings.HasSuffix(letters, "accesskeyid"):
		return "aws_access_key_id"
	case letters == "rolearn":
		return "role_arn"
	case letters == "credentialprocess", letters == "credentialsprocess":
		return "credential_process"
	}
	return ""
}
