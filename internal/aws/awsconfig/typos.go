package awsconfig

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/ini"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
)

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
