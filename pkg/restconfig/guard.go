package restconfig

import (
	"context"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/client-go/rest"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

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
		return guardProvider{}, nil
	})
	return name
})

type guardProvider struct{}

func (guardProvider) WrapTransport(next http.RoundTripper) http.RoundTripper { return guard{next} }
func (guardProvider) Login() error                                           { return nil }

type guard struct{ next http.RoundTripper }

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
	clean.Header = maps.Clone(req.Header)
	maps.DeleteFunc(clean.Header, func(_ string, values []string) bool { return slices.Equal(values, []string{placeholder}) })
	return &clean
}
