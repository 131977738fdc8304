package metadata

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func TestAServerIsFoundFromVariablesOrFirmware(t *testing.T) {
	for _, tc := range []struct {
		env     environ.Env
		product string
		want    Server
	}{
		{nil, "ThinkPad", Server{}},
		{nil, "Google Compute Engine\n", Server{Host: defaultHost, Certain: true}},
		{environ.Env{"K_SERVICE=shop"}, "", Server{Host: defaultHost}},
		{environ.Env{"GCE_METADATA_ROOT=root.test"}, "Google", Server{Host: "root.test"}},
		{environ.Env{"GCE_METADATA_HOST=host.test", "GCE_METADATA_ROOT=root.test"}, "", Server{Host: "host.test"}},
	} {
		if got := find(tc.env, func() string { return tc.product }); got != tc.want {
			t.Errorf("%q on %q: got %+v, want %+v", tc.env, tc.product, got, tc.want)
		}
	}
}

func newClient(transport http.RoundTripper) *gcpapi.Client {
	return &gcpapi.Client{HTTP: &http.Client{Transport: transport}, Timeout: time.Minute, Logger: slog.New(slog.DiscardHandler)}
}

func TestARefusedConnectionIsAnErrorOnlyOnAGoogleMachine(t *testing.T) {
	for _, tc := range []struct {
		server Server
		want   error
		dials  int
	}{
		{Server{}, ErrAbsent, 0},
		{Server{Host: "metadata.test"}, ErrAbsent, 1 + int(startupTime/pollInterval) + 1},
		{Server{Host: "metadata.test", Certain: true}, token.ErrUnreachable, httpx.Attempts},
	} {
		dials := 0
		refusing := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
			dials++
			return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
		}}
		synctest.Test(t, func(t *testing.T) {
			_, err := tc.server.Account(t.Context(), newClient(refusing))
			if !errors.Is(err, tc.want) || dials != tc.dials {
				t.Errorf("%+v: %v after %d dials", tc.server, err, dials)
			}
		})
	}
}

func TestAnotherCloudsServerIsIgnored(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ci@example.com") }))
	defer other.Close()
	_, err := Server{Host: other.Listener.Addr().String()}.Account(t.Context(), newClient(other.Client().Transport))
	if !errors.Is(err, ErrAbsent) {
		t.Errorf("got %v", err)
	}
}
