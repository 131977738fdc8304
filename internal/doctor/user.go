package doctor

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// checkUser signs a new token, so that it tests the identity and not
// what an earlier run has cached.
func (c *checker) checkUser(ctx context.Context, s *Step) error {
	bearer, err := c.identity.Token(ctx)
	if err != nil {
		return err
	}
	c.secrets.hide(bearer.Value, redacted)
	if c.api == nil {
		s.skip("a token was made, but there is no server to show it to")
		return nil
	}
	c.api.bearer = bearer.Value

	who := c.principal.Name
	switch c.user, err = c.api.whoAmI(ctx); {
	case statusOf(err) == http.StatusNotFound:
		s.summarize("the server does not name users; that takes Kubernetes 1.27")
	case err != nil:
		return c.explainStatus(ctx, err)
	case c.user.Name == "system:anonymous":
		return errAnonymous()
	default:
		who = c.user.Name + ", in groups " + strings.Join(c.user.Groups, ", ")
		s.summarize("%s", who)
	}
	return c.checkRights(ctx, s, who)
}

func (c *checker) checkRights(ctx context.Context, s *Step, who string) error {
	namespace := cmp.Or(c.Namespace, c.target.namespace, "default")
	switch allowed, err := c.api.mayDoAnything(ctx, namespace); {
	case statusOf(err) == http.StatusNotFound && c.user != nil:
		s.note("the server does not review access, so rights were not checked")
	case err != nil:
		return c.explainStatus(ctx, err)
	case !allowed:
		return c.withWrongIdentity(token.ErrDenied.Errorf("signed in as %s, but forbidden everything in namespace %q: either it has no rights, or they are in another namespace", who, namespace).
			WithRemedy("pass --namespace with the one that you work in, or %s", c.identity.GrantRemedy(c.principal.Name)))
	}
	return nil
}

func (c *checker) explainStatus(ctx context.Context, err error) error {
	switch code := statusOf(err); {
	case code == 0:
		return c.explainConnection(err)
	case code == http.StatusUnauthorized:
		ctx, cancel := context.WithTimeout(ctx, c.timeout())
		defer cancel()
		why := c.identity.ExplainUnauthorized(ctx, c.principal.Name, c.target.cluster())
		err = token.ErrDenied.Errorf("401 Unauthorized: %s", why.Cause).WithRemedy("%s", why.Remedy)
		if why.AnyIdentity {
			return err
		}
		return c.withWrongIdentity(err)
	case code == http.StatusForbidden && strings.Contains(err.Error(), `"system:anonymous"`):
		return errAnonymous()
	case code == http.StatusForbidden:
		return c.withWrongIdentity(token.ErrDenied.Errorf("signed in, but forbidden: %w", err).WithRemedy("%s", c.identity.ForbiddenRemedy(c.principal.Name, c.target.Host)))
	}
	return token.ErrUnreachable.Errorf("%s answered %w", c.target.address(), err).
		WithRemedy("check that this is the API server and that it is healthy, then try again")
}

func errAnonymous() error {
	return token.ErrDenied.Errorf("the request arrived as system:anonymous, so its token was lost on the way").
		WithRemedy("look for a proxy or load balancer that drops the Authorization header")
}

// statusOf returns the HTTP status in err, or 0.
func statusOf(err error) int {
	if answer, ok := errors.AsType[*statusError](err); ok {
		return answer.code
	}
	return 0
}
