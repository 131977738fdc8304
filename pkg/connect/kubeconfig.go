package connect

import (
	"bytes"
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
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
func (c *Conn) Kubeconfig() (path string, err error) { return c.serve("") }

// KubeconfigAt is [Conn.Kubeconfig] with a path of the caller's choice, for a child
// that remembers the path between runs, as Pulumi does. The directory must exist.
// The file must not, unless a connection that has ended left it there.
func (c *Conn) KubeconfigAt(path string) error {
	if path == "" {
		return remedy.InText(token.ErrConfig.Errorf("the kubeconfig's path is empty").WithRemedy("give one, or call Conn.Kubeconfig"))
	}
	path, err := filepath.Abs(path) // Close may run in another directory
	if err == nil {
		_, err = c.serve(path)
	}
	return err
}

func (c *Conn) serve(path string) (_ string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.closed.Load():
		return "", errClosed()
	case c.kubeconfig == "":
		c.kubeconfig, c.closeProxy, err = startProxy(*c.Config, path)
	case path != "" && path != c.kubeconfig:
		err = fmt.Errorf("this connection has one already, at %s", c.kubeconfig)
	}
	if err != nil {
		return "", remedy.InText(token.ErrConfig.Errorf("cannot make a kubeconfig for a child process: %w", err).
			WithRemedy("check that the path is free, and that this process may write there and listen on 127.0.0.1"))
	}
	return c.kubeconfig, nil
}

// startProxy adds a connection's credentials to a child process's requests. A
// token file would not do: client-go reads one only once a minute, even after a
// 401, and some clients read it only once.
func startProxy(cfg rest.Config, path string) (kubeconfig string, stop func() error, _ error) {
	plain, plainErr := rest.TransportFor(&cfg)
	cfg.NextProtos = []string{"http/1.1"}
	upgrades, upgradesErr := rest.TransportFor(&cfg)
	target, _, targetErr := rest.DefaultServerUrlFor(&cfg)
	certificate, certificateErr := selfSignedCertificate()
	if err := cmp.Or(plainErr, upgradesErr, targetErr, certificateErr); err != nil {
		return "", nil, err
	}
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{certificate}})
	if err != nil {
		return "", nil, err
	}
	password := rand.Text()
	kubeconfig, remove, err := writeKubeconfig(path, listener.Addr(), certificate, password)
	if err != nil {
		return "", nil, errors.Join(err, listener.Close())
	}

	// Server.Close leaves upgraded connections open, so they end with this context.
	ctx, endStreams := context.WithCancel(context.Background())
	discard := slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	server := &http.Server{
		Handler: confine(password, cfg.Impersonate, &httputil.ReverseProxy{
			Rewrite: func(r *httputil.ProxyRequest) {
				r.SetURL(target)
				r.Out.Header.Del("Authorization")
				bufferBody(r.Out)
			},
			Transport:    byProtocol{plain, upgrades},
			ErrorHandler: reportFailure,
			ErrorLog:     discard,
		}),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: httpx.DefaultTimeout,
		ErrorLog:          discard,
	}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) })
	return kubeconfig, func() error {
		err := os.RemoveAll(remove) // first, or another connection could take the path and lose it
		endStreams()
		err = errors.Join(err, server.Close())
		serving.Wait()
		utilnet.CloseIdleConnectionsFor(plain)
		utilnet.CloseIdleConnectionsFor(upgrades)
		return err
	}, nil
}

// byProtocol keeps to HTTP/2, whose pings notice a dead connection, except for exec and
// port-forward, which need HTTP/1.1 to upgrade.
type byProtocol struct{ plain, upgrades http.RoundTripper }

func (t byProtocol) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Header.Get("Upgrade") != "" {
		return t.upgrades.RoundTrip(req)
	}
	return t.plain.RoundTrip(req)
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

// proxyName names the entries of the kubeconfig, and so marks the file as ours.
const proxyName = "kube-cloud-auth-proxy"

// writeKubeconfig writes the file at path, or into a new private directory. It also
// returns what to remove afterwards.
func writeKubeconfig(path string, proxy net.Addr, certificate tls.Certificate, password string) (file, remove string, err error) {
	data, err := clientcmd.Write(clientcmdapi.Config{
		CurrentContext: proxyName,
		Contexts:       map[string]*clientcmdapi.Context{proxyName: {Cluster: proxyName, AuthInfo: proxyName}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{proxyName: {Token: password}},
		Clusters: map[string]*clientcmdapi.Cluster{proxyName: {
			Server:                   "https://" + proxy.String(),
			CertificateAuthorityData: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]}),
		}},
	})
	if err != nil {
		return "", "", err
	}
	if path == "" {
		dir := filepath.Join(os.TempDir(), "kube-cloud-auth-"+rand.Text())
		if err := safefile.MakePrivateDir(dir); err != nil {
			return "", "", err
		}
		path = filepath.Join(dir, "kubeconfig")
		if err := safefile.Write(path, data, 0o600); err != nil {
			return "", "", errors.Join(err, os.RemoveAll(dir))
		}
		return path, dir, nil
	}

	if isAbandoned(path) {
		_ = os.Remove(path)
	}
	temp, err := safefile.Stage(path, data, 0o600)
	if err != nil {
		return "", "", err
	}
	defer os.Remove(temp)
	// Unlike a rename, a link replaces neither a user's file nor another identity's.
	return path, path, os.Link(temp, path)
}

// isAbandoned reports whether path holds only the kubeconfig of a proxy that is gone.
func isAbandoned(path string) bool {
	data, _ := safefile.Read(path, 1<<16)
	old, err := clientcmd.Load(data)
	if err != nil || len(old.Clusters) != 1 || len(old.AuthInfos) != 1 || old.Clusters[proxyName] == nil {
		return false
	}
	conn, err := net.DialTimeout("tcp", strings.TrimPrefix(old.Clusters[proxyName].Server, "https://"), httpx.DefaultTimeout)
	if err == nil {
		_ = conn.Close()
	}
	return err != nil
}

// confine keeps out the machine's other users, who share its loopback, and refuses a
// request that would get more than the connection has. client-go lets a request's own
// impersonation replace the configured one, and a gateway tells its clusters apart by
// the start of the path.
func confine(password string, as rest.ImpersonationConfig, next http.Handler) http.Handler {
	impersonating := as.UserName != "" || as.UID != "" || len(as.Groups) > 0 || len(as.Extra) > 0
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+password)) != 1:
			writeStatus(w, http.StatusUnauthorized, "this proxy needs the token in its own kubeconfig")
		case impersonating && hasImpersonation(r.Header):
			writeStatus(w, http.StatusForbidden, "this kubeconfig already impersonates a user, and allows no other")
		case !strings.HasPrefix(r.URL.Path, "/") || slices.Contains(strings.Split(r.URL.Path, "/"), ".."):
			writeStatus(w, http.StatusBadRequest, `the path must start with "/", and have no ".." in it`)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func hasImpersonation(header http.Header) bool {
	for name := range header {
		if strings.HasPrefix(name, "Impersonate-") {
			return true
		}
	}
	return false
}

// The API server's own limit for an object.
const maxBufferedBody = 3 << 20

// bufferBody lets the transport send req again with a new token after a 401.
func bufferBody(req *http.Request) {
	if req.ContentLength <= 0 || req.ContentLength > maxBufferedBody {
		return
	}
	body, _ := io.ReadAll(req.Body) // the transport refuses one that is cut short
	req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	req.Body, _ = req.GetBody()
}

func reportFailure(w http.ResponseWriter, _ *http.Request, err error) {
	if token.Remedy(err) == "" {
		err = token.ErrUnreachable.Errorf("%w", err).WithRemedy("check that the parent process can reach the cluster")
	}
	writeStatus(w, http.StatusBadGateway, remedy.InText(err).Error())
}

// writeStatus answers in the form whose message Kubernetes clients show.
func writeStatus(w http.ResponseWriter, code int32, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(int(code))
	_ = json.NewEncoder(w).Encode(metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure, Code: code, Message: message,
	})
}
