// Package gcpconfig decides which Google identity the options, the environment
// and the local files select. It uses no network and starts no process.
package gcpconfig

import (
	"cmp"
	"context"

	"golang.org/x/oauth2"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/oidc"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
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
