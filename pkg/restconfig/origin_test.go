package restconfig_test

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/restconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A redirectingTransport redirects each request to the next of its hops, and
// records the tokens.
type redirectingTransport struct {
	hops   []string
	tokens []string
}

func (r *redirectingTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	r.tokens = append(r.tokens, bearerToken(req))
	resp := &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: http.NoBody, Request: req}
	if len(r.hops) > 0 {
		resp.StatusCode = http.StatusTemporaryRedirect
		resp.Header.Set("Location", r.hops[0])
		r.hops = r.hops[1:]
	}
	return resp, nil
}

func TestRedirectKeepsTheTokenOnlyForTheSameOrigin(t *testing.T) {
	tests := map[string]struct{ hops, want []string }{
		"path":             {[]string{"/a", "/b"}, []string{"t", "t", "t"}},
		"another spelling": {[]string{"https://API.example.com:443/"}, []string{"t", "t"}},
		"host":             {[]string{"https://example.org/"}, []string{"t", ""}},
		"subdomain":        {[]string{"https://sub.api.example.com/"}, []string{"t", ""}},
		"port":             {[]string{"https://api.example.com:8443/"}, []string{"t", ""}},
		"scheme":           {[]string{"http://api.example.com:443/"}, []string{"t", ""}},
		"away and back":    {[]string{"https://example.org/", "https://api.example.com/", "/a"}, []string{"t", "", "", ""}},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			network := &redirectingTransport{hops: test.hops}
			cfg := &rest.Config{Host: "https://api.example.com", Transport: network}
			mustGet(t, newClient(t, restconfig.Wrap(cfg, staticSource("t"))))
			if !slices.Equal(network.tokens, test.want) {
				t.Errorf("sent tokens %q, want %q", network.tokens, test.want)
			}
		})
	}
}

func TestUnauthorizedFromAnotherHostDoesNotRenew(t *testing.T) {
	src := newIssuer()
	other := newServer(t, respond401)
	srv := newServer(t, http.RedirectHandler(other.URL, http.StatusFound).ServeHTTP)

	if err := get(t, newClient(t, restconfig.New(srv.cluster(), src))); !apierrors.IsUnauthorized(err) {
		t.Errorf("got %v, want 401", err)
	}
	srv.wantTokens(t, "t1")
	other.wantTokens(t, "")
	if got := src.count(); got != 1 {
		t.Errorf("%d tokens were minted, want 1", got)
	}
}

func TestNothingIsSentToAnUnsafeAddress(t *testing.T) {
	tests := map[string]struct{ wrapped, used, want string }{
		"plain http":   {"http://user:hunter2@example.com", "http://example.com", "http://example.com, which is not encrypted"},
		"no scheme":    {"example.com:8080", "example.com:8080", "not encrypted"},
		"empty":        {"", "", "no valid server address"},
		"changed host": {"https://example.com", "https://example.org", "for https://example.com:443, not https://example.org:443"},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			src, network := newIssuer(), &redirectingTransport{}
			cfg := restconfig.Wrap(&rest.Config{Host: test.wrapped, Transport: network}, src)
			cfg.Host = test.used

			err := get(t, newClient(t, cfg))
			if !errors.Is(err, token.ErrConfig) || !strings.Contains(err.Error(), test.want) || token.Remedy(err) == "" {
				t.Errorf("got %v, want a configuration error with %q and a remedy", err, test.want)
			}
			if len(network.tokens) != 0 || src.count() != 0 {
				t.Errorf("%d requests were sent and %d tokens minted", len(network.tokens), src.count())
			}
		})
	}
}

func TestHostWithoutSchemeIsHTTPSWhenThereIsACA(t *testing.T) {
	srv := newServer(t, echo)
	cluster := srv.cluster()
	cluster.Server = srv.Listener.Addr().String()
	mustGet(t, newClient(t, restconfig.New(cluster, staticSource("t"))))
	srv.wantTokens(t, "t")
}
