// Package gcpconfig decides which Google identity the options, the environment
// and the local files select. It uses no network, and only
// [Resolved.GcloudToken] starts a process.
package gcpconfig

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/oidc"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Resolved is one reading of everything local that selects the identity. The
// cache key and the token both come from it, so they cannot disagree.
type Resolved struct {
	// One of these is the root: it gives the first token, before any impersonation.
	AccessToken string // from a variable or a file, with no known expiry
	File        Credentials
	TokenSource oauth2.TokenSource // the caller's own
	Exchange    *Exchange

	// Machine is the root for a metadata server's service account. It is also set for an
	// Account with no readable login file, which is either that or only in gcloud's database.
	Machine *gcpapi.MetadataServer

	Impersonate []string // applied after any impersonation in a credentials file
	Account     string   // the gcloud account, if one selected the root

	// NeedsGcloud is the reason that only gcloud can use the root, or "".
	NeedsGcloud string

	Login       LoginKind // "" for an injected identity or an OIDC source
	Description string    // what the credentials are, for messages
	Reason      string    // why they were chosen

	Config Config // what was asked for
	Env    environ.Env
	Gcloud *Gcloud

	memo    *safefile.Memo
	rootKey []string // what tells the root from others; nil if that is unknown
}

// An Exchange is federation with the OIDC token that either the caller's function or
// a CI job gives.
type Exchange struct {
	Audience string
	Token    func(context.Context) (string, error)
	Job      *oidc.Source
}

// isPlainAccessToken reports whether the token is a given one, passed on as it is.
func (s *Resolved) isPlainAccessToken() bool { return s.AccessToken != "" && len(s.Impersonate) == 0 }

// Name returns whom the final token is for, or "" if only Google can tell.
func (s *Resolved) Name() string {
	if n := len(s.Impersonate); n > 0 {
		return s.Impersonate[n-1]
	}
	if s.File.Type == TypeServiceAccount {
		return s.File.ClientEmail
	}
	return cmp.Or(s.File.Target(), s.Account, s.File.Account)
}

// JobFileVariable names the credentials file of Google's GitHub action, which has a
// new path each time the action runs.
const JobFileVariable = "GOOGLE_GHA_CREDS_PATH"

// Origin names credentials that no flag selects: by their variable, if they follow
// one. It is "" for any others. Kubeconfigs store it in [environ.Require].
func (s *Resolved) Origin() string {
	variables := TerraformVariables(s.Env)
	switch file := s.File.Name; {
	case s.Account != "" || s.Login == "":
		return ""
	case file != "" && file == s.Env.Get(JobFileVariable):
		return JobFileVariable
	case s.Login == LoginTerraform && len(variables) > 0:
		return variables[0]
	case s.Login == LoginGcloud && s.Env.Get(accessTokenVariable) != "":
		return accessTokenVariable
	case s.Machine != nil:
		return "metadata-server"
	}
	return "file"
}

// RequiredPrincipal returns who a context demands that the credentials are, or "".
// After an impersonation it makes no difference whose they were.
func (s *Resolved) RequiredPrincipal() string {
	want := s.Env.Get(environ.Principal)
	if want == environ.AnyPrincipal || len(s.Impersonate) > 0 || s.Origin() == "" {
		return ""
	}
	return want
}

// Defaults returns the project and location to look for a cluster in, if any.
func (s *Resolved) Defaults() (project, location string) {
	settings := s.Gcloud
	// gcloud's files have not been read, as such a login must work if they are broken.
	if loaded := NewGcloud(s.Env); s.Config.Login.isForApplications() && loaded.Load(s.memo) == nil {
		settings = loaded
	}
	if s.Login == LoginTerraform {
		project = s.Env.Get("GOOGLE_PROJECT", "GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT")
	}
	project = cmp.Or(s.Config.Project, project, settings.Get("core/project"), s.File.Base().Project)
	return project, cmp.Or(settings.Get("compute/zone"), settings.Get("compute/region"))
}

// Metadata returns the metadata server that this login may ask, if there is one.
func (s *Resolved) Metadata() gcpapi.MetadataServer {
	if s.Login == "" || (s.Login == LoginGcloud && s.Gcloud.is("core/check_gce_metadata", false)) {
		return gcpapi.MetadataServer{}
	}
	return gcpapi.FindMetadata(s.Env)
}

// Key digests what selects the identity. It is zero for a callback with no
// cache key, and for an opaque identity unless CacheOpaque is set.
func (s *Resolved) Key() token.Key {
	if s.rootKey == nil || s.IsOpaque() && !s.Config.CacheOpaque {
		return token.Key{}
	}
	servers := []string{s.TokenURL(), s.Gcloud.Get(overrideOf + "iamcredentials"), s.Gcloud.Get(universeProperty)}
	parts := slices.Concat([]string{"gke", s.Account, s.RequiredPrincipal(), strings.Join(s.Impersonate, ",")}, servers, s.rootKey)
	switch s.File.SubjectKind() {
	case SubjectAWS:
		parts = append(parts, s.Env.Get("AWS_ACCESS_KEY_ID"), s.Env.Get("AWS_SECRET_ACCESS_KEY"), s.Env.Get("AWS_SESSION_TOKEN"))
	case SubjectExecutable:
		parts = append(parts, s.Env.Get("PATH"))
	}
	if s.NeedsGcloud != "" {
		parts = append(parts, s.Gcloud.Dir)
	}
	return token.NewKey(append(parts, s.File.SubjectToken)...)
}

// IsOpaque reports whether the credentials come from a server or a program, so
// that the identity can change while every local file and variable stays the same.
func (s *Resolved) IsOpaque() bool {
	switch s.File.SubjectKind() {
	case "", SubjectFile:
		return s.Machine != nil && s.Account == ""
	case SubjectURL:
		// A CI job's own bearer says whose token is served. Any other may be a broker's.
		return !s.File.Base().Subject.hasBearer(s.Env.Get("ACTIONS_ID_TOKEN_REQUEST_TOKEN"))
	}
	return true
}

// Notes returns lines about what may surprise the user.
func (s *Resolved) Notes() (notes []string) {
	if note := s.IgnoredAccountNote(); note != "" {
		notes = append(notes, note)
	}
	switch {
	case s.IsOpaque() && !s.Config.CacheOpaque:
		return append(notes, "this identity can change while local files stay the same, so its tokens are not cached unless opaque caching is on")
	case s.isPlainAccessToken():
		return append(notes, "an access token does not say when it expires, so it is neither cached nor renewed")
	case s.NeedsGcloud != "":
		return append(notes, "gcloud is run for each new token, because the login "+s.NeedsGcloud)
	}
	return notes
}

// IgnoredAccountNote returns "" unless an account was asked for and is not used.
func (s *Resolved) IgnoredAccountNote() string {
	if s.Config.Account == "" || s.Account != "" {
		return ""
	}
	return fmt.Sprintf("the account %s is not used: as in gcloud, %s comes first", s.Config.Account, s.Description)
}

// Universe returns the domain of the Google cloud that the identity belongs to.
func (s *Resolved) Universe() string {
	domain := cmp.Or(s.File.Base().Universe, defaultUniverse)
	if s.Login == LoginGcloud && domain == defaultUniverse {
		return cmp.Or(s.Gcloud.Get(universeProperty), domain)
	}
	return domain
}

// TokenURL returns the endpoint that issues the first token. auth/token_host
// overrides the token_uri of gcloud's own logins, and of other files only if
// they name Google's server.
func (s *Resolved) TokenURL() string {
	base := s.File.Base()
	switch {
	case base.Type == TypeExternal, s.Exchange != nil:
		return cmp.Or(base.TokenURL, s.APIURL("sts", "token"))
	case base.Type == TypeExternalUser:
		return cmp.Or(base.TokenURL, s.APIURL("sts", "oauthtoken"))
	case s.Login == LoginGcloud, IsGoogle(base.TokenURI):
		return cmp.Or(s.Gcloud.Get(tokenHostProperty), base.TokenURI, google.JWTTokenURL)
	default:
		return cmp.Or(base.TokenURI, s.Gcloud.Get(tokenHostProperty), google.JWTTokenURL)
	}
}

// APIURL returns the URL of path in a service's API, such as that of "container".
func (s *Resolved) APIURL(service, path string) string {
	server := cmp.Or(s.Gcloud.Get(overrideOf+service), "https://"+service+"."+s.Universe())
	return strings.TrimSuffix(server, "/") + "/v1/" + path
}

// GatewayURL returns the URL of path in a location's Connect Gateway API. As in
// gcloud, the location goes before the host even if that is an override.
func (s *Resolved) GatewayURL(location, path string) string {
	base := s.APIURL("connectgateway", "")
	if location != "global" && !strings.Contains(base, location) {
		base = strings.Replace(base, "://", "://"+location+"-", 1)
	}
	return base + path
}

// QuotaProject returns the project that the user has chosen to bill calls to.
func (s *Resolved) QuotaProject() string {
	// gcloud also takes words such as CURRENT_PROJECT, which ask for the default.
	if chosen := s.Gcloud.Get("billing/quota_project"); chosen != "" && chosen == strings.ToLower(chosen) {
		return chosen
	}
	if len(s.Impersonate) > 0 {
		return ""
	}
	return s.File.QuotaProject
}
