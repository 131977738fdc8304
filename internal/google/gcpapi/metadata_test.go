package gcpapi

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func TestAServerIsFoundFromVariablesOrFirmware(t *testing.T) {
	for _, tc := range []struct {
		env     environ.Env
		product string
		want    MetadataServer
	}{
		{nil, "ThinkPad", MetadataServer{}},
		{nil, "Google Compute Engine\n", MetadataServer{Host: metadataHost, Certain: true}},
		{environ.Env{"K_SERVICE=shop"}, "", MetadataServer{Host: metadataHost}},
		{environ.Env{"GCE_METADATA_ROOT=root.test"}, "Google", MetadataServer{Host: "root.test"}},
		{environ.Env{"GCE_METADATA_HOST=host.test", "GCE_METADATA_ROOT=root.test"}, "", MetadataServer{Host: "host.test"}},
	} {
		if got := findMetadata(tc.env, func() string { return tc.product }); got != tc.want {
			t.Errorf("%q on %q: got %+v, want %+v", tc.env, tc.product, got, tc.want)
		}
	}
}

func newClient(transport http.RoundTripper) *Client {
	return &Client{HTTP: &http.Client{Transport: transport}, Timeout: time.Minute, Logger: slog.New(slog.DiscardHandler)}
}

func TestARefusedConnectionIsAnErrorOnlyOnAGoogleMachine(t *testing.T) {
	for _, tc := range []struct {
		server MetadataServer
		want   error
		dials  int
	}{
		{MetadataServer{}, nil, 0},
		{MetadataServer{Host: "metadata.test"}, nil, 1 + int(metadataStartupTime/pollInterval) + 1},
		{MetadataServer{Host: "metadata.test", Certain: true}, token.ErrUnreachable, httpx.Attempts},
	} {
		dials := 0
		refusing := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
			dials++
			return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
		}}
		var log strings.Builder
		client := newClient(refusing)
		client.Logger = slog.New(slog.NewTextHandler(&log, nil))
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			account, err := tc.server.Account(t.Context(), client)
			if account != "" || !errors.Is(err, tc.want) || dials != tc.dials {
				t.Errorf("%+v: %q, %v after %d dials", tc.server, account, err, dials)
			}
			if time.Since(start) > 2*time.Second {
				check.Contains(t, log.String(), "waiting for", tc.server.Host)
			}
		})
	}
}

func TestAnotherCloudsServerIsIgnored(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ci@example.com") }))
	defer other.Close()
	account, err := MetadataServer{Host: other.Listener.Addr().String()}.Account(t.Context(), newClient(other.Client().Transport))
	if account != "" || err != nil {
		t.Errorf("got %q, %v", account, err)
	}
}
