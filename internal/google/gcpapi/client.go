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

	// optional says that there may be no server, so a failure to connect is not retried.
	optional bool
}

// Local returns a client for a metadata server, which must bypass any proxy.
func (c *Client) Local() *Client {
	return &Client{HTTP: httpx.Direct(localConnectTimeout), Timeout: c.Timeout, Logger: c.Logger}
}

// A Parser reads a successful response, and reports whether it is usable.
type Parser[T any] func(header http.Header, body []byte) (T, bool)

// JSON returns a parser that decodes the body, and asks valid about it unless that is nil.
func JSON[T any](valid func(T) bool) Parser[T] {
	return func(_ http.Header, body []byte) (decoded T, ok bool) {
		err := json.Unmarshal(body, &decoded)
		return decoded, err == nil && (valid == nil || valid(decoded))
	}
}

// Word is the parser for a body that is one word.
func Word(_ http.Header, body []byte) (string, bool) {
	word := strings.TrimSpace(string(body))
	return word, IsWord(word)
}

// Do sends r, and parses the response. Its errors are of type [*token.Error], and wrap
// an [*APIError] for a failure status. A cancelled call returns [context.Canceled].
func Do[T any](ctx context.Context, c *Client, r httpx.Request, parse Parser[T]) (T, error) {
	return retry(ctx, c, r.URL, func(ctx context.Context) (none T, _ error) {
		resp, err := c.send(ctx, r)
		if err != nil {
			return none, err
		}
		if parsed, ok := parse(resp.Header, resp.Body); ok {
			return parsed, nil
		}
		return none, badResponse(r.URL)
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
	if c.optional && cannotConnect(err) {
		return false
	}
	if apiErr, ok := errors.AsType[*APIError](err); ok {
		return apiErr.isTransient()
	}
	return errors.Is(err, token.ErrUnreachable)
}

func (c *Client) send(ctx context.Context, r httpx.Request) (httpx.Reply, error) {
	if !httpx.IsURL(r.URL) {
		return httpx.Reply{}, token.ErrConfig.Errorf("a server's address is not a valid URL").
			WithRemedy("check the endpoint settings, and the URLs in the credentials")
	}
	host, start := httpx.Host(r.URL), time.Now()
	resp, err := httpx.Send(ctx, c.HTTP.Do, r)
	if err != nil {
		return httpx.Reply{}, unreachable(host, err)
	}
	c.Skew = httpx.Skew(start, resp.Header)
	c.Logger.DebugContext(ctx, "called", "host", host, "status", resp.StatusCode, "took", time.Since(start))
	if resp.StatusCode/100 != 2 {
		return httpx.Reply{}, ParseAPIError(host, resp.StatusCode, resp.Body).Classify()
	}
	return resp, nil
}

// IsWord reports whether text is visible ASCII with no space, as tokens and
// account names are.
func IsWord(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' })
}

// badResponse is the error for a 2xx response that cannot be understood.
func badResponse(rawURL string) error {
	return token.ErrUnreachable.Errorf("%s sent an unexpected response", httpx.Host(rawURL)).
		WithRemedy("try again; if it keeps failing, check for a proxy or a captive portal")
}

// cannotConnect reports whether err means that nothing accepted the connection.
func cannotConnect(err error) bool {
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
		sent, transport := httpx.BeforeSending(), &recordingTransport{ctx: ctx, client: c, extra: extra, err: ErrNotSent}
		source, err := newSource(context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Transport: transport}))
		if err != nil {
			return nil, ErrNotSent
		}
		t, err := source.Token()
		switch {
		case transport.err != nil:
			return nil, transport.err
		case err != nil || !IsValidToken(t) || lifetime(t) == 0:
			return nil, badResponse(tokenURL)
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

	err error // ErrNotSent until there is a request
}

func (t *recordingTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	form, _ := io.ReadAll(req.Body) // it is in memory
	if len(t.extra) > 0 {
		form = append(form, "&"+t.extra.Encode()...)
	}
	resp, err := t.client.send(t.ctx, httpx.Request{Method: req.Method, URL: req.URL.String(), Header: req.Header, Body: string(form)})
	t.err = err
	if err != nil {
		return nil, err
	}
	return &http.Response{StatusCode: resp.StatusCode, Header: resp.Header, Body: io.NopCloser(bytes.NewReader(resp.Body))}, nil
}
