package fakecloud

import (
	"net/http"
	"slices"
	"strings"
	"sync"
)

// An APIServer is just enough of a Kubernetes API server to sign in to. With a
// good token of either cloud it answers /version and SelfSubjectReview. Without
// one it answers 401.
type APIServer struct {
	// URL is its https address. Its certificate is signed by [Cloud.CAPEM], and
	// is good for whichever name the client asks for.
	URL string

	cloud      *Cloud
	eksCluster string

	mu       sync.Mutex
	handler  http.Handler
	accepted []string
	users    []string
	rejected int
}

// StartAPIServer starts a server that takes Google tokens, and EKS tokens for
// the named cluster. It stops with the cloud.
func (c *Cloud) StartAPIServer(eksCluster string) (*APIServer, error) {
	s := &APIServer{cloud: c, eksCluster: eksCluster}
	var err error
	if s.URL, err = c.listen(http.HandlerFunc(s.serve), c.ca.serverConfig(loopback)); err != nil {
		return nil, err
	}
	return s, nil
}

// Accepted returns the token of each request that was authenticated, oldest first.
func (s *APIServer) Accepted() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.accepted)
}

// Users returns who signed in to each of those requests.
func (s *APIServer) Users() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.users)
}

// Handle makes h answer every authenticated request. Nil restores the default.
func (s *APIServer) Handle(h http.Handler) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handler = h
}

// Rejected returns how many requests got 401.
func (s *APIServer) Rejected() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.rejected
}

func (s *APIServer) serve(w http.ResponseWriter, r *http.Request) {
	token := bearerToken(r)
	who, err := s.cloud.Verify(token, s.eksCluster)

	s.mu.Lock()
	handler := s.handler
	if err != nil {
		s.rejected++
	} else {
		s.accepted, s.users = append(s.accepted, token), append(s.users, who.Name)
	}
	s.mu.Unlock()

	switch {
	case err != nil:
		s.cloud.send(w, kubernetesError(http.StatusUnauthorized))
	case handler != nil:
		handler.ServeHTTP(w, r)
	default:
		s.cloud.send(w, defaultAnswer(r, who))
	}
}

func defaultAnswer(r *http.Request, who Identity) reply {
	switch r.Method + " " + strings.TrimSuffix(r.URL.Path, "/") {
	case "GET /version":
		return jsonReply(http.StatusOK, object{"major": "1", "minor": "34", "gitVersion": "v1.34.0-fake"})
	case "POST /apis/authentication.k8s.io/v1/selfsubjectreviews":
		return jsonReply(http.StatusCreated, object{
			"apiVersion": "authentication.k8s.io/v1",
			"kind":       "SelfSubjectReview",
			"status":     object{"userInfo": object{"username": who.Name, "groups": []string{"system:authenticated"}}},
		})
	}
	return kubernetesError(http.StatusNotFound)
}

func kubernetesError(status int) reply {
	text := http.StatusText(status)
	return jsonReply(status, object{
		"apiVersion": "v1", "kind": "Status", "status": "Failure",
		"code": status, "message": text, "reason": strings.ReplaceAll(text, " ", ""),
	})
}

func bearerToken(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return token
}
