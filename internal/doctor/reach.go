package doctor

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/connectproxy"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/tunnel"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func (c *checker) checkTunnel(ctx context.Context, s *Step) error {
	req := c.session.TunnelConfig(c.identity)
	if req.Flags.Bastion == "" {
		s.skip("no bastion is set")
		return nil
	}
	if err := c.locate(ctx, s); err != nil {
		return err
	}
	req.Flags.Server = cmp.Or(req.Flags.Server, c.target.Host)

	if err := tunnel.Ensure(ctx, req); err != nil {
		return err
	}
	s.summarize("%s leads through %s to %s", req.Flags.ProxyURL, req.Flags.Bastion, cloud.Address(req.Flags.Server))
	return nil
}

// locate asks the cloud for what the user's flags do not say about the cluster.
// A failed look-up is not an error, since a sign-in does not need that permission.
func (c *checker) locate(ctx context.Context, s *Step) error {
	t := &c.target
	if c.Context != "" || t.Host != "" && len(t.CAData) > 0 {
		return nil
	}
	switch cluster, err := c.identity.Locate(ctx); {
	case errors.Is(err, cloud.ErrNoSuchCluster) && t.Host == "":
		return c.withWrongIdentity(err)
	case err != nil:
		s.note("the cluster was not looked up: %v", err)
	default:
		t.Host = cmp.Or(t.Host, cluster.Server)
		if len(t.CAData) == 0 {
			t.CAData = cluster.CAData
		}
	}
	return nil
}

func (c *checker) checkTLS(ctx context.Context, s *Step) error {
	if err := c.locate(ctx, s); err != nil {
		return err
	}
	if c.target.Host == "" {
		s.skip("the server is not known; add --context, or --server with --certificate-authority")
		return nil
	}
	transport, err := rest.TransportFor(&c.target.Config)
	if err != nil {
		return token.ErrConfig.Errorf("the cluster's TLS settings are not usable: %w", err).
			WithRemedy("give the CA in PEM form and without insecure-skip-tls-verify, or fetch it again with: %s", c.addAgain())
	}
	c.client = httpx.Limit(&http.Client{Transport: transport, Timeout: c.timeout()})
	resp, err := c.send(ctx, http.MethodGet, "/version", nil) // any answer will do
	if err != nil {
		return c.withOtherEndpoint(ctx, err)
	}
	defer resp.Body.Close()
	expiry := resp.TLS.PeerCertificates[0].NotAfter.Format(time.DateOnly)
	s.summarize("%s speaks %s; its certificate is good until %s", c.target.address(), tls.VersionName(resp.TLS.Version), expiry)
	if c.target.Insecure {
		s.warn("the certificate was not checked, because of insecure-skip-tls-verify; anyone on the way can take the token")
	}
	return nil
}

// withOtherEndpoint adds the cloud's advice to the remedy for a server that
// cannot be reached.
func (c *checker) withOtherEndpoint(ctx context.Context, err error) error {
	if !errors.Is(err, token.ErrUnreachable) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout())
	defer cancel()
	if advice := c.identity.OtherEndpoint(ctx, c.cluster()); advice != "" {
		if c.Context != "" { // the advice ends with a command that adds the cluster
			advice += " " + c.inSameFile("--alias", c.Context)
		}
		return token.ErrUnreachable.Errorf("%w", err).WithRemedy("%s; or %s", token.Remedy(err), advice)
	}
	return err
}

func (c *checker) send(ctx context.Context, method, path string, body []byte) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(c.target.Host, "/")+path, bytes.NewReader(body))
	if err != nil {
		return nil, c.explainConnection(err)
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json")
	resp, err := c.client.Do(req)
	if err != nil {
		return nil, c.explainConnection(err)
	}
	return resp, nil
}

// explainConnection is for a request that got no answer.
func (c *checker) explainConnection(err error) error {
	address := c.target.address()
	err = httpx.Cause(err)
	if bad, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return c.explainCertificate(address, bad)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = errors.New("no answer in " + c.timeout().String())
	}
	switch proxy, _ := c.target.Proxy(&http.Request{URL: &url.URL{Scheme: "https", Host: address}}); {
	case c.inv.Common.Tunnel.Bastion != "":
		return token.ErrTunnel.Errorf("cannot reach %s through the tunnel: %w", address, err).
			WithRemedy("check that the cluster's server and proxy-url are the tunnel's two ends; see: kube-cloud-auth tunnel list")
	case proxy != nil:
		return token.ErrUnreachable.Errorf("cannot reach %s through the proxy %s: %w", address, proxy.Host, err).
			WithRemedy("check that the proxy is running and may go there; it comes from proxy-url or HTTPS_PROXY")
	}
	return token.ErrUnreachable.Errorf("cannot reach %s: %w; either its endpoint is private or closed to your address, or the cluster is down or gone", address, err).
		WithRemedy("check your VPN, the cluster's allowed networks and that it still has this address; a private endpoint needs a bastion: kube-cloud-auth kubeconfig set %s",
			c.inSameFile(cmp.Or(c.Context, "CONTEXT"), "--bastion", "USER@HOST"))
}

func (c *checker) explainCertificate(address string, bad *tls.CertificateVerificationError) error {
	if _, ok := errors.AsType[x509.HostnameError](bad); ok {
		return token.ErrConfig.Errorf("the certificate of %s is for another name: %w", address, bad.Err).
			WithRemedy("set server to the cluster's own address, or tls-server-name to a name in the certificate")
	}
	return token.ErrConfig.Errorf("the certificate of %s, from %q, is refused (%w): either the cluster's CA is wrong, old or not set, or something on the way intercepts TLS",
		address, bad.UnverifiedCertificates[0].Issuer, bad.Err).
		WithRemedy("if the issuer is a proxy's, have the server exempted from inspection; otherwise fetch the CA again with: %s", c.addAgain())
}

const maxCAFile = 8 << 20

// A target is the API server, and how a client gets to it. It has no
// credentials, and no Host while the server is unknown.
type target struct {
	rest.Config
	proxyURL string
}

// set takes those of its arguments that are not empty.
func (t *target) set(server, proxyURL, caFile string) (err error) {
	if server != "" {
		if _, err := connectproxy.Target(server); err != nil {
			return token.ErrConfig.Errorf("%w, and clients use a plugin only over https", err)
		}
		t.Host = server
	}
	if proxy, err := url.Parse(proxyURL); proxyURL != "" && err == nil {
		t.proxyURL, t.Proxy = proxyURL, http.ProxyURL(proxy)
	}
	if caFile != "" {
		t.CAData, err = safefile.Read(caFile, maxCAFile)
	}
	return cmp.Or(httpx.CheckProxyURL(proxyURL), err)
}

func (c *checker) cluster() token.Cluster {
	return token.Cluster{Name: c.context.Cluster, Server: c.target.Host, CAData: c.target.CAData}
}

// address returns the server's host and port.
func (t *target) address() string { return cloud.Address(t.Host) }
