// Package clustertest gives a test an API server that checks EKS and GKE tokens,
// and the fake clouds that issue them. Everything runs on loopback.
//
//	server := clustertest.NewServer(t, nil)
//	server.Setenv(t)
//	conn, err := connect.Open(t.Context(), server.EKSCluster, connect.Options{})
package clustertest

import (
	"net/http"
	"slices"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/testenv"
)

// A Server is one API server that is registered as a cluster in both clouds,
// with one user in each. It checks a token's signature, audience and expiry, and
// answers 401 to a request without a valid one.
type Server struct {
	// EKSCluster and GKECluster are the cluster's ARN and its GKE resource name.
	EKSCluster, GKECluster string

	// URL and CAData are what a look-up returns, for a test that writes a kubeconfig.
	URL    string
	CAData []byte

	// AWSUser and GoogleUser are the two users' names, as [Server.Users] gives them.
	AWSUser, GoogleUser string

	// Env selects those users and the fake clouds' endpoints, as NAME=value
	// entries. Use it as the Env of an eks.Config, a gke.Config or a command.
	Env []string

	api *fakecloud.APIServer
}

// NewServer starts a server that lasts until the test ends. The handler answers
// the requests that have a valid token. Nil answers only GET /version and the
// SelfSubjectReview of "kubectl auth whoami".
func NewServer(t testing.TB, handler http.Handler) *Server {
	t.Helper()
	sandbox := testenv.New(t)
	api := sandbox.StartClusterInBothClouds()
	api.Handle(handler)

	awsUser, googleUser := sandbox.AddUser("arn:aws:iam::111122223333:user/test"), sandbox.AddGoogleUser("test@example.com")
	sandbox.Setenv(awsUser.Env()...)
	sandbox.Setenv(
		"AWS_CONFIG_FILE="+sandbox.Write("aws-config", ""),
		"AWS_SHARED_CREDENTIALS_FILE="+sandbox.Write("aws-credentials", ""),
		"CLOUDSDK_CONFIG="+sandbox.Path("gcloud"),
		"GOOGLE_APPLICATION_CREDENTIALS="+sandbox.Write("google.json", string(googleUser.JSON())),
	)
	return &Server{
		EKSCluster: testenv.EKSCluster, GKECluster: testenv.GKECluster,
		URL: api.URL, CAData: sandbox.CAPEM,
		AWSUser: awsUser.ARN, GoogleUser: googleUser.Email,
		// The proxy and CA variables stay out: Go reads those once for all tests.
		Env: slices.DeleteFunc(sandbox.Env, func(entry string) bool { return !testenv.IsCloudVariable(entry) }),
		api: api,
	}
}

// Setenv puts Env in place of the process's own cloud variables until the test
// ends. Like [testing.T.Setenv], it cannot be used in a parallel test.
func (s *Server) Setenv(t testing.TB) {
	t.Helper()
	testenv.ReplaceCloudVariables(t, s.Env)
}

// Users returns who signed in to each accepted request so far, oldest first.
func (s *Server) Users() []string { return s.api.Users() }
