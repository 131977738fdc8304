package gcpconfig

import (
	"cmp"
	"errors"
	"net/url"
	"slices"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpapi"
)

func (f *Credentials) check() error {
	return cmp.Or(
		f.checkType(),
		optional("token_uri", f.TokenURI, gcpapi.IsURL),
		optional("token_url", f.TokenURL, gcpapi.IsURL),
		optional("service_account_impersonation_url", f.ImpersonationURL, func(u string) bool { return gcpapi.IsURL(u) && f.Target() != "" }),
		optional("client_email", f.ClientEmail, IsServiceAccount),
		optional("account", f.Account, IsAccountName),
		optional("audience", f.Audience, gcpapi.IsWord),
		optional("universe_domain", f.Universe, gcpapi.IsWord),
		optional("quota_project_id", f.QuotaProject, gcpapi.IsWord),
	)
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

// CheckUntrusted returns an error if using f would read a file, run a program,
// or call any server but Google's own and those of the allowed URLs.
func (f *Credentials) CheckUntrusted(allowed ...string) error {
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
		return f.Source.CheckUntrusted(allowed...)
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
