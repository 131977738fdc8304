package bastion

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"net"
	"net/http"
	"net/url"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/connectproxy"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A Proxy is an HTTP CONNECT proxy on loopback that goes to one server, through
// a [Dialer]. The client still speaks TLS to that server, under its real name.
//
// A failure reaches the client as text, with its remedy. To have it as a
// [*token.Error] instead, try [Dialer.DialContext] first.
type Proxy struct {
	addr     string
	password string
	cancel   context.CancelFunc
	stopped  chan struct{}
}

const proxyUser = "bastion"

// Proxy starts a proxy to the server with the given https URL. It does not
// connect to the bastion, and lasts until it or d is closed.
func (d *Dialer) Proxy(server string) (*Proxy, error) {
	target, err := connectproxy.Target(server)
	if err != nil {
		return nil, err
	}
	if d.ctx.Err() != nil {
		return nil, errClosed()
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		listener, err = net.Listen("tcp", "[::1]:0")
	}
	if err != nil {
		return nil, token.ErrTunnel.Errorf("cannot start a proxy on loopback: %w", err).
			WithRemedy("allow this process to listen on 127.0.0.1")
	}

	ctx, cancel := context.WithCancel(d.ctx)
	p := &Proxy{addr: listener.Addr().String(), password: rand.Text(), cancel: cancel, stopped: make(chan struct{})}
	httpServer := connectproxy.NewServer(ctx, p.requirePassword(connectproxy.Handler{Target: target, Dial: d.DialContext}))
	go func() {
		defer close(p.stopped)
		_ = httpServer.Serve(listener)
	}()
	context.AfterFunc(ctx, func() { _ = httpServer.Close() })
	return p, nil
}

// URL is the address to give [http.ProxyURL]. Other users of the machine share
// its loopback, so the URL holds a random password: log it with [url.URL.Redacted].
func (p *Proxy) URL() *url.URL {
	return &url.URL{Scheme: "http", User: url.UserPassword(proxyUser, p.password), Host: p.addr}
}

// Close stops the proxy and ends its streams. It leaves the [Dialer] open.
func (p *Proxy) Close() error {
	p.cancel()
	<-p.stopped
	return nil
}

func (p *Proxy) requirePassword(next http.Handler) http.Handler {
	want := []byte("Basic " + base64.StdEncoding.EncodeToString([]byte(proxyUser+":"+p.password)))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Proxy-Authorization")), want) != 1 {
			w.Header().Set("Proxy-Authenticate", `Basic realm="bastion"`)
			connectproxy.Refuse(w, http.StatusProxyAuthRequired, "this tunnel needs the password in its URL")
			return
		}
		next.ServeHTTP(w, r)
	})
}
