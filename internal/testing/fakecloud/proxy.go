package fakecloud

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
)

// Client returns a client that sends requests for every host to the fake. It
// dials loopback addresses as they are, and trusts only the fake's CA.
func (c *Cloud) Client() *http.Client { return &http.Client{Transport: c.transport} }

// Env returns variables that point the SDKs and CLIs of both clouds at URL.
// They include those of [Cloud.ProxyEnv], for calls to fixed hosts.
func (c *Cloud) Env() []string {
	return append(c.ProxyEnv(),
		"AWS_ENDPOINT_URL="+c.URL,
		"CLOUDSDK_AUTH_TOKEN_HOST="+c.URL+"/token",
		"CLOUDSDK_API_ENDPOINT_OVERRIDES_CONTAINER="+c.URL+"/",
		"CLOUDSDK_API_ENDPOINT_OVERRIDES_IAMCREDENTIALS="+c.URL+"/",
	)
}

// ProxyEnv returns variables that keep the real host names and proxy
// them to the fake. Only the metadata servers are overridden, since clients use
// no proxy for them. Go ignores SSL_CERT_FILE on macOS and Windows, where such
// calls fail unless the client reads AWS_CA_BUNDLE.
func (c *Cloud) ProxyEnv() []string {
	host := strings.TrimPrefix(c.URL, "http://")
	return []string{
		"HTTPS_PROXY=" + c.ProxyURL,
		"HTTP_PROXY=" + c.ProxyURL,
		"NO_PROXY=" + loopback + ",localhost",
		"SSL_CERT_FILE=" + c.CAFile,
		"REQUESTS_CA_BUNDLE=" + c.CAFile,
		"AWS_CA_BUNDLE=" + c.CAFile,
		"AWS_EC2_METADATA_SERVICE_ENDPOINT=" + c.URL,
		"GCE_METADATA_HOST=" + host,
		"GCE_METADATA_ROOT=" + host,
		"GCE_METADATA_IP=" + host,
	}
}

func (c *Cloud) proxyFor(r *http.Request) (*url.URL, error) {
	if r.URL.Hostname() == loopback {
		return nil, nil
	}
	return url.Parse(c.ProxyURL)
}

// proxy serves every request itself, whichever host it names.
func (c *Cloud) proxy(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodConnect {
		c.routes.ServeHTTP(w, r)
		return
	}
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	_, _ = io.WriteString(conn, "HTTP/1.1 200 Connection established\r\n\r\n")
	c.tunnels.push(tls.Server(conn, c.ca.serverConfig(r.URL.Hostname())))
}

// A connQueue is a listener that accepts the connections given to push.
type connQueue struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newConnQueue() *connQueue {
	return &connQueue{conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (q *connQueue) push(conn net.Conn) {
	select {
	case q.conns <- conn:
	case <-q.closed:
		_ = conn.Close()
	}
}

func (q *connQueue) Accept() (net.Conn, error) {
	select {
	case conn := <-q.conns:
		return conn, nil
	case <-q.closed:
		return nil, net.ErrClosed
	}
}

func (q *connQueue) Close() error {
	q.once.Do(func() { close(q.closed) })
	return nil
}

func (q *connQueue) Addr() net.Addr { return &net.TCPAddr{} }
