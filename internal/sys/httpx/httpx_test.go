package httpx_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
)

func get(t *testing.T, env environ.Env, url string) (*http.Response, error) {
	t.Helper()
	client, err := httpx.NewClient(env, "")
	if err != nil {
		t.Fatal(err)
	}
	return client.Get(url)
}

func TestFollowsNoRedirectAndReadsNoEndlessBody(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(http.StatusTemporaryRedirect)
		_, _ = w.Write(make([]byte, httpx.MaxReply+1))
	}))
	defer server.Close()

	resp, err := get(t, nil, server.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if _, err := io.Copy(io.Discard, resp.Body); resp.StatusCode != http.StatusTemporaryRedirect || !errors.Is(err, httpx.ErrReplyTooLarge) {
		t.Errorf("got %s, %v", resp.Status, err)
	}
}

func TestProxyComesFromTheGivenEnvironment(t *testing.T) {
	proxy := httpx.Proxy(environ.Env{"https_proxy=http://127.0.0.1:1", "NO_PROXY=direct.test"})
	for url, want := range map[string]bool{"https://cloud.test": true, "https://direct.test": false, "http://cloud.test": false} {
		if got, err := proxy(httptest.NewRequest(http.MethodGet, url, nil)); err != nil || (got != nil) != want {
			t.Errorf("%s: got %v, %v", url, got, err)
		}
	}
}

func TestRetryIsBoundedAndOnlyForTransientFailures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for transient, want := range map[bool]int{true: httpx.Attempts, false: 1} {
			calls, start := 0, time.Now()
			_, err := httpx.Retry(t.Context(), func(error) bool { return transient }, func() (int, error) {
				calls++
				return 0, io.ErrUnexpectedEOF
			})
			if waited := time.Since(start); calls != want || err == nil || (waited > 0) != transient || waited > time.Second {
				t.Errorf("transient %v: %d calls in %v, %v", transient, calls, waited, err)
			}
		}
	})
}
