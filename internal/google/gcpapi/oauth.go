package gcpapi

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
)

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
