package awsconfig

import (
	"cmp"
	"fmt"
	"strings"
	"unicode"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/ini"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A section is the settings under one header. values is nil if the header is missing.
type section struct {
	file   *ini.File
	values ini.Settings

	header, shadowed string // the header that was read, and another spelling of it that was not
}

// findSection reads the section whose header gives name. If there are two
// spellings, such as [default] and [profile default], the AWS CLI takes the last
// and the Go SDK the one with "profile".
func findSection(file *ini.File, nameOf func(header string) (string, bool), name string) (s section, err error) {
	s.file = file
	for _, candidate := range file.Sections {
		if found, ok := nameOf(candidate.Name); ok && found == name && candidate.Name != s.header {
			s.header, s.shadowed = candidate.Name, s.header
		}
	}
	if file.GoSDK && s.header == defaultProfile && s.shadowed != "" {
		s.header, s.shadowed = s.shadowed, s.header
	}
	if s.header != "" {
		s.values, err = file.Section(s.header)
	}
	return s, err
}

func (s section) exists() bool { return s.values != nil }

func (s section) hidesIdentity() bool {
	if s.shadowed == "" {
		return false
	}
	values, err := s.file.Section(s.shadowed)
	return err != nil || selectsIdentity(values)
}

func (s section) get(name string) setting {
	value, ok := s.values[name]
	if !ok {
		return setting{name: name}
	}
	return setting{name: name, set: true, text: value.Plain(), raw: value.Raw, file: s.file, line: value.Line}
}

// A profile is a section of each file. That of the credentials file wins.
type profile struct {
	name                string
	config, credentials section
}

func (f files) profile(name string) (p profile, err error) {
	p.name = name
	if p.config, err = findSection(f.config, nameInConfig, name); err != nil {
		return p, err
	}
	p.credentials, err = findSection(f.credentials, nameInCredentials, name)
	return p, err
}

// profile also reports a section that the profile's other header hides.
func (r *resolver) profile(name string) (profile, error) {
	p, err := r.files.profile(name)
	if s := p.config; s.shadowed != "" {
		report := r.note
		if s.hidesIdentity() {
			report = r.warn
		}
		report("%s has both [%s] and [%s], and only the latter is used; merge the two", s.file.Path, s.shadowed, s.header)
	}
	return p, err
}

// named finds a section such as [sso-session NAME].
func (f files) named(kind string, name setting) (section, error) {
	s, err := findSection(f.config, nameOfKind(kind), name.text)
	if err == nil && !s.exists() {
		err = name.errorf("names %q, which does not exist", name.text).
			WithRemedy("add a section [%s %s] to the AWS config file, or correct the name", kind, shellword.Join(name.text))
	}
	return s, err
}

func (p profile) exists() bool { return p.config.exists() || p.credentials.exists() }

func (p profile) get(name string) setting { return p.credentials.get(name).or(p.config.get(name)) }

func (p profile) has(name string) bool { return p.get(name).set }

func (p profile) hasKeys() bool {
	return p.has("aws_access_key_id") || p.has("aws_secret_access_key")
}

func (p profile) assumesRole() bool { return p.has("role_arn") && !p.has("web_identity_token_file") }

// A setting is a value in a file or in the environment, with its location.
type setting struct {
	name      string
	set       bool
	text, raw string    // without and with quotes and comments
	file      *ini.File // nil for a variable
	line      int
}

// variable returns the first of the named variables that is not blank.
func (r *resolver) variable(names ...string) setting {
	for _, name := range names {
		if text := strings.TrimSpace(r.env.Get(name)); text != "" {
			return setting{name: name, set: true, text: text, raw: text}
		}
	}
	return setting{name: names[0]}
}

func (s setting) or(other setting) setting {
	if s.set {
		return s
	}
	return other
}

func (s setting) isTrue() bool { return strings.EqualFold(s.text, "true") }

// location names the setting, with its file and line if it has them.
func (s setting) location() string {
	if s.file == nil {
		return s.name
	}
	return fmt.Sprintf("%s (%s, line %d)", s.name, s.file.Path, s.line)
}

// errorf returns an error that starts with the setting's location and name.
func (s setting) errorf(format string, args ...any) *token.Error {
	problem := fmt.Sprintf(format, args...)
	if s.file == nil {
		return token.ErrConfig.Errorf("%s %s", s.name, problem)
	}
	return s.file.Errorf(s.line, "%s %s", s.name, problem)
}

// checkNotEmpty refuses an empty setting, since ignoring it could select another
// identity. It also refuses a value of several lines.
func checkNotEmpty(settings ...setting) error {
	for _, s := range settings {
		switch {
		case s.set && s.text == "":
			return s.errorf("has no value").WithRemedy("give it one, or remove the line")
		case strings.Contains(s.text, "\n"):
			return s.errorf("spans more than one line").WithRemedy("put its value on one line, and do not indent the next")
		}
	}
	return nil
}

// checkIDs refuses characters that no key, ARN or ID has, but that pasting can add.
func checkIDs(settings ...setting) error {
	for _, s := range settings {
		if strings.ContainsFunc(s.text, func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII || strings.ContainsRune(`"'#;`, r) }) {
			return s.errorf("holds a space, a quote, a comment mark or a character that is not ASCII").
				WithRemedy("give the bare value, on one line")
		}
	}
	return nil
}

func checkRequiredIDs(settings ...setting) error {
	return cmp.Or(checkNotEmpty(settings...), checkIDs(settings...))
}
