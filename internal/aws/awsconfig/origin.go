package awsconfig

import (
	"errors"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Origin names credentials that come from the environment or the machine, which no
// flag can select. It is "" for any others. Kubeconfigs store it in [environ.Require].
func (r Resolved) Origin() string {
	if len(r.Roles) > len(r.Config.AllRoles()) {
		return "" // the profile's role decides
	}
	switch root := r.Root.(type) {
	case Keys:
		switch {
		case strings.HasPrefix(root.From, "profile "):
		case root.SessionToken == "":
			return "AWS_ACCESS_KEY_ID=" + root.ID
		default:
			return "AWS_SESSION_TOKEN" // the ID changes with each session
		}
	case WebIdentity:
		if root.TokenFile.NamedBy == "AWS_WEB_IDENTITY_TOKEN_FILE" {
			return "AWS_ROLE_ARN=" + root.Role.ARN
		}
	case Container:
		return "container-role"
	case Instance:
		return "instance-role"
	}
	return ""
}

// CouldBeAnyone reports whether [Resolved.Origin] gives only the credentials' kind.
func (r Resolved) CouldBeAnyone() bool {
	origin := r.Origin()
	return origin != "" && !strings.Contains(origin, "=")
}

// RequiredPrincipal returns who a context demands that the credentials are, or "".
// After a role it makes no difference whose they were.
func (r Resolved) RequiredPrincipal() string {
	want := r.Env.Get(environ.Principal)
	if want == environ.AnyPrincipal || len(r.Roles) > 0 || r.Config.Profile != "" || !r.CouldBeAnyone() {
		return ""
	}
	return want
}

// checkOrigin refuses other credentials than those that a context was added with.
// A flag that names credentials overrides that.
func (r *resolver) checkOrigin(err error) error {
	want := r.env.Get(environ.Require)
	if want == "" || r.cfg.Profile+r.cfg.SSOSession+r.cfg.OIDC != "" || r.cfg.Injected() ||
		err == nil && r.result.Origin() == want || err != nil && !errors.Is(err, token.ErrLogin) {
		return err
	}
	return token.ErrLogin.Errorf("the context needs the AWS credentials that it was added with (%s), and they are not in use here", want).
		WithRemedy("provide them, or give it others with: kube-cloud-auth kubeconfig set CONTEXT --profile NAME")
}
