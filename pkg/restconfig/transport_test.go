package restconfig_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/httpstream"
	"k8s.io/apimachinery/pkg/util/httpstream/spdy"
	"k8s.io/apimachinery/pkg/util/httpstream/wsstream"
	"k8s.io/client-go/rest"
	clientspdy "k8s.io/client-go/transport/spdy"
	"k8s.io/client-go/transport/websocket"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/restconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const streamProtocol = "v4.channel.k8s.io"

// cacheWithRevokedToken returns a cache that holds t1, unexpired but revoked.
func cacheWithRevokedToken(t *testing.T, src *issuer) *cache.Source {
	t.Helper()
	tokens := cache.New(src, cache.Options{Now: src.now})
	if _, err := tokens.Token(t.Context()); err != nil {
		t.Fatal(err)
	}
	src.revokeAll()
	return tokens
}

func TestRejectedTokenIsReplacedAndTheRequestRepeated(t *testing.T) {
	src := newIssuer()
	srv := newServer(t, src.requireToken(echo))
	client := newClient(t, restconfig.New(srv.cluster(), cacheWithRevokedToken(t, src)))

	body, err := client.Post().Body([]byte("payload")).DoRaw(t.Context())
	if err != nil || string(body) != "payload" {
		t.Errorf("got %q, %v", body, err)
	}
	mustGet(t, client)
	srv.wantTokens(t, "t1", "t2", "t2")
}

func TestStreamedBodyIsNotRepeatedButTheNextTryHasANewToken(t *testing.T) {
	src := newIssuer()
	srv := newServer(t, src.requireToken(echo))
	client := newClient(t, restconfig.New(srv.cluster(), cacheWithRevokedToken(t, src)))

	stream := io.MultiReader(strings.NewReader("payload"))
	if err := client.Post().Body(stream).Do(t.Context()).Error(); !apierrors.IsUnauthorized(err) {
		t.Errorf("got %v, want 401", err)
	}
	mustGet(t, client)
	srv.wantTokens(t, "t1", "t2")
}

func TestConcurrentRejectionsShareOneRenewal(t *testing.T) {
	src := newIssuer()
	client := newClient(t, restconfig.New(newServer(t, src.requireToken(echo)).cluster(), cacheWithRevokedToken(t, src)))
	var wg sync.WaitGroup
	for range 20 {
		wg.Go(func() {
			if err := get(t, client); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	if got := src.count(); got != 2 {
		t.Errorf("%d tokens were minted, want 2", got)
	}
}

func TestUnknownPrincipalCostsOneRetry(t *testing.T) {
	src := newIssuer()
	srv := newServer(t, respond401)
	client := newClient(t, restconfig.New(srv.cluster(), cacheWithRevokedToken(t, src)))
	for range 3 {
		if err := get(t, client); !apierrors.IsUnauthorized(err) {
			t.Errorf("got %v, want 401", err)
		}
	}
	srv.wantTokens(t, "t1", "t2", "t2", "t2")
}

func TestUnchangedTokenIsNotTriedAgain(t *testing.T) {
	srv := newServer(t, respond401)
	body, err := newClient(t, restconfig.New(srv.cluster(), staticSource("same"))).Get().DoRaw(t.Context())
	if !apierrors.IsUnauthorized(err) || string(body) != unauthorizedStatus {
		t.Errorf("got %q, %v; want the server's own answer", body, err)
	}
	srv.wantTokens(t, "same")
}

func TestForbiddenDoesNotRenew(t *testing.T) {
	src := newIssuer()
	srv := newServer(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	cfg := restconfig.New(srv.cluster(), src)
	if err := get(t, newClient(t, cfg)); !apierrors.IsForbidden(err) {
		t.Errorf("got %v, want 403", err)
	}
	// client-go falls back to SPDY on an error of this type, whose package varies.
	if err := dialWebsocket(t, cfg); fmt.Sprintf("%T", err) != "*httpstream.UpgradeFailureError" {
		t.Errorf("got %#v, want client-go's own error", err)
	}
	srv.wantTokens(t, "t1", "t1")
}

func TestFailedRenewalGivesBothCauses(t *testing.T) {
	src := newIssuer()
	client := newClient(t, restconfig.New(newServer(t, respond401).cluster(), cacheWithRevokedToken(t, src)))
	src.failWith(token.ErrLogin.Errorf("the login has expired").WithRemedy("sign in"))

	err := get(t, client)
	if !apierrors.IsUnauthorized(err) || !errors.Is(err, token.ErrLogin) || token.Remedy(err) != "sign in" {
		t.Errorf("got %v with remedy %q", err, token.Remedy(err))
	}
}

type closeRecorder struct {
	io.Reader
	closed bool
}

func (c *closeRecorder) Close() error { c.closed = true; return nil }

func TestBodyIsClosedWhenThereIsNoToken(t *testing.T) {
	src := newIssuer()
	src.failWith(token.ErrLogin)
	srv := newServer(t, echo)
	body := &closeRecorder{Reader: strings.NewReader("payload")}

	err := newClient(t, restconfig.New(srv.cluster(), src)).Post().Body(body).Do(t.Context()).Error()
	if !errors.Is(err, token.ErrLogin) || !body.closed {
		t.Errorf("got %v; body closed: %t", err, body.closed)
	}
}

func TestStreamsRecoverFromARejectedToken(t *testing.T) {
	tests := map[string]struct {
		accept http.HandlerFunc
		dial   func(*testing.T, *rest.Config) error
	}{
		"watch":     {echo, dialWatch},
		"websocket": {acceptWebsocket, dialWebsocket},
		"SPDY":      {acceptSPDY, dialSPDY},
	}
	rejections := map[string]http.HandlerFunc{
		"status object": respond401,
		"plain text":    func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "no", http.StatusUnauthorized) },
		"no body":       func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) },
	}
	for name, test := range tests {
		for style, reject := range rejections {
			t.Run(name+"/"+style, func(t *testing.T) {
				src := newIssuer()
				srv := newServer(t, func(w http.ResponseWriter, r *http.Request) {
					if src.accepts(bearerToken(r)) {
						test.accept(w, r)
					} else {
						reject(w, r)
					}
				})
				if err := test.dial(t, restconfig.New(srv.cluster(), cacheWithRevokedToken(t, src))); err != nil {
					t.Error(err)
				}
				srv.wantTokens(t, "t1", "t2")
			})
		}
	}
}

func dialWatch(t *testing.T, cfg *rest.Config) error {
	watcher, err := newClient(t, cfg).Get().Watch(t.Context())
	if err == nil {
		watcher.Stop()
	}
	return err
}

func acceptWebsocket(w http.ResponseWriter, r *http.Request) {
	conn := wsstream.NewConn(map[string]wsstream.ChannelProtocolConfig{streamProtocol: {Binary: true}})
	if _, _, err := conn.Open(w, r); err == nil {
		_ = conn.Close()
	}
}

func dialWebsocket(t *testing.T, cfg *rest.Config) error {
	rt, holder, err := websocket.RoundTripperFor(cfg)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, cfg.Host, nil)
	if err != nil {
		return err
	}
	conn, err := websocket.Negotiate(rt, holder, req, streamProtocol)
	if err == nil {
		_ = conn.Close()
	}
	return err
}

func acceptSPDY(w http.ResponseWriter, r *http.Request) {
	if _, err := httpstream.Handshake(r, w, []string{streamProtocol}); err != nil {
		return
	}
	if conn := spdy.NewResponseUpgrader().UpgradeResponse(w, r, httpstream.NoOpNewStreamHandler); conn != nil {
		<-conn.CloseChan()
		_ = conn.Close()
	}
}

func dialSPDY(t *testing.T, cfg *rest.Config) error {
	rt, upgrader, err := clientspdy.RoundTripperFor(cfg)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, cfg.Host, nil)
	if err != nil {
		return err
	}
	conn, _, err := clientspdy.Negotiate(upgrader, &http.Client{Transport: rt}, req, streamProtocol)
	if err == nil {
		_ = conn.Close()
	}
	return err
}
