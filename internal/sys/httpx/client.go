// Package httpx configures proxies, TLS, size limits and retries for calls to a cloud.
package httpx

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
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
	var roots *x509.CertPool
	if caBundle != "" {
		pem, err := safefile.ReadText(caBundle, maxCABundle)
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
		pem, err := safefile.ReadText(path, maxCABundle)
		if err == nil && roots == nil {
			roots, err = x509.SystemCertPool()
		}
		if err == nil {
			roots.AppendCertsFromPEM([]byte(pem))
		}
	}
	transport := &http.Transport{
		Proxy:               Proxy(env),
		DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig:     &tls.Config{RootCAs: roots},
		TLSHandshakeTimeout: connectTimeout,
		// Calls are many minutes apart. An idle connection would only cost each
		// tenant two goroutines, and the client would need closing.
		DisableKeepAlives: true,
	}
	return Limit(&http.Client{Transport: transport}), nil
}

// Direct returns a [Limit]ed client for a metadata server. It uses no proxy, which
// would answer with its own machine's identity. A zero timeout sets no limit.
func Direct(connectTimeout time.Duration) *http.Client {
	transport := &http.Transport{
		DialContext:       (&net.Dialer{Timeout: connectTimeout}).DialContext,
		DisableKeepAlives: true,
	}
	return Limit(&http.Client{Transport: transport})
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

// A Request can be sent more than once.
type Request struct {
	Method string // "" means GET
	URL    string
	Header http.Header
	Body   string
}

// A Reply is a response whose body has been read and closed.
type Reply struct {
	StatusCode int
	Header     http.Header
	Body       []byte
}

// Send makes one attempt through a client's Do, and returns the reply whatever its
// status. Show only the [Cause] of its error.
func Send(ctx context.Context, do func(*http.Request) (*http.Response, error), r Request) (Reply, error) {
	req, err := http.NewRequestWithContext(ctx, r.Method, r.URL, strings.NewReader(r.Body))
	if err != nil {
		return Reply{}, err
	}
	maps.Copy(req.Header, r.Header)
	resp, err := do(req)
	if err != nil {
		return Reply{}, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return Reply{resp.StatusCode, resp.Header, body}, err
}

// IsURL reports whether text is an absolute http or https URL.
func IsURL(text string) bool { return HasScheme(text, "http", "https") }

// HasScheme reports whether text is a URL with a host, and one of the schemes.
func HasScheme(text string, schemes ...string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Hostname() != "" && slices.Contains(schemes, u.Scheme)
}

// CheckProxyURL refuses what client-go would as a cluster's proxy-url. It quotes no password.
func CheckProxyURL(text string) error {
	if text == "" || HasScheme(text, "http", "https", "socks5") {
		return nil
	}
	return token.ErrConfig.Errorf("the proxy URL is not valid").
		WithRemedy("write --proxy-url, or the cluster's proxy-url, as http://HOST:PORT, https://HOST:PORT or socks5://HOST:PORT")
}

// Host returns the part of a URL that is safe to show.
func Host(rawURL string) string {
	u, err := url.Parse(rawURL)
	if err != nil {
		return "the server"
	}
	return u.Host
}

// Cause returns why a request got no answer. It leaves out the URL, and the bytes
// that net/http quotes from a bad reply, since either may hold a secret.
func Cause(err error) error {
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	text, _, _ := strings.Cut(err.Error(), `"`)
	if IsTooLarge(err) {
		text = "the reply is larger than the limit of 16 MiB"
	} else if strings.Contains(text, "malformed") {
		text = "the reply is not HTTP"
	}
	return remedy.WithText(err, strings.TrimRight(text, ": "))
}

// IsUntrusted reports whether err means that a server's certificate was refused.
func IsUntrusted(err error) bool {
	_, ok := errors.AsType[*tls.CertificateVerificationError](err)
	return ok
}

// MaxReply is the largest response body that is read. A list of a project's GKE
// clusters is the largest real one, at some 20 KiB a cluster.
const MaxReply = 16 << 20

// Limit returns a copy of client that reads at most [MaxReply] bytes of a reply,
// and follows no redirect, which would carry a secret to an unknown host.
func Limit(client *http.Client) *http.Client {
	limited := *client
	limited.Transport = limitedTransport{cmp.Or(client.Transport, http.DefaultTransport)}
	limited.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &limited
}

type limitedTransport struct{ next http.RoundTripper }

func (t limitedTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.next.RoundTrip(req)
	if err == nil && resp.Body != nil {
		resp.Body = http.MaxBytesReader(nil, resp.Body, MaxReply)
	}
	return resp, err
}

// IsTooLarge reports whether err comes from a reply that exceeds [MaxReply].
func IsTooLarge(err error) bool {
	_, ok := errors.AsType[*http.MaxBytesError](err)
	return ok
}
