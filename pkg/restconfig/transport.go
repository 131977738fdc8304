package restconfig

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A transport adds the token to requests for one server.
type transport struct {
	next      http.RoundTripper
	tokens    *cache.Source
	server    origin
	configErr error // if not nil, every request fails with it
}

var _ utilnet.RoundTripperWrapper = (*transport)(nil)

// WrappedRoundTripper lets client-go reach the TLS settings and idle connections.
func (t *transport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	req = withoutPlaceholder(req)
	if redirected := req.Response != nil; redirected && !t.server.matchesAllHops(req) {
		return t.next.RoundTrip(req)
	}
	tok, err := t.tokenFor(req)
	if err != nil {
		if req.Body != nil {
			_ = req.Body.Close() // a RoundTripper must, even when it fails
		}
		return nil, remedy.InText(err)
	}
	resp, err := t.send(req, req.Body, tok)
	if !isUnauthorized(resp, err) {
		return resp, err
	}

	// Renew even if this request cannot be repeated, so that the next one succeeds.
	renewed, renewErr := t.tokens.Renew(wait.MayLinger(req.Context()), tok)
	if renewErr != nil {
		closeBody(resp)
		return nil, fmt.Errorf("%w, and renewing it failed: %w",
			apierrors.NewUnauthorized("the server rejected the token"), remedy.InText(renewErr))
	}
	if renewed.Value == tok.Value {
		return resp, err
	}
	body, ok := rewindBody(req)
	if !ok {
		return resp, err
	}
	closeBody(resp)
	return t.send(req, body, renewed)
}

func (t *transport) tokenFor(req *http.Request) (token.Token, error) {
	if t.configErr != nil {
		return token.Token{}, t.configErr
	}
	if to := originOf(req.URL); to != t.server {
		return token.Token{}, token.ErrConfig.Errorf("the token is for %s, not %s", t.server, to).
			WithRemedy("call restconfig.Wrap after changing the configuration's Host")
	}
	if req.Header.Get("Authorization") != "" {
		// Picking either credential could sign in as the wrong identity.
		return token.Token{}, token.ErrConfig.Errorf("the request has other credentials besides the token source").
			WithRemedy("remove them; or, for another identity, start from rest.AnonymousClientConfig or call restconfig.Wrap")
	}
	return t.tokens.Token(wait.MayLinger(req.Context()))
}

// send sends a copy of req with tok as its bearer token. The copy is deep because the
// websocket transport rewrites the URL and headers that a retry still needs.
func (t *transport) send(req *http.Request, body io.ReadCloser, tok token.Token) (*http.Response, error) {
	sent := req.Clone(req.Context())
	sent.Body = body
	if sent.Header == nil {
		sent.Header = http.Header{}
	}
	sent.Header.Set("Authorization", "Bearer "+tok.Value)
	resp, err := t.next.RoundTrip(sent)
	if resp != nil {
		resp.Request = req // hides the token from wrappers that log the response
	}
	return resp, err
}

// isUnauthorized reports whether the server answered 401.
func isUnauthorized(resp *http.Response, err error) bool {
	if err == nil {
		return resp.StatusCode == http.StatusUnauthorized
	}
	// The websocket transport returns no response. It gives the server's Status
	// object if there was one, and otherwise only text.
	cause := upgradeFailureCause(err)
	return cause != nil && (apierrors.IsUnauthorized(cause) ||
		strings.HasPrefix(cause.Error(), "websocket: bad handshake (401"))
}

// upgradeFailureCause returns the Cause of an httpstream.UpgradeFailureError, or
// nil. That type has no Unwrap method, and client-go takes it from apimachinery
// or from k8s.io/streaming depending on its version, so it is matched by name.
func upgradeFailureCause(err error) error {
	for ; err != nil; err = errors.Unwrap(err) {
		if v := reflect.Indirect(reflect.ValueOf(err)); v.Kind() == reflect.Struct && v.Type().Name() == "UpgradeFailureError" {
			if field := v.FieldByName("Cause"); field.IsValid() {
				cause, _ := reflect.TypeAssert[error](field)
				return cause
			}
		}
	}
	return nil
}

// rewindBody returns a new reader of req's body, if that is possible.
func rewindBody(req *http.Request) (body io.ReadCloser, ok bool) {
	if req.Body == nil || req.Body == http.NoBody {
		return req.Body, true
	}
	if req.GetBody == nil {
		return nil, false
	}
	body, err := req.GetBody()
	return body, err == nil
}

func closeBody(resp *http.Response) {
	if resp != nil {
		_ = resp.Body.Close()
	}
}
