package lab

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	upstream "sigs.k8s.io/aws-iam-authenticator/pkg/token"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

// Admins is the group that may do anything.
const Admins = "system:masters"

// An Authenticator is a cluster's token webhook. EKS tokens are checked by
// aws-iam-authenticator's own verifier, which asks the fake STS. For any other
// token the fake returns the Google principal.
//
// The Kubernetes user is named as the cloud names the caller: by an ARN, which
// for a role includes the session, or by an email address.
type Authenticator struct {
	cloud    *fakecloud.Cloud
	verifier upstream.Verifier
	webhook  *httptest.Server

	mu      sync.Mutex
	groups  map[string][]string
	revoked map[string]bool
	reviews []Review
}

// A Review is the result of one TokenReview.
type Review struct {
	Token string
	User  string // empty if the cloud rejected the token
	Err   error  // why the request got 401
}

// NewAuthenticator returns an authenticator with no API server in front of it,
// for tests that need only [Authenticator.VerifyEKS].
func (l *Lab) NewAuthenticator(t testing.TB, cluster, partition string) *Authenticator {
	t.Helper()
	a := &Authenticator{
		cloud:    l.Cloud,
		verifier: newVerifier(t, cluster, partition, l.Cloud.Client().Transport),
		groups:   map[string][]string{},
		revoked:  map[string]bool{},
	}
	a.webhook = httptest.NewServer(http.HandlerFunc(a.serveReview))
	t.Cleanup(a.webhook.Close)
	return a
}

// Map lets a principal sign in, as a member of groups. With none it is signed in
// but forbidden nearly everything; a principal that was never mapped gets 401.
// A role's ARN stands for all of its sessions.
func (a *Authenticator) Map(principal string, groups ...string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.groups[principal] = groups
}

// Revoke makes this cluster reject a token that the cloud still accepts. For
// one that it has already accepted, see [Cluster.AwaitRejection].
func (a *Authenticator) Revoke(token string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.revoked[token] = true
}

// Reviews returns the reviews so far, oldest first. There is one for each 401,
// but the API server caches a successful one for ten seconds.
func (a *Authenticator) Reviews() []Review {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.reviews)
}

// Rejections returns the reviews that ended in 401.
func (a *Authenticator) Rejections() []Review {
	return slices.DeleteFunc(a.Reviews(), func(r Review) bool { return r.Err == nil })
}

// Tokens returns the distinct tokens seen so far, oldest first.
func (a *Authenticator) Tokens() []string {
	var tokens []string
	for _, review := range a.Reviews() {
		if !slices.Contains(tokens, review.Token) {
			tokens = append(tokens, review.Token)
		}
	}
	return tokens
}

// VerifyEKS asks the upstream verifier about a token, and records nothing. Like
// every review of an EKS token, it costs one call of GetCallerIdentity.
func (a *Authenticator) VerifyEKS(token string) (*upstream.Identity, error) {
	return a.verifier.Verify(token)
}

func (a *Authenticator) forgetLastRejection(token string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for i, review := range slices.Backward(a.reviews) {
		if review.Token == token && review.Err != nil {
			a.reviews = slices.Delete(a.reviews, i, i+1)
			return
		}
	}
}

// tokenReview is the part of authentication.k8s.io/v1's TokenReview in use here.
type tokenReview struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Spec       struct {
		Token string `json:"token"`
	} `json:"spec"`
	Status struct {
		Authenticated bool     `json:"authenticated"`
		User          userInfo `json:"user"`
	} `json:"status"`
}

type userInfo struct {
	Username string   `json:"username"`
	Groups   []string `json:"groups"`
}

func (a *Authenticator) serveReview(w http.ResponseWriter, r *http.Request) {
	var review tokenReview
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	user, err := a.authenticate(review.Spec.Token)
	review.Status.Authenticated, review.Status.User = err == nil, user
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(review)
}

func (a *Authenticator) authenticate(token string) (userInfo, error) {
	name, principal, err := a.identify(token)

	a.mu.Lock()
	defer a.mu.Unlock()
	groups, known := a.groups[name]
	if !known {
		groups, known = a.groups[principal]
	}
	switch {
	case err != nil:
	case a.revoked[token]:
		err = errors.New("the cluster has revoked the token")
	case !known:
		err = errors.New("the cluster does not know the principal")
	}
	a.reviews = append(a.reviews, Review{Token: token, User: name, Err: err})
	return userInfo{Username: name, Groups: groups}, err
}

// identify returns the caller's name, and that name without any role session.
func (a *Authenticator) identify(token string) (name, principal string, err error) {
	if !strings.HasPrefix(token, "k8s-aws-v1.") {
		identity, err := a.cloud.VerifyGoogle(token)
		return identity.Name, identity.Name, err
	}
	identity, err := a.VerifyEKS(token)
	if err != nil {
		return "", "", err
	}
	return identity.ARN, identity.CanonicalARN, nil
}

// newVerifierMu covers the global metrics that upstream.NewVerifier sets up.
var newVerifierMu sync.Mutex

// newVerifier sets the verifier's unexported HTTP client. The only other way to
// redirect it is the process-wide proxy, which could serve just one lab.
func newVerifier(t testing.TB, cluster, partition string, transport http.RoundTripper) upstream.Verifier {
	t.Helper()
	newVerifierMu.Lock()
	defer newVerifierMu.Unlock()
	// The region only admits the host of one that is too new for the SDK to know.
	verifier := upstream.NewVerifier(cluster, partition, "")
	client := reflect.ValueOf(verifier).Elem().FieldByName("client")
	if !client.IsValid() || client.Type() != reflect.TypeFor[*http.Client]() {
		t.Fatal("the upstream verifier no longer has an *http.Client called client")
	}
	(*http.Client)(client.UnsafePointer()).Transport = transport
	return verifier
}
