// Package gcpapi makes calls to Google's servers. Each has a deadline and bounded
// retries, and its errors quote neither the request nor the response.
package gcpapi

import (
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
	return httpx.Do(ctx, httpx.Call{Name: httpx.Host(rawURL), Logger: c.Logger, Timeout: c.Timeout, Transient: c.isRetryable}, try)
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
