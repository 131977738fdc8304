package credfile

import (
	"cmp"
	"errors"
	"net/url"
	"slices"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/api"
)

func (f *File) check() error {
	return cmp.Or(
		f.checkType(),
		optional("token_uri", f.TokenURI, api.IsURL),
		optional("token_url", f.TokenURL, api.IsURL),
		optional("service_account_impersonation_url", f.ImpersonationURL, func(u string) bool { return api.IsURL(u) && f.Target() != "" }),
		optional("client_email", f.ClientEmail, IsServiceAccount),
		optional("account", f.Account, api.IsWord),
		optional("audience", f.Audience, api.IsWord),
		optional("universe_domain", f.Universe, api.IsWord),
		optional("quota_project_id", f.QuotaProject, api.IsWord),
	)
}

func (f *File) checkType() error {
	switch f.Type {
	case ServiceAccount:
		return cmp.Or(required("client_email", f.ClientEmail), required("private_key", f.PrivateKey))
	case User, ExternalUser:
		return cmp.Or(required("refresh_token", f.RefreshToken), required("client_id", f.ClientID), required("client_secret", f.ClientSecret))
	case External:
		return cmp.Or(required("audience", f.Audience), required("subject_token_type", f.SubjectTokenType), f.Subject.check())
	case Impersonated:
		return required("service_account_impersonation_url", f.ImpersonationURL)
	case "":
		return errors.New("type is missing")
	default:
		return errors.New("its type is none of " + ServiceAccount + ", " + User + ", " + External + ", " + ExternalUser + " and " + Impersonated)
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

// CheckConfined returns an error if using f would read a file, run a program,
// or call any server but Google's own and those of the allowed URLs.
func (f *File) CheckConfined(allowed ...string) error {
	if f.Type == External {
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
	if f.Type == Impersonated {
		return f.Source.CheckConfined(allowed...)
	}
	return nil
}

// IsGoogle reports whether rawURL is on one of Google's sign-in servers. The
// list is exact because others, such as storage.googleapis.com, serve what
// anyone has put there.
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
