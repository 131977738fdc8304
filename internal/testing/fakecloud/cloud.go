// Package fakecloud fakes, on loopback, the parts of AWS and Google
// Cloud that signing in to a cluster needs. It checks what the real services
// check (signatures, trust, scopes, expiry), records requests, can
// inject delays and errors, and never forwards a request.
//
//	cloud, err := fakecloud.Start()
//	if err != nil { ... }
//	defer cloud.Close()
//
//	dev := cloud.AddUser("arn:aws:iam::111122223333:user/dev")
//	cloud.AddRole(fakecloud.Role{ARN: "arn:aws:iam::111122223333:role/admin", Trust: []string{dev.ARN}})
//	cloud.Break(fakecloud.AssumeRole, fakecloud.Status(500).Times(2))
//
//	cmd.Env = append(cloud.Env(), dev.Env()...) // or, in process, cloud.Client()
//	...
//	who, err := cloud.VerifyEKS(token, "prod")
//	tries := cloud.Count(fakecloud.AssumeRole)
//
// Every method is safe for concurrent use. Those that set up the cloud panic
// on a malformed name, which is a mistake in the test.
package fakecloud

import (
	"crypto/rand"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A Cloud is a running fake of both AWS and Google Cloud.
type Cloud struct {
	// URL serves every service over plain HTTP.
	URL string

	// TLSURL serves the same over HTTPS.
	TLSURL string

	// ProxyURL is an HTTP proxy that sends requests for every host to the fake.
	ProxyURL string

	// CAPEM is the CA that signs every certificate of the fake, and CAFile is a
	// file that contains it.
	CAPEM  []byte
	CAFile string

	ca        *certAuthority
	routes    *http.ServeMux
	tunnels   *connQueue
	transport *http.Transport
	offset    atomic.Int64 // a time.Duration

	mu      sync.Mutex
	servers []*http.Server
	calls   []*Call
	faults  map[Op]*activeFault
	secrets []string
	revoked map[string]bool
	aws     awsState
	sso     ssoState
	ssm     ssmState
	google  googleState

	oidcTokens map[string]oidcToken // by value
	githubJobs map[string]GitHubJob // by request token
}

// Start starts an empty cloud. The caller must close it.
func Start() (*Cloud, error) {
	ca, err := newCertAuthority()
	if err != nil {
		return nil, err
	}
	c := &Cloud{
		CAPEM:   ca.pem,
		ca:      ca,
		tunnels: newConnQueue(),
		faults:  map[Op]*activeFault{},
		revoked: map[string]bool{},
		aws:     newAWSState(),
		sso:     newSSOState(),
		google:  newGoogleState(),

		oidcTokens: map[string]oidcToken{},
		githubJobs: map[string]GitHubJob{},
	}
	c.routes = c.newRoutes()
	c.transport = &http.Transport{
		Proxy:               c.proxyFor,
		TLSClientConfig:     &tls.Config{RootCAs: ca.pool()},
		MaxIdleConnsPerHost: 64,
	}
	c.serve(c.tunnels, c.routes)

	var errs [4]error
	c.URL, errs[0] = c.listen(c.routes, nil)
	c.TLSURL, errs[1] = c.listen(c.routes, ca.serverConfig(loopback))
	c.ProxyURL, errs[2] = c.listen(http.HandlerFunc(c.proxy), nil)
	c.CAFile, errs[3] = writeCAFile(ca.pem)
	if err := errors.Join(errs[:]...); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Close stops the cloud and its API servers, and ends the requests in flight.
func (c *Cloud) Close() {
	c.mu.Lock()
	servers := c.servers
	c.servers = nil
	c.mu.Unlock()
	for _, server := range servers {
		_ = server.Close()
	}
	c.transport.CloseIdleConnections()
	_ = os.Remove(c.CAFile)
}

// Now returns the time by the cloud's clock.
func (c *Cloud) Now() time.Time {
	return time.Now().Round(0).Add(time.Duration(c.offset.Load())).UTC()
}

// secondsUntil rounds down, so that a client never overestimates a lifetime.
func (c *Cloud) secondsUntil(t time.Time) int { return int(t.Sub(c.Now()) / time.Second) }

// SetClockOffset puts the cloud's clock, and so its Date header, ahead of the
// machine's by d.
func (c *Cloud) SetClockOffset(d time.Duration) { c.offset.Store(int64(d)) }

// Revoke makes the cloud refuse a credential from now on: an AWS access key ID
// (which invalidates every token that it signed), one EKS token, or any access token,
// refresh token or federated subject token.
func (c *Cloud) Revoke(credential string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.revoked[credential] = true
}

// Secrets returns every secret that the cloud has made so far, for tests that
// look for leaks.
func (c *Cloud) Secrets() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.secrets)
}

func (c *Cloud) newSecret(prefix string) string {
	secret := prefix + rand.Text()
	c.secrets = append(c.secrets, secret)
	return secret
}

const loopback = "127.0.0.1"

// listen serves h on a new loopback port, with TLS unless config is nil, and
// returns its URL.
func (c *Cloud) listen(h http.Handler, config *tls.Config) (string, error) {
	l, err := net.Listen("tcp", loopback+":0")
	if err != nil {
		return "", err
	}
	if config == nil {
		c.serve(l, h)
		return "http://" + l.Addr().String(), nil
	}
	c.serve(tls.NewListener(l, config), h)
	return "https://" + l.Addr().String(), nil
}

func (c *Cloud) serve(l net.Listener, h http.Handler) {
	// Clients that are killed in mid-handshake are routine here, so log nothing.
	server := &http.Server{Handler: h, ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.servers = append(c.servers, server)
	go func() { _ = server.Serve(l) }()
}

func writeCAFile(pem []byte) (string, error) {
	f, err := os.CreateTemp("", "fakecloud-ca-*.pem")
	if err != nil {
		return "", err
	}
	_, err = f.Write(pem)
	// Some tests run their client as another user.
	return f.Name(), errors.Join(err, f.Close(), os.Chmod(f.Name(), 0o644))
}

// writeFile writes a private file by rename, so that tests can switch logins
// under a running client.
func writeFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	temp := path + "." + rand.Text()
	if err := os.WriteFile(temp, data, 0o600); err != nil {
		return err
	}
	return os.Rename(temp, path)
}
