package doctor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"k8s.io/client-go/transport"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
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
	if c.client == nil {
		s.skip("a token was made, but there is no server to show it to")
		return nil
	}
	// No token is sent until the certificate has been checked.
	c.client.Transport = transport.NewBearerAuthRoundTripper(bearer.Value, c.client.Transport)

	who := c.principal.Name
	self, err := c.review(ctx, "authentication.k8s.io/v1", "SelfSubjectReview", reviewSpec{})
	if errors.Is(err, errNotServed) { // before Kubernetes 1.28
		self, err = c.review(ctx, "authentication.k8s.io/v1beta1", "SelfSubjectReview", reviewSpec{})
	}
	switch {
	case errors.Is(err, errNotServed):
		s.summarize("the server does not name users; that takes Kubernetes 1.27")
	case err != nil:
		return err
	case self.UserInfo.Name == "system:anonymous":
		return errAnonymous()
	default:
		c.user = &self.UserInfo
		who = c.user.Name + ", in groups " + strings.Join(c.user.Groups, ", ")
		s.summarize("%s", who)
	}

	namespace := cmp.Or(c.Namespace, c.context.Namespace, "default")
	switch allowed, err := c.mayDoAnything(ctx, namespace); {
	case errors.Is(err, errNotServed) && c.user != nil:
		s.note("the server does not review access, so rights were not checked")
	case err != nil:
		return err
	case !allowed:
		return c.withWrongIdentity(token.ErrDenied.Errorf("signed in as %s, but forbidden everything in namespace %q: either it has no rights, or they are in another namespace", who, namespace).
			WithRemedy("pass --namespace with the one that you work in, or %s", c.identity.GrantRemedy(c.principal.Name, "")))
	}
	return nil
}

// mayDoAnything asks in two ways. A rules review lists all that RBAC grants, but
// nothing of EKS access policies or Google's IAM, which only answer yes or no.
func (c *checker) mayDoAnything(ctx context.Context, namespace string) (bool, error) {
	const apiVersion = "authorization.k8s.io/v1"
	for _, common := range []map[string]string{
		{"verb": "list", "resource": "pods", "namespace": namespace},
		{"verb": "list", "group": "apps", "resource": "deployments", "namespace": namespace},
		{"verb": "list", "resource": "namespaces"},
	} {
		access, err := c.review(ctx, apiVersion, "SelfSubjectAccessReview", reviewSpec{Action: common})
		if err != nil || access.Allowed {
			return access.Allowed, err
		}
	}
	granted, err := c.review(ctx, apiVersion, "SelfSubjectRulesReview", reviewSpec{Namespace: namespace})
	for _, rule := range granted.ResourceRules {
		// Everyone who has signed in may create the selfsubject reviews.
		if slices.ContainsFunc(rule.Resources, func(name string) bool { return !strings.HasPrefix(name, "selfsubject") }) {
			return true, nil
		}
	}
	return false, err
}

// reviewSpec and reviewStatus hold the fields that are used of all three kinds of
// review. Typed clients would double the binary.
type reviewSpec struct {
	Action    map[string]string `json:"resourceAttributes,omitempty"`
	Namespace string            `json:"namespace,omitempty"`
}

type reviewStatus struct {
	UserInfo      User
	Allowed       bool
	ResourceRules []struct{ Resources []string }
}

const maxReply = 8 << 20

// review asks the server about the caller. Its errors are explained.
func (c *checker) review(ctx context.Context, apiVersion, kind string, spec reviewSpec) (reviewStatus, error) {
	request, _ := json.Marshal(struct { // strings cannot fail
		APIVersion string     `json:"apiVersion"`
		Kind       string     `json:"kind"`
		Spec       reviewSpec `json:"spec,omitzero"`
	}{apiVersion, kind, spec})
	resp, err := c.send(ctx, http.MethodPost, "/apis/"+apiVersion+"/"+strings.ToLower(kind)+"s", request)
	if err != nil {
		return reviewStatus{}, err
	}
	defer resp.Body.Close()

	var answer struct {
		Kind, Message string
		Status        reviewStatus
	}
	body, err := safefile.ReadAll(resp.Body, "the answer", maxReply)
	decodeErr := json.Unmarshal(body, &answer)
	switch {
	case err != nil:
		answer.Message = err.Error()
	case resp.StatusCode != http.StatusCreated && resp.StatusCode != http.StatusOK:
		// A refusal has a message although its status, a string, does not decode.
	case decodeErr != nil || answer.Kind != kind:
		answer.Message = "the answer is not a " + kind
	default:
		return answer.Status, nil
	}
	return reviewStatus{}, c.explainStatus(ctx, resp, answer.Message)
}

var errNotServed = errors.New("404 Not Found")

// explainStatus is for an answer other than the one that was asked for.
func (c *checker) explainStatus(ctx context.Context, resp *http.Response, message string) error {
	err := errors.New(strings.TrimSuffix(resp.Status+": "+message, ": "))
	switch resp.StatusCode {
	case http.StatusNotFound:
		err = errNotServed
	case http.StatusUnauthorized:
		ctx, cancel := context.WithTimeout(ctx, c.timeout())
		defer cancel()
		why := c.identity.ExplainUnauthorized(ctx, c.principal.Name, c.cluster())
		err = token.ErrDenied.Errorf("401 Unauthorized: %s", why.Cause).WithRemedy("%s", why.Remedy)
		if why.AnyIdentity {
			return err
		}
		return c.withWrongIdentity(err)
	case http.StatusForbidden:
		if strings.Contains(message, `"system:anonymous"`) {
			return errAnonymous()
		}
		return c.withWrongIdentity(token.ErrDenied.Errorf("signed in, but forbidden: %w", err).
			WithRemedy("%s", c.identity.GrantRemedy(c.principal.Name, c.target.Host)))
	}
	return token.ErrUnreachable.Errorf("%s answered %w", c.target.address(), err).
		WithRemedy("check that this is the API server and that it is healthy, then try again")
}

func errAnonymous() error {
	return token.ErrDenied.Errorf("the request arrived as system:anonymous, so its token was lost on the way").
		WithRemedy("look for a proxy or load balancer that drops the Authorization header")
}
