package restconfig_test

import (
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const unauthorizedStatus = `{"kind":"Status","apiVersion":"v1","status":"Failure","message":"Unauthorized","reason":"Unauthorized","code":401}`

// An issuer mints the tokens t1, t2 and so on, and tracks which are valid. Its
// clock moves only with advance.
type issuer struct {
	mu      sync.Mutex
	elapsed time.Duration
	minted  int
	expiry  map[string]time.Time
	fail    error
	start   time.Time
}

func newIssuer() *issuer {
	return &issuer{start: time.Now(), expiry: map[string]time.Time{}}
}

func (i *issuer) Key() (token.Key, error) { return token.Key{}, nil }

func (i *issuer) Token(context.Context) (token.Token, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.fail != nil {
		return token.Token{}, i.fail
	}
	i.minted++
	t := token.Token{Value: fmt.Sprint("t", i.minted), Expiry: i.start.Add(i.elapsed + 15*time.Minute)}
	i.expiry[t.Value] = t.Expiry
	return t, nil
}

func (i *issuer) update(change func()) {
	i.mu.Lock()
	defer i.mu.Unlock()
	change()
}

func (i *issuer) revokeAll()              { i.update(func() { clear(i.expiry) }) }
func (i *issuer) failWith(err error)      { i.update(func() { i.fail = err }) }
func (i *issuer) advance(d time.Duration) { i.update(func() { i.elapsed += d }) }

func (i *issuer) now() time.Time {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.start.Add(i.elapsed)
}

func (i *issuer) count() int {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.minted
}

func (i *issuer) accepts(value string) bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.start.Add(i.elapsed).Before(i.expiry[value])
}

// requireToken answers 401, as an API server does, unless the token is valid.
func (i *issuer) requireToken(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !i.accepts(bearerToken(r)) {
			respond401(w, r)
			return
		}
		next(w, r)
	}
}

type sourceFunc func(context.Context) (token.Token, error)

func (f sourceFunc) Token(ctx context.Context) (token.Token, error) { return f(ctx) }
func (sourceFunc) Key() (token.Key, error)                          { return token.Key{}, nil }

func staticSource(value string) sourceFunc {
	return func(context.Context) (token.Token, error) {
		return token.Token{Value: value, Expiry: time.Now().Add(time.Hour)}, nil
	}
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// A server records the token of each request.
type server struct {
	*httptest.Server

	mu   sync.Mutex
	seen []string
}

func newServer(t *testing.T, handler http.HandlerFunc) *server {
	s := &server{}
	s.Server = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.seen = append(s.seen, bearerToken(r))
		s.mu.Unlock()
		handler(w, r)
	}))
	t.Cleanup(s.Close)
	return s
}

func (s *server) cluster() token.Cluster {
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw})
	return token.Cluster{Server: s.URL, CAData: ca}
}

func (s *server) tokens() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.seen)
}

func (s *server) wantTokens(t *testing.T, want ...string) {
	t.Helper()
	if got := s.tokens(); !slices.Equal(got, want) {
		t.Errorf("the server saw tokens %q, want %q", got, want)
	}
}

func bearerToken(r *http.Request) string {
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}

func echo(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(body)
}

func respond401(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusUnauthorized)
	_, _ = io.WriteString(w, unauthorizedStatus)
}

func newClient(t *testing.T, cfg *rest.Config) *rest.RESTClient {
	t.Helper()
	cfg.NegotiatedSerializer = serializer.NewCodecFactory(runtime.NewScheme()).WithoutConversion()
	cfg.QPS = -1
	client, err := rest.UnversionedRESTClientFor(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func get(t *testing.T, client *rest.RESTClient) error {
	return client.Get().AbsPath("/version").Do(t.Context()).Error()
}

func mustGet(t *testing.T, client *rest.RESTClient) {
	t.Helper()
	if err := get(t, client); err != nil {
		t.Fatal(err)
	}
}
