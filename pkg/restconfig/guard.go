package restconfig

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A program that assigns to WrapTransport removes our transport, and its requests
// would go out as system:anonymous. An auth provider survives that, so ours adds
// an invalid token to each request, and our transport takes it out again.
//
// The auth provider does not add the real token, because it is outside the
// program's wrappers, which often log headers.
const (
	guardName   = "kube-cloud-auth-restconfig"
	placeholder = "Bearer restconfig-placeholder"
)

var registerGuard = sync.OnceFunc(func() {
	// This fails only if the name is taken, which would be by a copy of this package.
	_ = rest.RegisterAuthProviderPlugin(guardName, func(string, map[string]string, rest.AuthProviderConfigPersister) (rest.AuthProvider, error) {
		return guardProvider{}, nil
	})
})

func guardConfig() *clientcmdapi.AuthProviderConfig {
	registerGuard()
	return &clientcmdapi.AuthProviderConfig{Name: guardName}
}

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
	if !removed.Load() && isUnauthorized(resp, err) {
		closeBody(resp)
		return nil, token.ErrConfig.Errorf("the request had no token, because the rest.Config's WrapTransport was replaced").
			WithRemedy("add a wrapper with cfg.Wrap(fn), not with cfg.WrapTransport = fn")
	}
	return resp, err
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
