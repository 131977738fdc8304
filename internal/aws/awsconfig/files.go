package awsconfig

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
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
