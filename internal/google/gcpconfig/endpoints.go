package gcpconfig

import (
	"cmp"
	"strings"

	"golang.org/x/oauth2/google"
)

// Universe returns the domain of the Google cloud that the identity belongs to.
func (s *Resolved) Universe() string {
	domain := cmp.Or(s.File.Base().Universe, DefaultUniverse)
	if s.Login == LoginGcloud && domain == DefaultUniverse {
		return cmp.Or(s.Gcloud.Universe.Value, domain)
	}
	return domain
}

// TokenURL returns the endpoint that issues the first token. auth/token_host
// overrides the token_uri of gcloud's own logins, and of other files only if
// they name Google's server.
func (s *Resolved) TokenURL() string {
	base := s.File.Base()
	sts := cmp.Or(s.Gcloud.STSURL.Value, "https://sts.googleapis.com")
	switch {
	case base.Type == TypeExternal, s.Exchange != nil:
		return cmp.Or(base.TokenURL, apiURL(sts, "token"))
	case base.Type == TypeExternalUser:
		return cmp.Or(base.TokenURL, apiURL(sts, "oauthtoken"))
	case s.Login == LoginGcloud, IsGoogle(base.TokenURI):
		return cmp.Or(s.Gcloud.TokenURL.Value, base.TokenURI, google.JWTTokenURL)
	default:
		return cmp.Or(base.TokenURI, s.Gcloud.TokenURL.Value, google.JWTTokenURL)
	}
}

// IAMURL returns the URL of path in the IAM Service Account Credentials API.
func (s *Resolved) IAMURL(path string) string {
	return apiURL(cmp.Or(s.Gcloud.IAMURL.Value, "https://iamcredentials.googleapis.com"), path)
}

// ContainerURL returns the URL of path in the GKE API.
func (s *Resolved) ContainerURL(path string) string {
	return apiURL(cmp.Or(s.Gcloud.ContainerURL.Value, "https://container."+s.Universe()), path)
}

// ResourceManagerURL returns the URL of path in the Resource Manager API.
func (s *Resolved) ResourceManagerURL(path string) string {
	return apiURL(cmp.Or(s.Gcloud.ResourceManagerURL.Value, "https://cloudresourcemanager."+s.Universe()), path)
}

// GatewayURL returns the URL of path in a location's Connect Gateway API. As in
// gcloud, the location goes before the host even if that is an override.
func (s *Resolved) GatewayURL(location, path string) string {
	server := cmp.Or(s.Gcloud.GatewayURL.Value, "https://connectgateway."+s.Universe())
	if location != "global" && !strings.Contains(server, location) {
		server = strings.Replace(server, "://", "://"+location+"-", 1)
	}
	return apiURL(server, path)
}

func apiURL(server, path string) string { return strings.TrimSuffix(server, "/") + "/v1/" + path }

// QuotaProject returns the project that the user has chosen to bill calls to.
func (s *Resolved) QuotaProject() string {
	// gcloud also takes words such as CURRENT_PROJECT, which ask for the default.
	if chosen := s.Gcloud.QuotaProject.Value; chosen != "" && chosen == strings.ToLower(chosen) {
		return chosen
	}
	if len(s.Impersonate) > 0 {
		return ""
	}
	return s.File.QuotaProject
}
