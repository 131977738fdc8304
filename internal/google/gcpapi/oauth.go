package api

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

// Grant runs one of x/oauth2's flows, which must build a new token source from
// the context that it is given.
//
// Those flows flatten their errors into text that quotes the reply, and some
// ignore the context. So their requests are sent from here, and it is what was
// seen here that is reported.
func (c *Client) Grant(ctx context.Context, flow func(context.Context) (*oauth2.Token, error)) (*oauth2.Token, error) {
	return retry(ctx, c, func(ctx context.Context) (*oauth2.Token, error) {
		seen := &witness{ctx: ctx, client: c}
		granted, err := flow(context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Transport: seen}))
		switch {
		case seen.err != nil:
			return nil, seen.err
		case seen.host == "":
			return nil, ErrNotSent
		case err != nil || !Usable(granted):
			return nil, Garbled(seen.host)
		}
		return granted, nil
	})
}

// MaxToken is the size of the largest access token. Google's are at most 12 KiB.
const MaxToken = 32 << 10

// Usable reports whether t is a well-formed token with a known expiry.
func Usable(t *oauth2.Token) bool {
	return IsWord(t.AccessToken) && len(t.AccessToken) <= MaxToken && !t.Expiry.IsZero()
}

type witness struct {
	ctx    context.Context
	client *Client

	host string
	err  error
}

func (w *witness) RoundTrip(req *http.Request) (*http.Response, error) {
	w.host = req.URL.Host
	var reply Reply
	if reply, w.err = w.client.send(req.WithContext(w.ctx)); w.err != nil {
		return nil, w.err
	}
	return &http.Response{StatusCode: http.StatusOK, Header: reply.Header, Body: io.NopCloser(bytes.NewReader(reply.Body))}, nil
}
