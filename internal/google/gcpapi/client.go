// Package gcpapi makes calls to Google's servers. Each has a deadline and bounded
// retries, and its errors quote neither the request nor the response.
package gcpapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Enough for a metadata server, which is on the same machine.
const localConnectTimeout = time.Second

// A Client serves one operation, and is not safe for concurrent use.
type Client struct {
	HTTP    *http.Client
	Timeout time.Duration // for each call, with its retries
	Logger  *slog.Logger

	// Skew is how far the local clock was ahead of the last response's date. It is
	// measured from before the request, so a suspended process does not inflate it.
	Skew time.Duration

	// Optional says that there may be no server, so a failure to connect is not retried.
	Optional bool
}

// Local returns a client for a metadata server, which must bypass any proxy.
func (c *Client) Local() *Client {
	transport := &http.Transport{
		DialContext:       (&net.Dialer{Timeout: localConnectTimeout}).DialContext,
		DisableKeepAlives: true,
	}
	return &Client{HTTP: httpx.Limit(&http.Client{Transport: transport}), Timeout: c.Timeout, Logger: c.Logger}
}

// A Request can be sent more than once.
type Request struct {
	Method string // "" means GET
	URL    string
	Header http.Header
	Body   string
}

// A Response is a successful response with its whole body.
type Response struct {
	Header http.Header
	Body   []byte
}

// Do sends r. Its errors are of type [*token.Error], and wrap an [*APIError] if
// the server answered. A cancelled call returns [context.Canceled].
func (c *Client) Do(ctx context.Context, r Request) (Response, error) {
	return retry(ctx, c, r.URL, func(ctx context.Context) (Response, error) { return c.attempt(ctx, r) })
}

// JSON sends r, and decodes the response.
func JSON[T any](ctx context.Context, c *Client, r Request) (T, error) {
	return retry(ctx, c, r.URL, func(ctx context.Context) (decoded T, err error) {
		response, err := c.attempt(ctx, r)
		if err == nil && json.Unmarshal(response.Body, &decoded) != nil {
			err = BadResponse(httpx.Host(r.URL))
		}
		return decoded, err
	})
}

func retry[T any](ctx context.Context, c *Client, rawURL string, try func(context.Context) (T, error)) (T, error) {
	return httpx.Do(ctx, httpx.Call{Name: httpx.Host(rawURL), Logger: c.Logger, Timeout: c.Timeout, Transient: c.isRetryable, Throttled: isThrottled}, try)
}

func isThrottled(err error) bool {
	apiErr, ok := errors.AsType[*APIError](err)
	return ok && apiErr.Status == http.StatusTooManyRequests
}

func (c *Client) isRetryable(err error) bool {
	if c.Optional && CannotConnect(err) {
		return false
	}
	if apiErr, ok := errors.AsType[*APIError](err); ok {
		return apiErr.isTransient()
	}
	return errors.Is(err, token.ErrUnreachable) && !httpx.IsUntrusted(err) && !httpx.IsTooLarge(err)
}

func (c *Client) attempt(ctx context.Context, r Request) (Response, error) {
	req, err := http.NewRequestWithContext(ctx, r.Method, r.URL, strings.NewReader(r.Body))
	if err != nil {
		return Response{}, token.ErrConfig.Errorf("a server's address is not a valid URL").
			WithRemedy("check the endpoint settings, and the URLs in the credentials")
	}
	if r.Header != nil {
		req.Header = r.Header.Clone()
	}
	return c.send(req)
}

func (c *Client) send(req *http.Request) (Response, error) {
	host, start := req.URL.Host, time.Now()
	resp, err := c.HTTP.Do(req)
	if err != nil {
		return Response{}, unreachable(host, err)
	}
	defer resp.Body.Close()
	c.Skew = skew(start, resp.Header)
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return Response{}, unreachable(host, err)
	}
	c.Logger.DebugContext(req.Context(), "called", "host", host, "status", resp.StatusCode, "took", time.Since(start))
	if resp.StatusCode/100 != 2 {
		return Response{}, ParseAPIError(host, resp.StatusCode, body).Classify()
	}
	return Response{Header: resp.Header, Body: body}, nil
}

func skew(sent time.Time, header http.Header) time.Duration {
	date, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		return 0
	}
	return sent.Sub(date).Truncate(time.Second)
}

// IsURL reports whether text is an absolute http or https URL.
func IsURL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Host != "" && (u.Scheme == "https" || u.Scheme == "http")
}

// IsWord reports whether text is visible ASCII with no space, as tokens and
// account names are.
func IsWord(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' })
}

// BadResponse is the error for a 2xx response that cannot be understood.
func BadResponse(host string) error {
	return token.ErrUnreachable.Errorf("%s sent an unexpected response", host).
		WithRemedy("try again; if it keeps failing, check for a proxy or a captive portal")
}

// CannotConnect reports whether err means that nothing accepted the connection.
func CannotConnect(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial"
}

func unreachable(host string, err error) error {
	switch err = httpx.Cause(err); {
	case errors.Is(err, context.DeadlineExceeded):
		return token.ErrUnreachable.Errorf("%s did not answer in time: %w", host, err).
			WithRemedy("check the network and any proxy, or allow a longer Config.Timeout")
	case httpx.IsUntrusted(err):
		return token.ErrUnreachable.Errorf("cannot trust %s: %w", host, err).
			WithRemedy("behind a proxy that inspects TLS, name its CA in CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE or REQUESTS_CA_BUNDLE")
	default:
		return token.ErrUnreachable.Errorf("cannot reach %s: %w", host, err).
			WithRemedy("check the network and any proxy, then try again")
	}
}

// Truncate wraps err in an error of one line, whose text stops before any of marks.
func Truncate(err error, marks ...string) error {
	text := err.Error()
	for _, mark := range marks {
		text, _, _ = strings.Cut(text, mark)
	}
	return remedy.WithText(err, strings.TrimRight(text, ": "))
}

// ErrNotSent means that x/oauth2 rejected the credentials before any request.
var ErrNotSent = errors.New("the credentials are not usable")

// OAuth gets a token from one of x/oauth2's sources. newSource must build a new
// one from the context that it is given, since those sources cache their token.
// The extra values are added to its form.
//
// They also turn their errors into text that quotes the response, and some ignore
// the context. So this client sends their requests, and reports its own errors.
func (c *Client) OAuth(ctx context.Context, tokenURL string, extra url.Values, newSource func(context.Context) (oauth2.TokenSource, error)) (*oauth2.Token, error) {
	return retry(ctx, c, tokenURL, func(ctx context.Context) (*oauth2.Token, error) {
		sent, transport := httpx.BeforeSending(), &recordingTransport{ctx: ctx, client: c, extra: extra}
		source, err := newSource(context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Transport: transport}))
		if err != nil {
			return nil, ErrNotSent
		}
		t, err := source.Token()
		switch {
		case transport.err != nil:
			return nil, transport.err
		case transport.host == "":
			return nil, ErrNotSent
		case err != nil || !IsValidToken(t) || lifetime(t) == 0:
			return nil, BadResponse(transport.host)
		}
		// x/oauth2 counts from the response, which a suspended process reads late.
		t.Expiry = sent.ExpiresIn(lifetime(t))
		return t, nil
	})
}

// lifetime returns the seconds that the response gave t, or 0 if it gave none.
func lifetime(t *oauth2.Token) int64 {
	seconds := time.Until(t.Expiry).Round(time.Second).Seconds()
	// For a key, x/oauth2 prefers the expiry of an ID token, which is by Google's clock.
	if stated, ok := t.Extra("expires_in").(float64); ok {
		seconds = min(seconds, stated)
	}
	return int64(seconds)
}

// MaxToken is the size of the largest access token. Google's are at most 12 KiB.
const MaxToken = 32 << 10

// IsValidToken reports whether t is a well-formed token with a known expiry.
func IsValidToken(t *oauth2.Token) bool {
	return IsWord(t.AccessToken) && len(t.AccessToken) <= MaxToken && !t.Expiry.IsZero()
}

// A recordingTransport sends a request through a Client, and keeps the outcome.
type recordingTransport struct {
	ctx    context.Context
	client *Client
	extra  url.Values

	host string
	err  error
}

func (t *recordingTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	t.host = req.URL.Host
	req = req.Clone(t.ctx)
	if len(t.extra) > 0 {
		suffix := "&" + t.extra.Encode()
		req.Body, req.GetBody = io.NopCloser(io.MultiReader(req.Body, strings.NewReader(suffix))), nil
		req.ContentLength += int64(len(suffix))
	}
	var response Response
	if response, t.err = t.client.send(req); t.err != nil {
		return nil, t.err
	}
	return &http.Response{StatusCode: http.StatusOK, Header: response.Header, Body: io.NopCloser(bytes.NewReader(response.Body))}, nil
}
