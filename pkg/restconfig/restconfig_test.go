package restconfig_test

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"reflect"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/restconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func TestLongLivedClientNeverSendsAnExpiredToken(t *testing.T) {
	src := newIssuer()
	srv := newServer(t, src.requireToken(echo))
	client := newClient(t, restconfig.New(srv.cluster(), cache.New(src, cache.Options{Now: src.now})))
	if src.count() != 0 {
		t.Fatal("a token was minted before the first request")
	}

	src.advance(time.Hour)
	const minutes = 6 * 60
	for range minutes {
		mustGet(t, client)
		src.advance(time.Minute)
	}
	if got := len(srv.tokens()); got != minutes {
		t.Errorf("the server saw %d requests, want %d: an expired token was sent", got, minutes)
	}
	if got := src.count(); got > minutes/10 {
		t.Errorf("%d tokens of 15 minutes were minted in %d minutes", got, minutes)
	}
}

func TestClientsOfOneConfigShareOneToken(t *testing.T) {
	src := newIssuer()
	cfg := restconfig.New(newServer(t, src.requireToken(echo)).cluster(), src)
	var wg sync.WaitGroup
	for range 20 {
		client := newClient(t, rest.CopyConfig(cfg))
		wg.Go(func() {
			if err := get(t, client); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	if got := src.count(); got != 1 {
		t.Errorf("%d tokens were minted, want 1", got)
	}
}

func TestCacheSourceIsNotWrappedAgain(t *testing.T) {
	src := newIssuer()
	srv := newServer(t, echo)
	tokens := cache.New(src, cache.Options{})
	client := newClient(t, restconfig.New(srv.cluster(), tokens))

	mustGet(t, client)
	if _, err := tokens.Refresh(t.Context()); err != nil {
		t.Fatal(err)
	}
	mustGet(t, client)
	srv.wantTokens(t, "t1", "t2")
}

func TestSourceGetsTheContextOfTheRequest(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	src := sourceFunc(func(ctx context.Context) (token.Token, error) {
		cancel()
		<-ctx.Done()
		return token.Token{}, ctx.Err()
	})
	srv := newServer(t, echo)

	err := newClient(t, restconfig.New(srv.cluster(), src)).Get().Do(ctx).Error()
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want a cancellation", err)
	}
	srv.wantTokens(t)
}

func TestErrorsKeepTheirKindAndRemedy(t *testing.T) {
	for _, kind := range []token.Kind{token.ErrConfig, token.ErrLogin, token.ErrDenied, token.ErrUnreachable} {
		t.Run(string(kind), func(t *testing.T) {
			src := newIssuer()
			// A watch would turn an error that looks like a timeout into an empty result.
			src.failWith(kind.Errorf("no token: %w", context.DeadlineExceeded).WithRemedy("sign in"))
			client := newClient(t, restconfig.New(newServer(t, echo).cluster(), src))

			_, watchErr := client.Get().Watch(t.Context())
			for _, err := range []error{get(t, client), watchErr} {
				if !errors.Is(err, kind) || token.Remedy(err) != "sign in" {
					t.Errorf("got %v with remedy %q", err, token.Remedy(err))
				}
			}
		})
	}
}

func TestClusterWithoutCAUsesThePublicRoots(t *testing.T) {
	srv := newServer(t, echo)
	cfg := restconfig.New(token.Cluster{Server: srv.URL}, staticSource("secret"))
	if !reflect.DeepEqual(cfg.TLSClientConfig, rest.TLSClientConfig{}) {
		t.Errorf("TLS settings are %v, want none", cfg.TLSClientConfig)
	}

	err := get(t, newClient(t, cfg))
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); !ok {
		t.Errorf("got %v from a server with a self-signed certificate", err)
	}
	srv.wantTokens(t)
}

func TestClientGoCanUnwrapTheTransport(t *testing.T) {
	rt, err := rest.TransportFor(restconfig.New(newServer(t, echo).cluster(), staticSource("secret")))
	if err != nil {
		t.Fatal(err)
	}
	if settings, err := utilnet.TLSClientConfig(rt); err != nil || settings.RootCAs == nil {
		t.Errorf("got TLS settings %v, %v", settings, err)
	}
}

func TestWrapReplacesEveryCredentialAndLeavesTheOriginal(t *testing.T) {
	srv := newServer(t, echo)
	execConfig := &runtime.Unknown{}
	build := func() *rest.Config {
		return &rest.Config{
			Host:        srv.URL,
			BearerToken: "old", BearerTokenFile: "missing",
			Username: "old", Password: "old",
			TLSClientConfig: rest.TLSClientConfig{
				CAData:   srv.cluster().CAData,
				CertFile: "missing", CertData: []byte("old"),
				KeyFile: "missing", KeyData: []byte("old"),
			},
			ExecProvider: &clientcmdapi.ExecConfig{Command: "missing", Config: execConfig},
			AuthProvider: &clientcmdapi.AuthProviderConfig{Name: "missing"},
			UserAgent:    "kept",
		}
	}
	original := build()

	wrapped := restconfig.Wrap(original, staticSource("ours"))
	if !reflect.DeepEqual(original, build()) || original.ExecProvider.Config != execConfig {
		t.Errorf("the original became %v", original)
	}
	left := *wrapped
	left.WrapTransport = nil
	if left.AuthProvider.Name != original.AuthProvider.Name {
		left.AuthProvider = nil // the guard
	}
	want := rest.Config{Host: srv.URL, UserAgent: "kept", TLSClientConfig: rest.TLSClientConfig{CAData: original.CAData}}
	if !reflect.DeepEqual(left, want) {
		t.Errorf("the copy is %v, want %v", &left, &want)
	}
	mustGet(t, newClient(t, wrapped))
	srv.wantTokens(t, "ours")
}

func TestWrapKeepsWrappersAndImpersonation(t *testing.T) {
	headers := make(chan http.Header, 1)
	srv := newServer(t, func(_ http.ResponseWriter, r *http.Request) { headers <- r.Header })
	cfg := &rest.Config{Host: srv.URL, Impersonate: rest.ImpersonationConfig{UserName: "dev@example.com"}}
	cfg.CAData = srv.cluster().CAData
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripFunc(func(r *http.Request) (*http.Response, error) {
			r = r.Clone(r.Context())
			r.Header.Set("Audit-Id", "kept")
			resp, err := next.RoundTrip(r)
			if bearerToken(r) != "" || err == nil && bearerToken(resp.Request) != "" {
				t.Error("a wrapper saw the token")
			}
			return resp, err
		})
	})

	mustGet(t, newClient(t, restconfig.Wrap(cfg, staticSource("ours"))))
	srv.wantTokens(t, "ours")
	if got := <-headers; got.Get("Audit-Id") != "kept" || got.Get("Impersonate-User") != "dev@example.com" {
		t.Errorf("the server saw headers %v", got)
	}
}

func TestCredentialsAddedLaterAreRefused(t *testing.T) {
	srv := newServer(t, echo)
	for name, add := range map[string]func(*rest.Config){
		"token":    func(c *rest.Config) { c.BearerToken = "theirs" },
		"password": func(c *rest.Config) { c.Username, c.Password = "dev", "theirs" },
	} {
		cfg := rest.CopyConfig(restconfig.New(srv.cluster(), staticSource("ours")))
		add(cfg)
		if err := get(t, newClient(t, cfg)); !errors.Is(err, token.ErrConfig) || token.Remedy(err) == "" {
			t.Errorf("with a %s: got %v, want a configuration error with a remedy", name, err)
		}
	}
	srv.wantTokens(t)

	anonymous := rest.AnonymousClientConfig(restconfig.New(srv.cluster(), staticSource("ours")))
	anonymous.BearerToken = "theirs"
	mustGet(t, newClient(t, anonymous))
	srv.wantTokens(t, "theirs")
}

func TestWrappingAgainReplacesTheSource(t *testing.T) {
	first := newIssuer()
	srv := newServer(t, echo)
	cfg := restconfig.New(token.Cluster{Server: "https://elsewhere.invalid", CAData: srv.cluster().CAData}, first)
	cfg.Host = srv.URL

	mustGet(t, newClient(t, restconfig.Wrap(cfg, staticSource("second"))))
	srv.wantTokens(t, "second")
	if first.count() != 0 {
		t.Error("the replaced source was still asked")
	}
}
