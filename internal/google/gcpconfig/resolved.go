// Package gcpconfig decides which Google identity the options, the environment
// and the local files select. It uses no network and starts no process.
package gcpconfig

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/oauth2"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/oidc"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Resolved is one reading of everything local that selects the identity. The
// cache key and the token both come from it, so they cannot disagree.
type Resolved struct {
	Root        Root
	Impersonate []string // applied after any impersonation in a credentials file
	Account     string   // the gcloud account, if one selected Root

	// NeedsGcloud is the reason that only gcloud can use Root, or "".
	NeedsGcloud string

	Login       LoginKind // "" for an injected identity or an OIDC source
	Description string    // what the credentials are, for messages
	Reason      string    // why they were chosen

	Config Config // what was asked for
	Env    environ.Env
	Gcloud *Gcloud

	memo *safefile.Memo
}

// A Root is the credentials that give the first token, before any impersonation.
// It is one of the types below.
type Root interface{ isRoot() }

type (
	// AccessToken is a token from a variable or a file, with no known expiry.
	AccessToken string

	// File is credentials JSON.
	File struct {
		*Credentials
		Name, Text   string
		SubjectToken string // for federation from a file
	}

	// Machine is the service account of a metadata server.
	Machine struct{ Metadata gcpapi.MetadataServer }

	// AccountWithoutFile is a gcloud account that has no readable login file. It
	// is either the machine's service account, or only in gcloud's database.
	AccountWithoutFile struct{ Metadata gcpapi.MetadataServer }

	// TokenSource is the caller's own source.
	TokenSource struct{ oauth2.TokenSource }

	// Exchange is federation with the OIDC token that either the caller's function or a CI
	// job gives.
	Exchange struct {
		Audience string
		Token    func(context.Context) (string, error)
		Job      oidc.Source
	}
)

func (AccessToken) isRoot()        {}
func (File) isRoot()               {}
func (Machine) isRoot()            {}
func (AccountWithoutFile) isRoot() {}
func (TokenSource) isRoot()        {}
func (Exchange) isRoot()           {}

// File returns the root if it is a file, and otherwise one with empty fields.
func (s *Resolved) File() File {
	if file, ok := s.Root.(File); ok {
		return file
	}
	return File{Credentials: &Credentials{}}
}

// IsPlainAccessToken reports whether the token is a given one, passed on as it is.
func (s *Resolved) IsPlainAccessToken() bool {
	_, ok := s.Root.(AccessToken)
	return ok && len(s.Impersonate) == 0
}

// Name returns whom the final token is for, or "" if only Google can tell.
func (s *Resolved) Name() string {
	if n := len(s.Impersonate); n > 0 {
		return s.Impersonate[n-1]
	}
	return s.RootName()
}

// RootName is [Resolved.Name] without [Resolved.Impersonate].
func (s *Resolved) RootName() string {
	file := s.File()
	if file.Type == TypeServiceAccount {
		return file.ClientEmail
	}
	return cmp.Or(file.Target(), s.Account, file.Account)
}

// Defaults returns the project and location to look for a cluster in, if any.
func (s *Resolved) Defaults() (project, location string) {
	settings := s.Gcloud
	if s.Login != "" && settings.Name == "" {
		// gcloud's files have not been read, as this login must work if they are broken.
		if loaded, err := LoadGcloud(s.memo, s.Env); err == nil {
			settings = loaded
		}
	}
	if s.Login == LoginTerraform {
		project = s.Env.Get("GOOGLE_PROJECT", "GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT")
	}
	return cmp.Or(s.Config.Project, project, settings.Project.Value, s.File().Base().Project), cmp.Or(settings.Zone.Value, settings.Region.Value)
}

// Metadata returns the metadata server that this login may ask, if there is one.
func (s *Resolved) Metadata() gcpapi.MetadataServer {
	if s.Login == "" || (s.Login == LoginGcloud && s.Gcloud.CheckMetadata.Is(false)) {
		return gcpapi.MetadataServer{}
	}
	return gcpapi.FindMetadata(s.Env)
}

// Key digests what selects the identity. It is zero for a callback with no
// cache key, and for an opaque identity unless CacheOpaque is set.
func (s *Resolved) Key() token.Key {
	root, known := s.rootKey()
	if !known || s.IsOpaque() && !s.Config.CacheOpaque {
		return token.Key{}
	}
	parts := []string{"gke", s.Account, s.RequiredPrincipal(), strings.Join(s.Impersonate, ","), s.TokenURL(), s.Gcloud.IAMURL.Value, s.Gcloud.Universe.Value}
	return token.NewKey(append(parts, root...)...)
}

func (s *Resolved) rootKey() (parts []string, known bool) {
	switch root := s.Root.(type) {
	case AccessToken:
		return []string{"access token", string(root)}, true
	case Machine:
		return []string{"metadata server", root.Metadata.Host}, true
	case AccountWithoutFile:
		return []string{"account name", root.Metadata.Host, s.Gcloud.Dir}, true
	case TokenSource:
		return []string{"token source", s.Config.Identity.cacheKey}, s.Config.Identity.cacheKey != ""
	case Exchange:
		if root.Job != nil {
			return []string{"job", root.Audience, root.Job.Key().String()}, true
		}
		return []string{"federation", root.Audience, s.Config.Identity.cacheKey}, s.Config.Identity.cacheKey != ""
	}
	file := s.File()
	parts = []string{"credentials", file.Text}
	switch file.SubjectKind() {
	case SubjectAWS:
		parts = append(parts, s.Env.Get("AWS_ACCESS_KEY_ID"), s.Env.Get("AWS_SECRET_ACCESS_KEY"), s.Env.Get("AWS_SESSION_TOKEN"))
	case SubjectExecutable:
		parts = append(parts, s.Env.Get("PATH"))
	}
	if s.NeedsGcloud != "" {
		parts = append(parts, s.Gcloud.Dir)
	}
	return append(parts, file.SubjectToken), true
}

// IsOpaque reports whether the credentials come from a server or a program, so
// that the identity can change while every local file and variable stays the same.
func (s *Resolved) IsOpaque() bool {
	_, isMachine := s.Root.(Machine)
	switch file := s.File(); file.SubjectKind() {
	case "", SubjectFile:
		return isMachine
	case SubjectURL:
		// A CI job's own bearer says whose token is served. Any other may be a broker's.
		return !file.Base().Subject.hasBearer(s.Env.Get("ACTIONS_ID_TOKEN_REQUEST_TOKEN"))
	}
	return true
}

// Notes returns lines about what may surprise the user.
func (s *Resolved) Notes() []string {
	return slices.DeleteFunc([]string{s.IgnoredAccountNote(), s.otherLoginNote(), s.cacheNote()}, func(note string) bool { return note == "" })
}

// IgnoredAccountNote returns "" unless an account was asked for and is not used.
func (s *Resolved) IgnoredAccountNote() string {
	if s.Config.Account == "" || s.Account != "" {
		return ""
	}
	return fmt.Sprintf("the account %s is not used: as in gcloud, %s comes first", s.Config.Account, s.Description)
}

func (s *Resolved) cacheNote() string {
	switch {
	case s.IsOpaque() && !s.Config.CacheOpaque:
		return "this identity can change while local files stay the same, so its tokens are not cached unless opaque caching is on"
	case s.IsPlainAccessToken():
		return "an access token does not say when it expires, so it is neither cached nor renewed"
	case s.NeedsGcloud != "":
		return "gcloud is run for each new token, because the login " + s.NeedsGcloud
	}
	return ""
}

// otherLoginNote warns when the files show that kubectl and, say, Terraform's
// Google provider would not be the same person. Often only Google can tell.
func (s *Resolved) otherLoginNote() string {
	if s.Login != LoginGcloud && s.Login != LoginADC {
		return ""
	}
	var err error
	user, adc := s, s
	if s.Login == LoginADC {
		user, err = Resolve(Config{Login: LoginGcloud, Env: s.Env}, s.memo)
	} else {
		adc, err = Resolve(Config{Login: LoginADC, Env: s.Env}, s.memo)
	}
	if err != nil || user.RootName() == "" || adc.RootName() == "" || user.RootName() == adc.RootName() {
		return ""
	}
	return fmt.Sprintf("gcloud (%s) and Application Default Credentials (%s) are different identities", user.RootName(), adc.RootName())
}
