package gcpapi

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"

	"golang.org/x/oauth2"
)

// ErrNotSent means that x/oauth2 rejected the credentials before any request.
var ErrNotSent = errors.New("the credentials are not usable")

// OAuth gets a token from one of x/oauth2's sources. newSource must build a new
// one from the context that it is given, since those sources cache their token.
//
// They also turn their errors into text that quotes the response, and some ignore
// the context. So this client sends their requests, and reports its own errors.
func (c *Client) OAuth(ctx context.Context, newSource func(context.Context) (oauth2.TokenSource, error)) (*oauth2.Token, error) {
	return retry(ctx, c, func(ctx context.Context) (*oauth2.Token, error) {
		transport := &recordingTransport{ctx: ctx, client: c}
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
		case err != nil || !IsValidToken(t):
			return nil, BadResponse(transport.host)
		}
		return t, nil
	})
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

	host string
	err  error
}

func (t *recordingTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	t.host = req.URL.Host
	var response Response
	if response, t.err = t.client.send(req.WithContext(t.ctx)); t.err != nil {
		return nil, t.err
	}
	return &http.Response{StatusCode: http.StatusOK, Header: response.Header, Body: io.NopCloser(bytes.NewReader(response.Body))}, nil
}
