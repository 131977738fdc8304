package signin_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
)

func TestOneClientOutlivesSeveralTokens(t *testing.T) {
	t.Parallel()
	const lifetime, lifetimes = 20 * time.Second, 3
	l := lab.New(t)
	cluster := l.StartCluster(t, lab.ClusterOptions{})
	l.Cloud.SetSessionLifetime(lifetime)
	l.Cloud.SetTokenLifetime(lifetime)

	clients := map[*http.Client]identity{}
	for _, logIn := range bothClouds {
		user, id := newAdmin(t, l, cluster, logIn)
		config := user.RESTConfig()
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { return tokenChecker{l, cluster, next} })
		client, err := rest.HTTPClientFor(config)
		if err != nil {
			t.Fatal(err)
		}
		client.Timeout = lab.Timeout
		clients[client] = id
	}

	start := time.Now()
	for time.Since(start) < lifetimes*lifetime+time.Second {
		for client, id := range clients {
			if status := get(t, client, cluster.Server+"/api/v1/namespaces/default"); status != http.StatusOK {
				t.Fatalf("%s got %d after %v", id.name, status, time.Since(start))
			}
		}
		time.Sleep(200 * time.Millisecond)
	}

	// A refresh for each request would also avoid a 401.
	most := 2*int(time.Since(start)/lifetime) + 2
	for _, id := range clients {
		if mints := id.mints(); mints < lifetimes || mints > most {
			t.Errorf("%s was issued %d tokens, want %d to %d", id.name, mints, lifetimes, most)
		}
	}
	for _, token := range cluster.Tokens()[:len(clients)] {
		if _, err := l.Cloud.Verify(token, cluster.Name); err == nil {
			t.Error("a first token still works, so the test did not outlast it")
		}
	}
}

// A tokenChecker fails a request whose token has expired. The API server would miss
// that for up to ten seconds, during which it caches its last review.
type tokenChecker struct {
	lab     *lab.Lab
	cluster *lab.Cluster
	next    http.RoundTripper
}

func (c tokenChecker) RoundTrip(r *http.Request) (*http.Response, error) {
	token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	if _, err := c.lab.Cloud.Verify(token, c.cluster.Name); err != nil {
		return nil, err
	}
	return c.next.RoundTrip(r)
}

func get(t *testing.T, client *http.Client, url string) (status int) {
	t.Helper()
	response, err := client.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode
}
