package gcpconfig

import (
	"cmp"
	"encoding/json"
	"errors"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpapi"
)

// A Subject says where federation gets the token that it presents to Google.
type Subject struct {
	File    string            `json:"file"`
	URL     string            `json:"url"`
	Headers map[string]string `json:"headers"`
	Format  Format            `json:"format"`

	Executable *Executable `json:"executable"`

	Environment     string `json:"environment_id"`
	RegionURL       string `json:"region_url"`
	SessionTokenURL string `json:"imdsv2_session_token_url"`

	Certificate *struct{} `json:"certificate"`
}

// A Format says how a file or a URL holds its token.
type Format struct {
	Type  string `json:"type"`
	Field string `json:"subject_token_field_name"`
}

// Extract returns the subject token in text, or "".
func (f Format) Extract(text string) string {
	if f.Type != "json" {
		return strings.TrimSpace(text)
	}
	var fields map[string]json.RawMessage
	var value string
	if json.Unmarshal([]byte(text), &fields) != nil || json.Unmarshal(fields[f.Field], &value) != nil {
		return ""
	}
	return value
}

// An Executable is a program that prints a token.
type Executable struct {
	Command                  string `json:"command"`
	TimeoutMillis            int    `json:"timeout_millis"`
	InteractiveTimeoutMillis int    `json:"interactive_timeout_millis"`
	OutputFile               string `json:"output_file"`
}

// A SubjectKind is one of the places that a [Subject] can name.
type SubjectKind string

// The kinds of subject, in the order in which Google's libraries look for them.
const (
	SubjectAWS         SubjectKind = "AWS"
	SubjectFile        SubjectKind = "a file"
	SubjectURL         SubjectKind = "a URL"
	SubjectExecutable  SubjectKind = "a program"
	SubjectCertificate SubjectKind = "a client certificate"
)

// Kind returns the place that s names, or "".
func (s Subject) Kind() SubjectKind {
	switch {
	case s.Environment != "":
		return SubjectAWS
	case s.File != "":
		return SubjectFile
	case s.URL != "":
		return SubjectURL
	case s.Executable != nil:
		return SubjectExecutable
	case s.Certificate != nil:
		return SubjectCertificate
	}
	return ""
}

// hasBearer reports whether the request to the URL carries this bearer token.
func (s Subject) hasBearer(token string) bool {
	for name, value := range s.Headers {
		if scheme, bearer, _ := strings.Cut(value, " "); strings.EqualFold(name, "Authorization") && strings.EqualFold(scheme, "Bearer") {
			return token != "" && bearer == token
		}
	}
	return false
}

func (s Subject) check() error {
	if s.Kind() == "" {
		return errors.New("credential_source names no file, url, executable or environment_id")
	}
	return cmp.Or(
		optional("environment_id", s.Environment, func(id string) bool { return id == "aws1" }),
		optional("url", s.URL, gcpapi.IsURL),
		optional("region_url", s.RegionURL, gcpapi.IsURL),
		optional("imdsv2_session_token_url", s.SessionTokenURL, gcpapi.IsURL),
		s.Format.check(),
		s.Executable.check(),
	)
}

func (f Format) check() error {
	switch f.Type {
	case "", "text":
		return nil
	case "json":
		return required("subject_token_field_name", f.Field)
	}
	return errors.New("the type of format is neither text nor json")
}

func (e *Executable) check() error {
	if e == nil {
		return nil
	}
	if e.TimeoutMillis != 0 && (e.TimeoutMillis < 5_000 || e.TimeoutMillis > 120_000) {
		return errors.New("timeout_millis is not between 5000 and 120000")
	}
	return required("command", strings.TrimSpace(e.Command))
}
