package connect

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"path/filepath"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Kubeconfig returns the path of a kubeconfig with which a child process, such
// as Terraform or kubectl, reaches the cluster as this connection's identity. The
// child needs no plugin and no cloud credentials, and may outlast any token.
//
// The file points to a proxy in this process, on 127.0.0.1 with TLS, and holds a
// random password for it. The proxy sends each request on with Config as it was
// at the first call. Later calls return the same path. [Conn.Close] stops the
// proxy and removes the file.
func (c *Conn) Kubeconfig() (path string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed.Load() {
		return "", errClosed()
	}
	if c.proxy == nil {
		if c.proxy, err = startLocalProxy(*c.Config); err != nil {
			return "", token.ErrConfig.Errorf("cannot make a kubeconfig for a child process: %w", err).
				WithRemedy("check that this process may write temporary files and listen on 127.0.0.1")
		}
	}
	return c.proxy.kubeconfig, nil
}

// A localProxy adds a connection's credentials to a child process's requests. A
// token file would not do: client-go reads one only once a minute, even after a
// 401, and some clients read it only once.
type localProxy struct {
	kubeconfig string
	close      func() error
}

func startLocalProxy(cfg rest.Config) (*localProxy, error) {
	cfg.NextProtos = []string{"http/1.1"} // exec and port-forward upgrade the connection
	transport, err := rest.TransportFor(&cfg)
	if err != nil {
		return nil, err
	}
	target, _, err := rest.DefaultServerUrlFor(&cfg)
	if err != nil {
		return nil, err
	}
	certificate, err := selfSignedCertificate()
	if err != nil {
		return nil, err
	}
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{certificate}})
	if err != nil {
		return nil, err
	}
	password := rand.Text()
	kubeconfig, err := writeKubeconfig(listener.Addr(), certificate, password)
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}

	// Server.Close leaves upgraded connections open, so they end with this context.
	ctx, endStreams := context.WithCancel(context.Background())
	discard := slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	server := &http.Server{
		Handler: requirePassword(password, confine(cfg.Impersonate, &httputil.ReverseProxy{
			Rewrite: func(r *httputil.ProxyRequest) {
				r.SetURL(target)
				r.Out.Header.Del("Authorization")
				bufferBody(r.Out)
			},
			Transport:    transport,
			ErrorHandler: reportFailure,
			ErrorLog:     discard,
		})),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: httpx.DefaultTimeout,
		ErrorLog:          discard,
	}
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		_ = server.Serve(listener)
	}()
	return &localProxy{kubeconfig: kubeconfig, close: func() error {
		endStreams()
		err := server.Close()
		<-stopped
		utilnet.CloseIdleConnectionsFor(transport)
		return errors.Join(err, os.RemoveAll(filepath.Dir(kubeconfig)))
	}}, nil
}

// selfSignedCertificate keeps the password from any other process that gets the
// port. Besides, client-go sends credentials only over TLS.
func selfSignedCertificate() (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "kube-cloud-auth"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		// The key ends with this process, so the dates only have to stay out of the way.
		NotBefore: time.Now().AddDate(-1, 0, 0), NotAfter: time.Now().AddDate(10, 0, 0),
		IsCA: true, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}

// writeKubeconfig writes the file into a new private directory.
func writeKubeconfig(proxy net.Addr, certificate tls.Certificate, password string) (path string, err error) {
	dir := filepath.Join(os.TempDir(), "kube-cloud-auth-"+rand.Text())
	if err := safefile.MakePrivateDir(dir); err != nil {
		return "", err
	}
	const name = "default"
	path = filepath.Join(dir, "kubeconfig")
	err = clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: name,
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: password}},
		Clusters: map[string]*clientcmdapi.Cluster{name: {
			Server:                   "https://" + proxy.String(),
			CertificateAuthorityData: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]}),
		}},
	}, path)
	if err != nil {
		return "", errors.Join(err, os.RemoveAll(dir))
	}
	return path, nil
}
