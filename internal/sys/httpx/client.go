// Package httpx configures proxies, TLS, size limits and retries for calls to a cloud.
package httpx

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/textfile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// DefaultTimeout bounds an operation, such as getting a token or starting a
// tunnel, for which the user set no timeout.
const DefaultTimeout = 30 * time.Second

const (
	maxCABundle = 8 << 20

	// Short enough that a second attempt fits in the default timeout.
	connectTimeout = 10 * time.Second
)

// NewClient returns a [Limit]ed client that uses the proxies that env names. If
// caBundle names a PEM file, it trusts that in place of the system's roots. It
// also trusts the certificates in those of extraBundles that it can read.
func NewClient(env environ.Env, caBundle string, extraBundles ...string) (*http.Client, error) {
	transport := &http.Transport{
		Proxy:               Proxy(env),
		DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSHandshakeTimeout: connectTimeout,
		// Calls are many minutes apart. An idle connection would only cost each
		// tenant two goroutines, and the client would need closing.
		DisableKeepAlives: true,
	}
	var roots *x509.CertPool
	if caBundle != "" {
		pem, err := textfile.Read(caBundle, maxCABundle)
		if err != nil {
			return nil, err
		}
		roots = x509.NewCertPool()
		if !roots.AppendCertsFromPEM([]byte(pem)) {
			return nil, token.ErrConfig.Errorf("the CA bundle %s holds no certificate", caBundle).
				WithRemedy("give a file of certificates in PEM form")
		}
	}
	for _, path := range extraBundles {
		pem, err := textfile.Read(path, maxCABundle)
		if err == nil && roots == nil {
			roots, err = x509.SystemCertPool()
		}
		if err == nil {
			roots.AppendCertsFromPEM([]byte(pem))
		}
	}
	if roots != nil {
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	return Limit(&http.Client{Transport: transport}), nil
}

// Proxy is [http.ProxyFromEnvironment] for env.
func Proxy(env environ.Env) func(*http.Request) (*url.URL, error) {
	proxyFor := (&httpproxy.Config{
		HTTPProxy:  env.Get("HTTP_PROXY", "http_proxy"),
		HTTPSProxy: env.Get("HTTPS_PROXY", "https_proxy"),
		NoProxy:    env.Get("NO_PROXY", "no_proxy"),
		CGI:        env.Get("REQUEST_METHOD") != "",
	}).ProxyFunc()
	return func(req *http.Request) (*url.URL, error) { return proxyFor(req.URL) }
}
