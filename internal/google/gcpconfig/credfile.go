package gcpconfig

import (
	"strings"
	"unicode"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpapi"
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

// DefaultUniverse is the domain of Google's public cloud.
const DefaultUniverse = "googleapis.com"

// A Credentials holds the fields of every type of credentials.
type Credentials struct {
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
	Source    *Credentials `json:"-"` // source_credentials, only for the type TypeImpersonated
}

// Describe returns a phrase for the type of f.
func (f *Credentials) Describe() string {
	switch f.Type {
	case TypeServiceAccount:
		return "the service account key"
	case TypeExternal:
		return "the federation from " + string(f.Subject.Kind())
	case TypeExternalUser:
		return "the workforce login"
	case TypeImpersonated:
		return f.Base().Describe() + ", with impersonation,"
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
	if !ok || !IsServiceAccount(target) {
		return ""
	}
	return target
}

// LacksWorkforceClient reports whether f is for a workforce pool, and names
// neither a project nor an OAuth client that Google can bill the exchange to.
func (f *Credentials) LacksWorkforceClient() bool {
	return f.Type == TypeExternal && strings.Contains(f.Audience, "/workforcePools/") && f.UserProject == "" && f.ClientID == ""
}

// IsServiceAccount reports whether name could be a service account's email
// address or number. Such a name is safe in a URL's path.
func IsServiceAccount(name string) bool {
	return gcpapi.IsWord(name) && name[0] != '.' && !strings.ContainsAny(name, `/\?#%,;"'<>`)
}

// IsAccountName reports whether name could be a user's. A federated principal's
// can have any printable character, but quotes are taken for a mistake.
func IsAccountName(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }) && !strings.ContainsAny(name, `"“”`)
}
