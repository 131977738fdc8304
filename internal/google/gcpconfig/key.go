package gcpconfig

import (
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/credfile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Key digests what selects the identity. It is zero for a callback with no
// CacheKey, and for an opaque identity unless CacheOpaque is set. Its parts and
// their order are part of the cache's format.
func (s *Setup) Key() token.Key {
	var accessToken, metadataHost string
	var extra []string
	needsCacheKey := false
	switch root := s.Root.(type) {
	case AccessToken:
		accessToken = string(root)
	case Machine:
		metadataHost = root.Metadata.Host
	case AccountWithoutFile:
		metadataHost, extra = root.Metadata.Host, []string{s.Gcloud.Dir}
	case TokenSource:
		needsCacheKey = true
	case Federation:
		needsCacheKey, extra = root.Job == nil, []string{root.Audience}
		if root.Job != nil {
			extra = append(extra, root.Job.Key().String())
		}
	}
	if (needsCacheKey && s.CacheKey == "") || (s.IsOpaque() && !s.CacheOpaque) {
		return token.Key{}
	}
	kind, file := s.Root.kind(), s.File()
	if s.NeedsGcloud != "" {
		kind, extra = "gcloud", []string{s.Gcloud.Dir}
	}
	switch file.SubjectKind() {
	case credfile.FromAWS:
		extra = append(extra, s.Env.Get("AWS_ACCESS_KEY_ID"), s.Env.Get("AWS_SECRET_ACCESS_KEY"), s.Env.Get("AWS_SESSION_TOKEN"))
	case credfile.FromExecutable:
		extra = append(extra, s.Env.Get("PATH"))
	}
	return token.NewKey(append([]string{
		"gke", kind, s.CacheKey, s.Account, accessToken, file.Text, file.SubjectToken, metadataHost,
		strings.Join(s.Impersonate, ","), s.TokenURL(), s.Gcloud.IAMURL.Value, s.Gcloud.Universe.Value,
	}, extra...)...)
}

// IsOpaque reports whether the credentials come from a server or a program, so
// that the identity can change while every local file and variable stays the same.
func (s *Setup) IsOpaque() bool {
	_, isMachine := s.Root.(Machine)
	switch file := s.File(); file.SubjectKind() {
	case "", credfile.FromFile:
		return isMachine
	case credfile.FromURL:
		// A bearer token in the file, such as a CI job's, says whose token is served.
		return !file.Base().Subject.HasBearerToken()
	}
	return true
}

// KeyWithoutSubjectToken returns the key that a gcloud login by federation from a
// file has once that file is gone. It is zero unless the login goes on to a service
// account, since otherwise only the subject token says whose token it is.
func (s *Setup) KeyWithoutSubjectToken() token.Key {
	file := s.File()
	if s.Account == "" || file.SubjectKind() != credfile.FromFile || (file.Target() == "" && len(s.Impersonate) == 0) {
		return token.Key{}
	}
	later := *s
	file.SubjectToken = ""
	later.Root, later.NeedsGcloud = file, "has no subject token"
	return later.Key()
}
