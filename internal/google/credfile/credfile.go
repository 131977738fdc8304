// Package credfile reads Google's credentials JSON. Its errors name the input
// and the field at fault, and never quote a value.
package credfile

import (
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/api"
)

// MaxSize is the size of the largest input. A real key has under 3 KiB.
const MaxSize = 1 << 20

// The types of credentials.
const (
	ServiceAccount = "service_account"
	User           = "authorized_user"
	External       = "external_account"
	ExternalUser   = "external_account_authorized_user"
	Impersonated   = "impersonated_service_account"
)

// DefaultUniverse is the domain of Google's public cloud.
const DefaultUniverse = "googleapis.com"

// A File holds the fields of every type of credentials.
type File struct {
	Type         string
	Universe     string
	Project      string
	QuotaProject string
	TokenURI     string // of keys and users

	ClientEmail  string
	PrivateKey   string
	PrivateKeyID string

	Account      string
	ClientID     string
	ClientSecret string
	RefreshToken string

	Audience         string
	SubjectTokenType string
	TokenURL         string // of federation
	UserProject      string
	Subject          Subject

	ImpersonationURL string
	Impersonation    struct {
		LifetimeSeconds int `json:"token_lifetime_seconds"`
	}
	Delegates []string
	Source    *File
}

// Base returns the credentials that sign in, beneath any impersonation.
func (f *File) Base() *File {
	if f.Type == Impersonated {
		return f.Source.Base()
	}
	return f
}

// Target returns the service account that f impersonates, or "".
func (f *File) Target() string {
	if f.Type != Impersonated && f.Type != External {
		return ""
	}
	_, rest, _ := strings.Cut(f.ImpersonationURL, "/serviceAccounts/")
	target, ok := strings.CutSuffix(strings.Replace(rest, "%40", "@", 1), ":generateAccessToken")
	if !ok || !IsServiceAccount(target) {
		return ""
	}
	return target
}

// LacksWorkforceClient reports whether f is for a workforce pool, and has neither
// of the two things by which Google tells who is to pay for the exchange.
func (f *File) LacksWorkforceClient() bool {
	return f.Type == External && strings.Contains(f.Audience, "/workforcePools/") && f.UserProject == "" && f.ClientID == ""
}

// IsServiceAccount reports whether name could be a service account's email
// address or number. Such a name is safe in a URL's path.
func IsServiceAccount(name string) bool {
	return api.IsWord(name) && name[0] != '.' && !strings.ContainsAny(name, `/\?#%,;"'<>`)
}
