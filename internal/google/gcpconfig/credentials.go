package gcpconfig

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// MaxCredentials is the size of the largest credentials or subject token.
const MaxCredentials = 1 << 20

// The types of credentials.
const (
	TypeServiceAccount = "service_account"
	TypeUser           = "authorized_user"
	TypeExternal       = "external_account"
	TypeExternalUser   = "external_account_authorized_user"
	TypeImpersonated   = "impersonated_service_account"
)

// defaultUniverse is the domain of Google's public cloud.
const defaultUniverse = "googleapis.com"

// A Credentials holds the fields of every type of credentials.
type Credentials struct {
	Name         string `json:"-"` // the path, or where else they came from
	SubjectToken string `json:"-"` // for federation from a file

	Type         string `json:"type"`
	Universe     string `json:"universe_domain"`
	Project      string `json:"project_id"`
	QuotaProject string `json:"quota_project_id"`
	TokenURI     string `json:"token_uri"` // of keys and users

	ClientEmail  string `json:"client_email"`
	PrivateKey   string `json:"private_key"`
	PrivateKeyID string `json:"private_key_id"`

	Account      string `json:"account"`
	ClientID     string `json:"client_id"`
	ClientSecret string `json:"client_secret"`
	RefreshToken string `json:"refresh_token"`
	ReauthToken  string `json:"rapt_token"`

	Audience         string  `json:"audience"`
	SubjectTokenType string  `json:"subject_token_type"`
	TokenURL         string  `json:"token_url"` // of federation
	UserProject      string  `json:"workforce_pool_user_project"`
	Subject          Subject `json:"credential_source"`

	ImpersonationURL string `json:"service_account_impersonation_url"`
	Impersonation    struct {
		LifetimeSeconds int `json:"token_lifetime_seconds"`
	} `json:"service_account_impersonation"`
	Delegates []string     `json:"delegates"`
	Source    *Credentials `json:"source_credentials,omitempty"` // only for the type TypeImpersonated
}

// describe returns a phrase for the type of f.
func (f *Credentials) describe() string {
	switch f.Type {
	case TypeServiceAccount:
		return "the service account key"
	case TypeExternal:
		return "the federation from " + string(f.Subject.Kind())
	case TypeExternalUser:
		return "the workforce login"
	case TypeImpersonated:
		return f.Base().describe() + ", with impersonation,"
	}
	return "the user login"
}

// SubjectKind returns where federation gets its subject token, or "" if the base
// credentials are not an external account.
func (f *Credentials) SubjectKind() SubjectKind {
	if base := f.Base(); base.Type == TypeExternal {
		return base.Subject.Kind()
	}
	return ""
}

// Base returns the credentials that sign in, before any impersonation.
func (f *Credentials) Base() *Credentials {
	if f.Type == TypeImpersonated {
		return f.Source.Base()
	}
	return f
}

// Target returns the service account that f impersonates, or "".
func (f *Credentials) Target() string {
	if f.Type != TypeImpersonated && f.Type != TypeExternal {
		return ""
	}
	_, rest, _ := strings.Cut(f.ImpersonationURL, "/serviceAccounts/")
	target, ok := strings.CutSuffix(strings.Replace(rest, "%40", "@", 1), ":generateAccessToken")
	if !ok || !isServiceAccount(target) {
		return ""
	}
	return target
}

// isServiceAccount reports whether name could be a service account's email
// address or number. Such a name is safe in a URL's path.
func isServiceAccount(name string) bool {
	return gcpapi.IsWord(name) && name[0] != '.' && !strings.ContainsAny(name, `/\?#%,;"'<>`)
}

// isAccountName reports whether name could be a user's. A federated principal's
// can have any printable character, but quotes are taken for a mistake.
func isAccountName(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }) && !strings.ContainsAny(name, `"“”`)
}

// gcloud never nests impersonation, and each level costs a call.
const maxNesting = 4

// parseCredentials reads text, and checks that it has what its type needs. Errors call it name.
func parseCredentials(name, text string) (*Credentials, error) {
	f := &Credentials{Name: name}
	err := json.Unmarshal([]byte(text), f)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + strings.Count(text[:syntax.Offset], "\n")
		return nil, token.ErrConfig.Errorf("%s, line %d: this is not valid JSON, or is cut short", name, line).
			WithRemedy("remove any comment, trailing comma or other added text, or download the credentials again")
	}
	switch wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); {
	case err == nil:
		err = f.check(1)
	case ok && wrong.Field == "":
		err = errors.New("it is not a JSON object")
	case ok:
		field, _, _ := strings.Cut(strings.ReplaceAll(wrong.Field, "source_credentials.", ""), ".") // a header's name follows
		err = errors.New(field + " holds the wrong type of value")
	}
	if err != nil {
		return nil, token.ErrConfig.Errorf("%s is not usable as Google credentials: %w", name, err).
			WithRemedy("give a service account key, or a file that gcloud wrote for Application Default Credentials")
	}
	return f, nil
}

// check also drops a Source that the type of f has no use for.
func (f *Credentials) check(depth int) error {
	err := cmp.Or(
		f.checkType(),
		optional("token_uri", f.TokenURI, httpx.IsURL),
		optional("token_url", f.TokenURL, httpx.IsURL),
		optional("service_account_impersonation_url", f.ImpersonationURL, func(u string) bool { return httpx.IsURL(u) && f.Target() != "" }),
		optional("client_email", f.ClientEmail, isServiceAccount),
		optional("account", f.Account, isAccountName),
		optional("audience", f.Audience, gcpapi.IsWord),
		optional("universe_domain", f.Universe, gcpapi.IsWord),
		optional("quota_project_id", f.QuotaProject, gcpapi.IsWord),
	)
	switch {
	case err != nil || f.Type != TypeImpersonated:
		f.Source = nil
		return err
	case f.Source == nil:
		return errors.New("source_credentials is missing")
	case depth == maxNesting:
		return errors.New("source_credentials is nested too deeply")
	}
	return f.Source.check(depth + 1)
}

func (f *Credentials) checkType() error {
	switch f.Type {
	case TypeServiceAccount:
		return cmp.Or(required("client_email", f.ClientEmail), required("private_key", f.PrivateKey))
	case TypeUser, TypeExternalUser:
		return cmp.Or(required("refresh_token", f.RefreshToken), required("client_id", f.ClientID), required("client_secret", f.ClientSecret))
	case TypeExternal:
		return cmp.Or(required("audience", f.Audience), required("subject_token_type", f.SubjectTokenType), f.Subject.check())
	case TypeImpersonated:
		return required("service_account_impersonation_url", f.ImpersonationURL)
	case "":
		return errors.New("type is missing")
	default:
		return errors.New("its type is none of " + TypeServiceAccount + ", " + TypeUser + ", " + TypeExternal + ", " + TypeExternalUser + " and " + TypeImpersonated)
	}
}

func required(field, value string) error {
	if value == "" {
		return errors.New(field + " is missing")
	}
	return nil
}

func optional(field, value string, valid func(string) bool) error {
	if value != "" && !valid(value) {
		return errors.New(field + " is malformed")
	}
	return nil
}

// checkUntrusted returns an error if using f would read a file, run a program,
// or call any server but Google's own and those of the allowed URLs.
func (f *Credentials) checkUntrusted(allowed ...string) error {
	if f.Type == TypeExternal {
		return errors.New("its credential_source would read this machine's files, programs or network")
	}
	for _, field := range [...]struct{ name, url string }{
		{"token_uri", f.TokenURI},
		{"token_url", f.TokenURL},
		{"service_account_impersonation_url", f.ImpersonationURL},
	} {
		server := origin(field.url)
		isAllowed := slices.ContainsFunc(allowed, func(u string) bool { return origin(u) == server })
		if field.url != "" && !IsGoogle(field.url) && !isAllowed {
			return errors.New("its " + field.name + " is not one of Google's sign-in servers")
		}
	}
	if f.Type == TypeImpersonated {
		return f.Source.checkUntrusted(allowed...)
	}
	return nil
}

// IsGoogle reports whether rawURL is on one of Google's sign-in servers. The
// list is exact because others, such as storage.googleapis.com, serve content
// that anyone can upload.
func IsGoogle(rawURL string) bool {
	switch origin(rawURL) {
	case "https://oauth2.googleapis.com", "https://accounts.google.com",
		"https://sts.googleapis.com", "https://iamcredentials.googleapis.com":
		return true
	}
	return false
}

func origin(rawURL string) string {
	u, err := url.Parse(rawURL)
	if err != nil {
		return ""
	}
	return u.Scheme + "://" + u.Host
}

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
	switch program := s.Executable; {
	case s.Kind() == "":
		return errors.New("credential_source names no file, url, executable or environment_id")
	case s.Format.Type == "json" && s.Format.Field == "":
		return errors.New("subject_token_field_name is missing")
	case !slices.Contains([]string{"", "text", "json"}, s.Format.Type):
		return errors.New("the type of format is neither text nor json")
	case program == nil:
	case program.TimeoutMillis != 0 && (program.TimeoutMillis < 5_000 || program.TimeoutMillis > 120_000):
		return errors.New("timeout_millis is not between 5000 and 120000")
	case strings.TrimSpace(program.Command) == "":
		return errors.New("command is missing")
	}
	return cmp.Or(
		optional("environment_id", s.Environment, func(id string) bool { return id == "aws1" }),
		optional("url", s.URL, httpx.IsURL),
		optional("region_url", s.RegionURL, httpx.IsURL),
		optional("imdsv2_session_token_url", s.SessionTokenURL, httpx.IsURL),
	)
}
