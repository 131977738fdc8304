package doctor

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
)

const maxReply = 8 << 20

// An apiServer speaks plain JSON, since typed clients would double the binary.
type apiServer struct {
	client *http.Client
	base   string
	bearer string // none is sent until the certificate has been checked
}

func (a *apiServer) send(ctx context.Context, method, path string, body []byte) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, a.base+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if a.bearer != "" {
		req.Header.Set("Authorization", "Bearer "+a.bearer)
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json")
	return a.client.Do(req)
}

// A statusError is an answer other than the one that was asked for.
type statusError struct {
	code    int
	message string
}

func (e *statusError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("%d %s: %s", e.code, http.StatusText(e.code), e.message), ": ")
}

// reviewSpec and reviewStatus hold the fields that are used of all three kinds of review.
type reviewSpec struct {
	Action    action `json:"resourceAttributes,omitzero"`
	Namespace string `json:"namespace,omitempty"`
}

type reviewStatus struct {
	UserInfo      User
	Allowed       bool
	ResourceRules []struct{ Resources []string }
}

type action struct {
	Verb      string `json:"verb"`
	Group     string `json:"group,omitempty"`
	Resource  string `json:"resource"`
	Namespace string `json:"namespace,omitempty"`
}

// review asks the server about the caller.
func (a *apiServer) review(ctx context.Context, apiVersion, kind string, spec reviewSpec) (reviewStatus, error) {
	request, _ := json.Marshal(struct { // strings cannot fail
		APIVersion string     `json:"apiVersion"`
		Kind       string     `json:"kind"`
		Spec       reviewSpec `json:"spec,omitzero"`
	}{apiVersion, kind, spec})
	resp, err := a.send(ctx, http.MethodPost, "/apis/"+apiVersion+"/"+strings.ToLower(kind)+"s", request)
	if err != nil {
		return reviewStatus{}, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxReply+1))
	var answer struct {
		Kind, Message string
		Status        reviewStatus
	}
	// A refusal has a message although its status, a string, does not decode.
	switch code, decodeErr := resp.StatusCode, json.Unmarshal(body, &answer); {
	case err != nil:
	case len(body) > maxReply:
		err = &statusError{code, "the answer is larger than the limit of 8 MiB"}
	case code != http.StatusCreated && code != http.StatusOK:
		err = &statusError{code, answer.Message}
	case decodeErr != nil || answer.Kind != kind:
		err = &statusError{code, "the answer is not a " + kind}
	default:
		return answer.Status, nil
	}
	return reviewStatus{}, err
}

// whoAmI asks for a SelfSubjectReview, which is v1 from Kubernetes 1.28 on.
func (a *apiServer) whoAmI(ctx context.Context) (*User, error) {
	status, err := a.review(ctx, "authentication.k8s.io/v1", "SelfSubjectReview", reviewSpec{})
	if statusOf(err) == http.StatusNotFound {
		status, err = a.review(ctx, "authentication.k8s.io/v1beta1", "SelfSubjectReview", reviewSpec{})
	}
	if err != nil {
		return nil, err
	}
	return &status.UserInfo, nil
}

// mayDoAnything asks in two ways. A rules review lists all that RBAC grants, but
// nothing of EKS access policies or Google's IAM, which only answer yes or no.
func (a *apiServer) mayDoAnything(ctx context.Context, namespace string) (bool, error) {
	const apiVersion = "authorization.k8s.io/v1"
	for _, common := range []action{
		{"list", "", "pods", namespace},
		{"list", "apps", "deployments", namespace},
		{"list", "", "namespaces", ""},
	} {
		access, err := a.review(ctx, apiVersion, "SelfSubjectAccessReview", reviewSpec{Action: common})
		if err != nil || access.Allowed {
			return access.Allowed, err
		}
	}
	granted, err := a.review(ctx, apiVersion, "SelfSubjectRulesReview", reviewSpec{Namespace: namespace})
	for _, rule := range granted.ResourceRules {
		// Everyone who has signed in may create the selfsubject reviews.
		if slices.ContainsFunc(rule.Resources, func(name string) bool { return !strings.HasPrefix(name, "selfsubject") }) {
			return true, nil
		}
	}
	return false, err
}
