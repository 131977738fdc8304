package connectproxy

import (
	"context"
	"net"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/sshtest"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func TestTarget(t *testing.T) {
	for server, want := range map[string]string{
		"https://API.example.com":      "api.example.com:443",
		"https://10.0.0.2:6443/prefix": "10.0.0.2:6443",
		"https://[fd00::2]":            "[fd00::2]:443",
		"http://api.example.com":       "",
		"api.example.com:443":          "",
		"https://api.example.com:0":    "",
		"https://:443":                 "",
	} {
		if got, err := Target(server); got != want || (err == nil) == (want == "") {
			t.Errorf("%s: got %q, %v", server, got, err)
		}
	}
}

func TestTheReasonPhraseIsOneBoundedLineThatKubectlShows(t *testing.T) {
	proxy := httptest.NewServer(Handler{Target: "api.test:443", Dial: func(context.Context, string, string) (net.Conn, error) {
		return nil, token.ErrTunnel.Errorf("connection refused\r\nsecond line").WithRemedy("%s", strings.Repeat("x", 2*maxReason))
	}})
	defer proxy.Close()
	_, err := sshtest.Connect(t, proxy.Listener.Addr().String(), "API.test:443")
	if err == nil || !strings.HasPrefix(err.Error(), "502 Connection refused  second line; hint: xx") || len(err.Error()) > len("502 ")+maxReason {
		t.Errorf("got %v", err)
	}
}
