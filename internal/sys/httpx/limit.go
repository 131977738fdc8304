package httpx

import (
	"errors"
	"net/http"
)

// MaxReply is the largest response body that is read. A list of a project's GKE
// clusters is the largest real one, at some 20 KiB a cluster.
const MaxReply = 16 << 20

// Limit returns a copy of client that reads at most [MaxReply] bytes of a reply,
// and follows no redirect, which would carry a secret to an unknown host.
func Limit(client *http.Client) *http.Client {
	limited := *client
	limited.Transport = limitedTransport{next: client.Transport}
	limited.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &limited
}

type limitedTransport struct{ next http.RoundTripper }

func (t limitedTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	next := t.next
	if next == nil {
		next = http.DefaultTransport
	}
	resp, err := next.RoundTrip(req)
	if err == nil && resp.Body != nil {
		resp.Body = http.MaxBytesReader(nil, resp.Body, MaxReply)
	}
	return resp, err
}

// IsTooLarge reports whether err comes from a reply that exceeds [MaxReply].
func IsTooLarge(err error) bool {
	_, ok := errors.AsType[*http.MaxBytesError](err)
	return ok
}
