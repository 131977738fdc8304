package restconfig_test

import (
	"errors"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/restconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// dumpTo logs requests as Terraform's providers do in debug mode.
func dumpTo(log *strings.Builder) transport.WrapperFunc {
	return func(next http.RoundTripper) http.RoundTripper {
		return roundTripFunc(func(r *http.Request) (*http.Response, error) {
			dump, err := httputil.DumpRequest(r, false)
			if err != nil {
				return nil, err
			}
			log.Write(dump)
			return next.RoundTrip(r)
		})
	}
}

func TestReplacedWrapTransportIsNeverAnonymous(t *testing.T) {
	for name, send := range map[string]func(*testing.T, *rest.Config) error{
		"get":       func(t *testing.T, cfg *rest.Config) error { return get(t, newClient(t, cfg)) },
		"watch":     dialWatch,
		"websocket": dialWebsocket,
		"SPDY":      dialSPDY,
	} {
		t.Run(name, func(t *testing.T) {
			// An API server takes a request with no token for an anonymous one.
			srv := newServer(t, func(w http.ResponseWriter, r *http.Request) {
				if bearerToken(r) == "" {
					t.Error("the request was anonymous")
				}
				respond401(w, r)
			})
			cfg := rest.CopyConfig(restconfig.New(srv.cluster(), staticSource("secret")))
			cfg.WrapTransport = dumpTo(new(strings.Builder))

			err := send(t, cfg)
			if err == nil || !strings.Contains(err.Error(), "WrapTransport was replaced") {
				t.Fatalf("got %v", err)
			}
			if name != "SPDY" && (!errors.Is(err, token.ErrConfig) || !strings.Contains(token.Remedy(err), "cfg.Wrap(")) {
				t.Errorf("got %v with remedy %q", err, token.Remedy(err))
			}
		})
	}
}

func TestWrapperAddedLaterStaysSignedInAndSeesNoToken(t *testing.T) {
	srv := newServer(t, func(_ http.ResponseWriter, r *http.Request) {
		if got := r.Header.Values("Authorization"); len(got) != 1 {
			t.Errorf("the server saw the credentials %q", got)
		}
	})
	var log strings.Builder
	cfg := restconfig.New(srv.cluster(), staticSource("secret"))
	cfg.Wrap(dumpTo(&log))

	mustGet(t, newClient(t, cfg))
	srv.wantTokens(t, "secret")
	if !strings.Contains(log.String(), "/version") || strings.Contains(log.String(), "secret") {
		t.Errorf("the wrapper logged %q", &log)
	}
}

func TestWrapperThatAddsMissingCredentialsIsRefused(t *testing.T) {
	srv := newServer(t, echo)
	cfg := restconfig.New(srv.cluster(), staticSource("ours"))
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return transport.NewBearerAuthRoundTripper("theirs", next)
	})

	if err := get(t, newClient(t, cfg)); !errors.Is(err, token.ErrConfig) {
		t.Errorf("got %v, want a configuration error", err)
	}
	srv.wantTokens(t)
}

func TestReplacedWrapTransportMayBringItsOwnCredentials(t *testing.T) {
	srv := newServer(t, func(w http.ResponseWriter, r *http.Request) {
		// Over HTTP/2, a server may read either of two headers.
		if !slices.Equal(r.Header.Values("Authorization"), []string{"Bearer theirs"}) {
			respond401(w, r)
		}
	})
	cfg := restconfig.New(srv.cluster(), staticSource("ours"))
	cfg.WrapTransport = func(next http.RoundTripper) http.RoundTripper {
		return transport.NewBearerAuthRoundTripper("theirs", next)
	}
	mustGet(t, newClient(t, cfg))
}
