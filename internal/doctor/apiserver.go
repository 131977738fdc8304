package doctor

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const maxReply = 8 << 20

// An apiServer speaks plain JSON, since typed clients would double the binary.
type apiServer struct {
	client   *http.Client
	base     string
	proxyFor func(*http.Request) (*url.URL, error)
	timeout  time.Duration
	bearer   token.Token
}

// newAPIServer takes the proxy from env, as a client does: the exec entry's
// variables are only the plugin's.
func newAPIServer(t *target, env environ.Env, timeout time.Duration) (*apiServer, error) {
	config := t.Config
	config.UserAgent, config.Proxy = string(execentry.Self)+"-doctor", httpx.Proxy(env)
	if t.proxy != nil {
		config.Proxy = http.ProxyURL(t.proxy)
	}
	transport, err := rest.TransportFor(&config)
	if err != nil {
		return nil, token.ErrConfig.Errorf("the cluster's TLS settings are not usable: %w", err).
			WithRemedy("give the CA in PEM form and without insecure-skip-tls-verify, or fetch it again with: %s", runAdd)
	}
	client := &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return &apiServer{client: client, base: strings.TrimSuffix(t.Host, "/"), proxyFor: config.Proxy, timeout: timeout}, nil
}

// proxy returns the proxy that requests go through, or nil.
func (a *apiServer) proxy() *url.URL {
	server, err := url.Parse(a.base)
	if err != nil {
		return nil
	}
	proxy, _ := a.proxyFor(&http.Request{URL: server})
	return proxy
}

// handshake makes a request with no token. Any answer will do.
func (a *apiServer) handshake(ctx context.Context) (*tls.ConnectionState, error) {
	ctx, cancel := context.WithTimeout(ctx, a.timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, a.base+"/version", nil)
	if err != nil {
		return nil, err
	}
	resp, err := a.client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	return resp.TLS, nil
}

// A statusError is an answer other than the one that was asked for.
type statusError struct {
	code    int
	message string
}

func (e *statusError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("%d %s: %s", e.code, http.StatusText(e.code), e.message), ": ")
}

// review asks the server about the caller, and returns the answer's status.
func review[Status, Spec any](ctx context.Context, a *apiServer, apiVersion, kind string, spec *Spec) (Status, error) {
	var answer struct {
		Kind   string `json:"kind"`
		Status Status `json:"status"`
	}
	request, err := json.Marshal(struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
		Spec       *Spec  `json:"spec,omitempty"`
	}{apiVersion, kind, spec})
	if err != nil {
		return answer.Status, err
	}
	code, body, err := a.post(ctx, "/apis/"+apiVersion+"/"+strings.ToLower(kind)+"s", request)
	switch {
	case err != nil:
	case code != http.StatusCreated && code != http.StatusOK:
		var failure struct {
			Message string `json:"message"`
		}
		_ = json.Unmarshal(body, &failure) // a proxy's page has none
		err = &statusError{code, failure.Message}
	case json.Unmarshal(body, &answer) != nil || answer.Kind != kind:
		err = &statusError{code, "the answer is not a " + kind}
	}
	return answer.Status, err
}

func (a *apiServer) post(ctx context.Context, path string, body []byte) (code int, reply []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, a.timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, a.base+path, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	req.Header.Set("Authorization", "Bearer "+a.bearer.Value)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json")
	resp, err := a.client.Do(req)
	if err != nil {
		return 0, nil, err
	}
	defer resp.Body.Close()
	reply, err = io.ReadAll(io.LimitReader(resp.Body, maxReply+1))
	if len(reply) > maxReply {
		return 0, nil, &statusError{resp.StatusCode, "the answer is larger than the limit of 8 MiB"}
	}
	return resp.StatusCode, reply, err
}
