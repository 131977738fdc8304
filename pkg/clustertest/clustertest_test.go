package clustertest_test

import (
	"io"
	"net/http"
	"slices"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/clustertest"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/connect"
)

func get(t *testing.T, cfg *rest.Config) (status int, body string) {
	t.Helper()
	client, err := rest.HTTPClientFor(cfg)
	check.NoError(t, err)
	resp, err := client.Get(cfg.Host + "/api")
	check.NoError(t, err)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	check.NoError(t, err)
	return resp.StatusCode, string(data)
}

func TestHandlerGetsOnlyRequestsWithAValidToken(t *testing.T) {
	t.Parallel()
	server := clustertest.NewServer(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }))
	var opts connect.Options
	opts.EKS.Env, opts.GKE.Env = server.Env, server.Env

	for _, name := range []string{server.EKSCluster, server.GKECluster} {
		conn, err := connect.Open(t.Context(), name, opts)
		check.NoError(t, err)
		if status, body := get(t, conn.Config); body != "hello" {
			t.Errorf("%s: got %d %q", name, status, body)
		}
	}
	for _, bad := range []string{"", "made-up"} {
		cfg := &rest.Config{Host: server.URL, BearerToken: bad, TLSClientConfig: rest.TLSClientConfig{CAData: server.CAData}}
		if status, _ := get(t, cfg); status != http.StatusUnauthorized {
			t.Errorf("the token %q got %d", bad, status)
		}
	}
	if got, want := server.Users(), []string{server.AWSUser, server.GoogleUser}; !slices.Equal(got, want) {
		t.Errorf("the users are %q, want %q", got, want)
	}
}

func TestSetenvHidesTheDevelopersOwnSettings(t *testing.T) {
	t.Setenv("AWS_PROFILE", "missing")
	t.Setenv("CLOUDSDK_CORE_ACCOUNT", "missing@example.com")
	server := clustertest.NewServer(t, nil)
	server.Setenv(t)

	for _, name := range []string{server.EKSCluster, server.GKECluster} {
		if _, err := connect.Open(t.Context(), name, connect.Options{}); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
