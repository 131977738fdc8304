package gcpconfig

import (
	"errors"
	"slices"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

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

// checkOrigin refuses other credentials than those that a context was added with.
func (s *Resolved) checkOrigin(err error) error {
	switch want := s.Env.Get(environ.Require); {
	case want == "" || s.Login == "" || err != nil && !errors.Is(err, token.ErrLogin):
	case s.Origin() == want:
	case err != nil && slices.Contains([]string{"file", "metadata-server"}, want): // it says how to log in
	default:
		return token.ErrLogin.Errorf("the context needs the Google credentials that it was added with (%s), and they are not in use here", want).
			WithRemedy("provide them, or give it others with: kube-cloud-auth kubeconfig set CONTEXT --account EMAIL")
	}
	return err
}
