package awsconfig

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/words"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/ini"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	defaultProfile = "default"

	// How many profiles an error lists.
	maxListed = 20
)

// files are ~/.aws/config and ~/.aws/credentials. A missing file has no sections.
type files struct {
	config, credentials *ini.File
}

func readFiles(env environ.Env) (files, error) {
	config, err := readOptional(awsPath(env, "AWS_CONFIG_FILE", "config"))
	if err != nil {
		return files{}, err
	}
	credentials, err := readOptional(awsPath(env, "AWS_SHARED_CREDENTIALS_FILE", "credentials"))
	return files{config, credentials}, err
}

// awsPath returns the path in variable, or else that of name under ~/.aws.
func awsPath(env environ.Env, variable, name string) string {
	if path := env.Get(variable); path != "" {
		return env.ExpandHome(expandVariables(env, path))
	}
	return underHome(env, ".aws", name)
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

func readOptional(path string) (*ini.File, error) {
	if path == "" {
		return &ini.File{}, nil
	}
	file, err := ini.Read(path)
	if errors.Is(err, fs.ErrNotExist) || (errors.Is(err, fs.ErrPermission) && !pathExists(path)) {
		return &ini.File{Path: path}, nil
	}
	return file, err
}

// pathExists is also false under another user's home, which containers often have.
func pathExists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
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
	parts, err := words.Posix(header)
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

// noSuchProfile is the error for a missing profile that the setting namedBy refers to.
func (f files) noSuchProfile(name, namedBy string) error {
	if err := f.misspeltHeader(name); err != nil {
		return err
	}
	err := token.ErrConfig.Errorf("the AWS profile %q, named by %s, does not exist", name, namedBy)
	names := f.profileNames()
	if len(names) == 0 {
		return err.WithRemedy("there are no profiles; run: aws configure --profile %s", shellword.Join(name))
	}
	if len(names) > maxListed {
		names = append(names[:maxListed], fmt.Sprintf("and %d more", len(names)-maxListed))
	}
	return err.WithRemedy("use one of: %s", strings.Join(names, ", "))
}
