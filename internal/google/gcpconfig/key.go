package gcpconfig

import (
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Key digests what selects the identity. It is zero for a callback with no
// CacheKey, and for an opaque identity unless CacheOpaque is set.
func (s *Resolved) Key() token.Key {
	root, known := s.rootKey()
	if !known || s.IsOpaque() && !s.Config.CacheOpaque {
		return token.Key{}
	}
	parts := []string{"gke", s.Account, strings.Join(s.Impersonate, ","), s.TokenURL(), s.Gcloud.IAMURL.Value, s.Gcloud.Universe.Value}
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
		return []string{"token source", s.Config.CacheKey}, s.Config.CacheKey != ""
	case Exchange:
		if root.Job != nil {
			return []string{"job", root.Audience, root.Job.Key().String()}, true
		}
		return []string{"federation", root.Audience, s.Config.CacheKey}, s.Config.CacheKey != ""
	}
	file := s.File()
	parts = []string{"credentials", file.Text}
	switch kind := file.SubjectKind(); {
	case kind == SubjectAWS:
		parts = append(parts, s.Env.Get("AWS_ACCESS_KEY_ID"), s.Env.Get("AWS_SECRET_ACCESS_KEY"), s.Env.Get("AWS_SESSION_TOKEN"))
	case kind == SubjectExecutable:
		parts = append(parts, s.Env.Get("PATH"))
	case kind == SubjectFile && s.Account != "" && (file.Target() != "" || len(s.Impersonate) > 0):
		// The token is the service account's whatever the subject token is. As in
		// gcloud, the login so goes on working after a job has deleted that file.
		return append(parts, s.Gcloud.Dir), true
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
		// A bearer token in the file, such as a CI job's, says whose token is served.
		return !file.Base().Subject.HasBearerToken()
	}
	return true
}
