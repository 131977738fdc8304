// Package credfile reads Google's credentials JSON. Its errors name the input
// and the field at fault, and never quote a value.
package credfile

import (
	"encoding/json"
	"errors"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke/internal/api"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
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

	Audience         string  `json:"audience"`
	SubjectTokenType string  `json:"subject_token_type"`
	TokenURL         string  `json:"token_url"` // of federation
	UserProject      string  `json:"workforce_pool_user_project"`
	Subject          Subject `json:"credential_source"`

	ImpersonationURL string `json:"service_account_impersonation_url"`
	Impersonation    struct {
		LifetimeSeconds int `json:"token_lifetime_seconds"`
	} `json:"service_account_impersonation"`
	Delegates []string `json:"delegates"`
	Source    *File    `json:"source_credentials"`
}

// Parse reads text, and checks that it has what its type needs. Errors call it name.
func Parse(name, text string) (*File, error) {
	f := new(File)
	err := json.Unmarshal([]byte(text), f)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, syntaxError(name, text, syntax)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mismatch.Field != "" {
		// Deeper parts of the path may be keys of a map, and so the user's text.
		field, _, _ := strings.Cut(mismatch.Field, ".")
		err = errors.New(field + " holds the wrong type of value")
	} else if err != nil {
		err = errors.New("it is not a JSON object")
	} else {
		err = f.check()
	}
	if err != nil {
		return nil, token.ErrConfig.Errorf("%s is not usable as Google credentials: %w", name, err).
			WithRemedy("give a service account key, or a file that gcloud wrote for Application Default Credentials")
	}
	return f, nil
}

func syntaxError(name, text string, err *json.SyntaxError) error {
	line := 1 + strings.Count(text[:err.Offset], "\n")
	if strings.Contains(err.Error(), "unexpected end") {
		return token.ErrConfig.Errorf("%s, line %d: the JSON is empty or cut short", name, line).
			WithRemedy("download or create the credentials again")
	}
	return token.ErrConfig.Errorf("%s, line %d: this is not valid JSON", name, line).
		WithRemedy("remove any comment, trailing comma or other added text, or download the credentials again")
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
