package bastion

import (
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/sshtest"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func TestProxy(t *testing.T) {
	web := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "hello, "+r.TLS.ServerName)
	}))
	web.Config.ErrorLog = log.New(io.Discard, "", 0)
	web.StartTLS() // as example.com
	defer web.Close()
	addr := web.Listener.Addr().String()
	server, host := start(t, sshtest.Options{Routes: map[string]string{"example.com:443": addr, target: addr}})
	d := newDialer(t, Config{Bastion: host})

	proxyTo := func(server string) *Proxy {
		p, err := d.Proxy(server)
		check.NoError(t, err)
		return p
	}
	get := func(proxy *url.URL, page string) string {
		transport := web.Client().Transport.(*http.Transport).Clone()
		transport.Proxy = http.ProxyURL(proxy)
		defer transport.CloseIdleConnections()
		response, err := (&http.Client{Transport: transport}).Get(page)
		if err != nil {
			return err.Error()
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return response.Status + ": " + string(body)
	}
	p := proxyTo("https://Example.com/")
	if server.Connections.Load() != 0 {
		t.Error("starting a proxy connected")
	}
	bare, guessed := p.URL(), p.URL()
	bare.User, guessed.User = nil, proxyTo("https://example.com").URL().User

	for _, tt := range []struct {
		name       string
		proxy      *url.URL
		page, want string
	}{
		{"its server", p.URL(), "https://example.com", "200 OK: hello, example.com"},
		{"TLS is checked against the real name", proxyTo("https://" + target).URL(), "https://" + target, "not api.private.test"},
		{"another host", p.URL(), "https://" + target, "this tunnel only goes to example.com:443"},
		{"another port", p.URL(), "https://example.com:8443", "this tunnel only goes to"},
		{"no TLS", p.URL(), "http://example.com:443", "405 this tunnel only serves CONNECT"},
		{"no password", bare, "https://example.com", "needs the password"},
		{"another proxy's password", guessed, "https://example.com", "needs the password"},
		{"cause and remedy", proxyTo("https://gone.test").URL(), "https://gone.test", "cannot reach gone.test:443: Name or service not known; hint: check"},
	} {
		if got := get(tt.proxy, tt.page); !strings.Contains(got, tt.want) {
			t.Errorf("%s: got %q, want %q", tt.name, got, tt.want)
		}
	}

	host.Signers = nil
	d = newDialer(t, Config{Bastion: host})
	if got := get(proxyTo("https://example.com").URL(), "https://example.com"); !strings.Contains(got, "Host.KeyFiles") {
		t.Errorf("the remedy names no field: %s", got)
	}

	_, err := d.Proxy("example.com:443")
	wantError(t, err, token.ErrConfig, "not an https URL")
}

func TestClosingTheDialerEndsAProxysStreams(t *testing.T) {
	_, host := start(t, sshtest.Options{})
	d := newDialer(t, Config{Bastion: host})
	p, err := d.Proxy("https://" + target)
	check.NoError(t, err)
	conn, err := net.Dial("tcp", p.URL().Host)
	check.NoError(t, err)
	defer conn.Close()

	// The first bytes of the stream arrive together with the request.
	login := http.Request{Header: http.Header{}}
	password, _ := p.URL().User.Password()
	login.SetBasicAuth(p.URL().User.Username(), password)
	_, err = io.WriteString(conn, "CONNECT "+target+" HTTP/1.1\r\nProxy-Authorization: "+login.Header.Get("Authorization")+"\r\n\r\nearly")
	check.NoError(t, err)
	const want = "HTTP/1.1 200 Connection established\r\n\r\nearly"
	got := make([]byte, len(want))
	if _, err := io.ReadFull(conn, got); err != nil || string(got) != want {
		t.Fatalf("got %q, %v", got, err)
	}

	check.NoError(t, d.Close())
	if _, err := conn.Read(got); err == nil {
		t.Error("a stream outlived its proxy")
	}
}
