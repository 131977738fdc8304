// Package connectproxy is an HTTP CONNECT proxy that goes to one address.
package connectproxy

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	maxHeaderBytes = 16 << 10
	maxReason      = 1 << 10
	headerTimeout  = 30 * time.Second
)

// Target returns the host and port that a client of the API server at the given
// URL asks its proxy for.
func Target(server string) (string, error) {
	u, err := url.Parse(server)
	if err != nil || u.Scheme != "https" || u.Hostname() == "" || (u.Port() != "" && !ValidPort(u.Port())) {
		return "", token.ErrConfig.Errorf("the API server's address is not an https URL").
			WithRemedy("write it as https://HOST or https://HOST:PORT")
	}
	return net.JoinHostPort(strings.ToLower(u.Hostname()), cmp.Or(u.Port(), "443")), nil
}

// ValidPort reports whether port is a number from 1 to 65535, with no sign or leading zero.
func ValidPort(port string) bool {
	_, err := strconv.ParseUint(port, 10, 16)
	return err == nil && port[0] != '0'
}

// NewServer returns a server for h, whose streams all end with ctx.
func NewServer(ctx context.Context, h http.Handler) *http.Server {
	return &http.Server{
		Handler:           h,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       headerTimeout, // lifted when a stream begins
		MaxHeaderBytes:    maxHeaderBytes,
	}
}

// A Handler answers CONNECT requests for Target, and refuses all else.
// ServeHTTP returns when the stream has ended.
type Handler struct {
	Target string
	Dial   func(ctx context.Context, network, addr string) (net.Conn, error)
}

func (h Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodConnect {
		Refuse(w, http.StatusMethodNotAllowed, "this tunnel only serves CONNECT")
		return
	}
	if !strings.EqualFold(r.Host, h.Target) {
		Refuse(w, http.StatusForbidden, "this tunnel only goes to "+h.Target)
		return
	}
	remote, err := h.Dial(r.Context(), "tcp", h.Target)
	if err != nil {
		Refuse(w, http.StatusBadGateway, explain(err))
		return
	}
	defer remote.Close()

	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	if _, err := io.WriteString(client, "HTTP/1.1 200 Connection established\r\n\r\n"); err != nil {
		return
	}
	early, _ := buffered.Peek(buffered.Reader.Buffered())

	// The stream carries TLS, whose clients never half-close. Waiting for the
	// second side would only let a dead peer hold the stream open.
	ctx, done := context.WithCancel(r.Context())
	relay := func(to io.Writer, from io.Reader) {
		_, _ = io.Copy(to, from)
		done()
	}
	go relay(remote, io.MultiReader(bytes.NewReader(early), client))
	go relay(client, remote)
	<-ctx.Done()
	_ = client.Close() // first, since closing the remote end may wait on a stalled connection
}

// Refuse fails a request with a reason phrase of its own. That phrase is the
// only part of a failed CONNECT that Go's clients show, and a ResponseWriter cannot set it.
func Refuse(w http.ResponseWriter, status int, reason string) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer conn.Close()
	reason = oneline.Of(reason[:min(len(reason), maxReason)])
	_ = (&http.Response{ProtoMajor: 1, ProtoMinor: 1, StatusCode: status, Status: reason, Header: w.Header(), Close: true}).Write(conn)
}

func explain(err error) string {
	// On seeing these words in lower case, kubectl drops the whole text and says
	// that the API server refused.
	reason := strings.ReplaceAll(err.Error(), "connection refused", "Connection refused")
	if hint := token.Remedy(err); hint != "" {
		reason += "; hint: " + hint
	}
	return reason
}
