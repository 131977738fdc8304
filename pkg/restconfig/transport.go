package restconfig

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A transport adds the token to requests for one server.
type transport struct {
	next      http.RoundTripper
	tokens    *cache.Source
	server    origin
	configErr error // if not nil, every request fails with it
}

var _ utilnet.RoundTripperWrapper = (*transport)(nil)

// WrappedRoundTripper lets client-go reach the TLS settings and idle connections.
func (t *transport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	req = withoutPlaceholder(req)
	if redirected := req.Response != nil; redirected && !t.server.matchesAllHops(req) {
		return t.next.RoundTrip(req)
	}
	tok, err := t.tokenFor(req)
	if err != nil {
		if req.Body != nil {
			_ = req.Body.Close() // a RoundTripper must, even when it fails
		}
		return nil, remedy.InText(err)
	}
	resp, err := t.send(req, req.Body, tok)
	if !isUnauthorized(resp, err) {
		return resp, err
	}

	// Renew even if this request cannot be repeated, so that the next one succeeds.
	renewed, renewErr := t.tokens.Renew(wait.MayLinger(req.Context()), tok)
	if renewErr != nil {
		closeBody(resp)
		return nil, fmt.Errorf("%w, and renewing it failed: %w",
			apierrors.NewUnauthorized("the server rejected the token"), remedy.InText(renewErr))
	}
	if renewed.Value == tok.Value {
		return resp, err
	}
	body, ok := rewindBody(req)
	if !ok {
		return resp, err
	}
	closeBody(resp)
	return t.send(req, body, renewed)
}

func (t *transport) tokenFor(req *http.Request) (token.Token, error) {
	if t.configErr != nil {
		return token.Token{}, t.configErr
	}
	if to := originOf(req.URL); to != t.server {
		return token.Token{}, token.ErrConfig.Errorf("the token is for %s, not %s", t.server, to).
			WithRemedy("call restconfig.Wrap after changing the configuration's Host")
	}
	if req.Header.Get("Authorization") != "" {
		// Picking either credential could sign in as the wrong identity.
		return token.Token{}, token.ErrConfig.Errorf("the request has other credentials besides the token source").
			WithRemedy("remove them; or, for another identity, start from rest.AnonymousClientConfig or call restconfig.Wrap")
	}
	return t.tokens.Token(wait.MayLinger(req.Context()))
}

// send sends a copy of req with tok as its bearer token. The copy is deep because the
// websocket transport rewrites the URL and headers that a retry still needs.
func (t *transport) send(req *http.Request, body io.ReadCloser, tok token.Token) (*http.Response, error) {
	sent := req.Clone(req.Context())
	sent.Body = body
	sent.Header.Set("Authorization", "Bearer "+tok.Value)
	resp, err := t.next.RoundTrip(sent)
	if resp != nil {
		resp.Request = req // hides the token from wrappers that log the response
	}
	return resp, err
}

// isUnauthorized reports whether the server answered 401.
func isUnauthorized(resp *http.Response, err error) bool {
	if err == nil {
		return resp.StatusCode == http.StatusUnauthorized
	}
	// The websocket transport returns no response. It gives the server's Status
	// object if there was one, and otherwise only text.
	cause := upgradeFailureCause(err)
	return cause != nil && (apierrors.IsUnauthorized(cause) ||
		strings.HasPrefix(cause.Error(), "websocket: bad handshake (401"))
}

// upgradeFailureCause returns the Cause of an httpstream.UpgradeFailureError, or
// nil. That type has no Unwrap method, and client-go takes it from apimachinery
// or from k8s.io/streaming depending on its version, so it is matched by name.
func upgradeFailureCause(err error) error {
	for ; err != nil; err = errors.Unwrap(err) {
		if v := reflect.Indirect(reflect.ValueOf(err)); v.Kind() == reflect.Struct && v.Type().Name() == "UpgradeFailureError" {
			if field := v.FieldByName("Cause"); field.IsValid() {
				cause, _ := reflect.TypeAssert[error](field)
				return cause
			}
		}
	}
	return nil
}

// rewindBody returns a new reader of req's body, if that is possible.
func rewindBody(req *http.Request) (body io.ReadCloser, ok bool) {
	if req.Body == nil || req.Body == http.NoBody {
		return req.Body, true
	}
	if req.GetBody == nil {
		return nil, false
	}
	body, err := req.GetBody()
	return body, err == nil
}

func closeBody(resp *http.Response) {
	if resp != nil {
		_ = resp.Body.Close()
	}
}

// A program that assigns to WrapTransport removes our transport, and its requests
// would go out as system:anonymous. An auth provider survives that, so ours adds
// an invalid token to each request, and our transport takes it out again.
//
// The auth provider does not add the real token, because it is outside the
// program's wrappers, which often log headers.
const placeholder = "Bearer restconfig-placeholder"

// registerGuard returns the auth provider's name. client-go's registry is global,
// but no other field of a rest.Config will do: a BearerToken would silence
// credentials that are added later, and a Proxy survives AnonymousClientConfig.
var registerGuard = sync.OnceValue(func() string {
	name := reflect.TypeFor[guard]().PkgPath() // differs for each copy of this package in a program
	_ = rest.RegisterAuthProviderPlugin(name, func(string, map[string]string, rest.AuthProviderConfigPersister) (rest.AuthProvider, error) {
		return guard{}, nil
	})
	return name
})

// A guard is both the auth provider and the transport that it adds.
type guard struct{ next http.RoundTripper }

func (guard) WrapTransport(next http.RoundTripper) http.RoundTripper { return guard{next} }
func (guard) Login() error                                           { return nil }

// removedKey is the context key of an *atomic.Bool: whether the placeholder was removed.
type removedKey struct{}

func (g guard) WrappedRoundTripper() http.RoundTripper { return g.next }

func (g guard) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Header.Get("Authorization") != "" {
		return g.next.RoundTrip(req)
	}
	var removed atomic.Bool
	marked := req.WithContext(context.WithValue(req.Context(), removedKey{}, &removed))
	// Header.Get does not find a name in lower case. So a wrapper that adds
	// credentials only where there are none still does, and is still detected.
	marked.Header = http.Header{"authorization": {placeholder}}
	maps.Copy(marked.Header, req.Header)

	resp, err := g.next.RoundTrip(marked)
	if removed.Load() || !isUnauthorized(resp, err) {
		return resp, err
	}
	closeBody(resp)
	// The new wrapper may have credentials of its own. HTTP/2 sends headers in any
	// order, so the server may have read the placeholder instead.
	if resp != nil && resp.Request != nil && resp.Request.Header.Get("Authorization") != "" {
		if body, ok := rewindBody(req); ok {
			again := *req
			again.Body = body
			return g.next.RoundTrip(&again)
		}
	}
	return nil, remedy.InText(token.ErrConfig.Errorf("the request had no token, because the rest.Config's WrapTransport was replaced").
		WithRemedy("add a wrapper with cfg.Wrap(fn), not with cfg.WrapTransport = fn"))
}

// withoutPlaceholder returns a shallow copy of req without the guard's header.
func withoutPlaceholder(req *http.Request) *http.Request {
	if removed, ok := req.Context().Value(removedKey{}).(*atomic.Bool); ok {
		removed.Store(true)
	}
	clean := *req
	clean.Header = http.Header{} // never nil, since the token is set in it
	maps.Copy(clean.Header, req.Header)
	maps.DeleteFunc(clean.Header, func(_ string, values []string) bool { return slices.Equal(values, []string{placeholder}) })
	return &clean
}
