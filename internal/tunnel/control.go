package tunnel

import (
	"bufio"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A control request is a POST to the proxy's own port, so the reply proves who
// listens there. Both are JSON, signed with the key in the [stateDir].
//
// The plugin and the tunnel may be different releases. Never change the path, the
// signatures, the status and stop operations or the fields below; add fields.
// Raise protocol for any other change, such as to a digest.
const (
	protocol = 2

	controlPath     = "/kube-cloud-auth/tunnel"
	signatureHeader = "Tunnel-Signature"
	maxMessage      = 64 << 10
	controlTimeout  = 10 * time.Second // for all but a check

	opStatus = "status" // answers at once
	opCheck  = "check"  // answers once the API server has been reached, or not
	opStop   = "stop"
)

// Errors of a control request. All but the first complete "PORT is held by".
var (
	errNoListener   = errors.New("nothing listens there")
	errClosed       = errors.New("a program that hangs up")
	errNoAnswer     = errors.New("a program that does not answer")
	errOtherProgram = errors.New("another program")
	errOtherUser    = errors.New("a tunnel of another user, or of another cache directory")
)

type query struct {
	Op    string `json:"op"`
	Nonce string `json:"nonce"`

	// Instance must match for check and stop, so that a request cannot be
	// replayed against a later tunnel.
	Instance string `json:"instance,omitempty"`

	// Settings is the client's digest. If it matches, the idle timer is reset.
	Settings string `json:"settings,omitempty"`

	// Idle, if set and Settings matches, becomes the idle timeout.
	Idle time.Duration `json:"idle,omitempty"`

	// IfUnused makes a stop spare a tunnel that is in use.
	IfUnused bool `json:"ifUnused,omitempty"`

	// Wait is the timeout of a check.
	Wait time.Duration `json:"wait,omitempty"`
}

type reply struct {
	Protocol int    `json:"protocol"`
	Instance string `json:"instance"`
	Settings string `json:"settings"`

	// The result of [spec.digests], sent if the query's Settings differ.
	Route map[string]string `json:"routeParts,omitempty"`

	Cluster string `json:"cluster,omitempty"`
	Bastion string `json:"bastion"`
	Target  string `json:"target"`
	PID     int    `json:"pid"`
	Started int64  `json:"started"` // Unix time
	Streams int    `json:"streams"`

	PlainSSH bool `json:"plainSSH,omitempty"` // as in [Info]

	Ready   bool     `json:"ready"`  // connected, and the last dial succeeded
	Worked  bool     `json:"worked"` // some dial has succeeded
	Closing bool     `json:"closing"`
	Failure *failure `json:"failure,omitempty"` // of a check
}

// A failure is an error that the tunnel sends to the plugin.
type failure struct {
	Cause  string `json:"cause"`
	Remedy string `json:"remedy"`
}

func failureOf(err error) *failure {
	if err == nil {
		return nil
	}
	return &failure{Cause: err.Error(), Remedy: token.Remedy(err)}
}

func (f *failure) err() error {
	return token.ErrTunnel.Errorf("%s", f.Cause).WithRemedy("%s", f.Remedy)
}

// signQuery covers the address, or a listener could pass the query on to a real
// tunnel on another port.
func signQuery(key []byte, addr string, body []byte) string {
	return sign(key, "query\n"+addr+"\n", body)
}

func signReply(key []byte, querySignature string, body []byte) string {
	return sign(key, "reply\n"+querySignature+"\n", body)
}

func sign(key []byte, prefix string, body []byte) string {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(prefix))
	mac.Write(body)
	return hex.EncodeToString(mac.Sum(nil))
}

func hasSignature(header http.Header, want string) bool {
	return hmac.Equal([]byte(header.Get(signatureHeader)), []byte(want))
}

// A controlClient sends control requests to a port.
type controlClient struct {
	addr string
	key  []byte
}

// send makes one request. It does not use an http.Client, whose goroutines and
// pools would cost more than the round trip.
func (c controlClient) send(ctx context.Context, q query) (_ reply, err error) {
	if q.Op != opCheck {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, controlTimeout)
		defer cancel()
	}
	defer func() {
		if err != nil && ctx.Err() != nil {
			err = errNoAnswer
		}
	}()
	q.Nonce = rand.Text()
	body, _ := json.Marshal(q) // plain fields cannot fail
	signature := signQuery(c.key, listenAddr(c.addr), body)

	conn, err := (&net.Dialer{KeepAlive: -1}).DialContext(ctx, "tcp", c.addr)
	if err != nil {
		return reply{}, errNoListener
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	// If this fails, so does the read.
	_, _ = fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: %s\r\n%s: %s\r\nContent-Length: %d\r\n\r\n%s",
		controlPath, c.addr, signatureHeader, signature, len(body), body)
	return readReply(conn, c.key, signature)
}

func readReply(conn io.Reader, key []byte, querySignature string) (reply, error) {
	in := bufio.NewReader(io.LimitReader(conn, maxMessage))
	if _, err := in.Peek(1); err != nil {
		return reply{}, errClosed
	}
	response, err := http.ReadResponse(in, nil)
	if err != nil || response.Header.Get(signatureHeader) == "" {
		return reply{}, errOtherProgram
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || !hasSignature(response.Header, signReply(key, querySignature, body)) {
		return reply{}, errOtherUser
	}
	var answer reply
	if err := json.Unmarshal(body, &answer); err != nil {
		return reply{}, errOtherProgram
	}
	return answer, nil
}
