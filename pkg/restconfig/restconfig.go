// Package restconfig makes client-go configurations whose credentials never
// expire.
//
// Each request gets the source's current token. The token is replaced ahead of its
// expiry, and concurrent requests share one refresh, which goes on if they time out.
// If the server answers 401 the token is renewed, and the request is sent once more
// unless its body cannot be read again. All of that holds for watches, and for the
// websocket and SPDY streams of exec, attach and port-forward.
//
// The token goes only to the configured server, and only over https. A redirect
// to another host, port or scheme is followed without it.
//
// A failure of the source reaches the caller of client-go with its [token.Kind]
// and remedy, which is in its text too. The exception is client-go's SPDY dialer,
// which keeps only the text of any error.
package restconfig

import (
	"net"
	"net/http"
	"net/url"
	"strings"

	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// New returns a configuration for cluster that authenticates with src. It does
// no I/O. A cluster without CAData is verified against the system's root CAs.
//
// Unless src is already a [*cache.Source], it is wrapped in one, which all
// clients of this configuration share.
func New(cluster token.Cluster, src token.Source) *rest.Config {
	return Wrap(&rest.Config{
		Host:            cluster.Server,
		TLSClientConfig: rest.TLSClientConfig{CAData: cluster.CAData},
	}, src)
}

// Wrap returns a copy of cfg that authenticates with src and nothing else: its
// token, password, client certificate, exec plugin and auth provider are left
// out, and so is the source of an earlier Wrap. It treats src as [New] does.
//
// Impersonation and transport wrappers are kept; the wrappers never see the
// token. A request that already has an Authorization header, from a wrapper or
// from credentials set on the copy, fails with [token.ErrConfig]. A Transport is
// kept too, and must add no credentials of its own.
//
// To add a wrapper to the copy, call its Wrap method. Assigning to its
// WrapTransport removes the token. The copy's AuthProvider is there to detect
// that: requests then fail with [token.ErrConfig], and are never anonymous. The
// first call registers that provider with client-go. It exists only in this
// process, so leave it out of a kubeconfig that is made from the copy.
//
// The token is tied to cfg.Host. To change the host, do so first.
func Wrap(cfg *rest.Config, src token.Source) *rest.Config {
	wrapped := new(*cfg) // rest.CopyConfig would write to the caller's ExecProvider
	wrapped.BearerToken, wrapped.BearerTokenFile = "", ""
	wrapped.Username, wrapped.Password = "", ""
	wrapped.CertFile, wrapped.CertData, wrapped.KeyFile, wrapped.KeyData = "", nil, "", nil
	wrapped.ExecProvider, wrapped.AuthConfigPersister = nil, nil
	server, configErr := serverOrigin(wrapped)
	tokens, ok := src.(*cache.Source)
	if !ok {
		tokens = cache.New(src, cache.Options{})
	}

	// Our transport is innermost, so it sees the request as it will be sent.
	wrapped.WrapTransport = func(next http.RoundTripper) http.RoundTripper {
		if _, ok := next.(*transport); ok {
			return next // a later Wrap has replaced this source
		}
		return &transport{next: next, tokens: tokens, server: server, configErr: configErr}
	}
	wrapped.Wrap(cfg.WrapTransport)
	wrapped.AuthProvider = &clientcmdapi.AuthProviderConfig{Name: registerGuard()}
	return wrapped
}

// An origin is a scheme, host and port, normalized so that == compares them.
type origin string

func originOf(u *url.URL) origin {
	address := net.JoinHostPort(strings.ToLower(u.Hostname()), u.Port())
	if u.Scheme == "https" && u.Port() == "" {
		address += "443"
	}
	return origin(u.Scheme + "://" + strings.TrimSuffix(address, ":"))
}

// serverOrigin parses cfg.Host as client-go does.
func serverOrigin(cfg *rest.Config) (origin, error) {
	const remedy = "give the API server's URL, starting with https://"
	u, _, err := rest.DefaultServerUrlFor(cfg)
	if err != nil || cfg.Host == "" {
		// The parser's error is left out: it quotes the URL, password and all.
		return "", token.ErrConfig.Errorf("the cluster has no valid server address").WithRemedy(remedy)
	}
	if u.Scheme != "https" {
		return "", token.ErrConfig.Errorf("a token cannot be sent to %s, which is not encrypted", originOf(u)).WithRemedy(remedy)
	}
	return originOf(u), nil
}

// matchesAllHops reports whether req and every redirect that led to it are for o.
// The token is not sent after a redirect through another host, which could
// otherwise choose the URL of an authenticated request.
func (o origin) matchesAllHops(req *http.Request) bool {
	for req != nil && originOf(req.URL) == o {
		if req.Response == nil {
			return true
		}
		req = req.Response.Request
	}
	return false
}
