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

// The control exchange is a POST to the proxy's own port, so an answer vouches
// for that very port. Request and reply are JSON, signed with the directory's key,
// which never crosses the wire.
//
// Binaries of different ages meet here. The path, the signatures, the status and
// stop operations and the fields below stay as they are for good, and fields may
// be added. Raise protocol for any other change, such as to the settings' digest.
const (
	protocol = 1

	controlPath     = "/kube-cloud-auth/tunnel"
	signatureHeader = "Tunnel-Signature"
	maxMessage      = 64 << 10

	opStatus = "status" // answers at once
	opCheck  = "check"  // answers once the API server has been reached, or not
	opStop   = "stop"
)

// How an exchange can fail.
var (
	errAbsent   = errors.New("nothing listens there")
	errHungUp   = errors.New("a program that hangs up")
	errSilent   = errors.New("a program that does not answer")
	errForeign  = errors.New("another program")
	errStranger = errors.New("a tunnel of another user, or of another cache directory")
)

type query struct {
	Op    string `json:"op"`
	Nonce string `json:"nonce"`

	// Instance must be the tunnel's own for check and stop, so that a request
	// which some other listener has seen is of no use against a later tunnel.
	Instance string `json:"instance,omitempty"`

	// Settings, if they are the tunnel's own, make a status count as use.
	Settings string `json:"settings,omitempty"`

	// Wait bounds a check.
	Wait time.Duration `json:"wait,omitempty"`
}

type reply struct {
	Protocol int    `json:"protocol"`
	Instance string `json:"instance"`
	Settings string `json:"settings"`
	Route    string `json:"route,omitempty"` // its digest, for a query with other settings

	Bastion string `json:"bastion"`
	Target  string `json:"target"`
	PID     int    `json:"pid"`
	Started int64  `json:"started"` // Unix time
	Streams int    `json:"streams"`

	Ready   bool     `json:"ready"`  // the way to the API server is known to be open
	Worked  bool     `json:"worked"` // it has been at some time
	Closing bool     `json:"closing"`
	Failure *failure `json:"failure,omitempty"` // of a check
}

// A failure is an error on its way from the tunnel to the plugin.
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

func signedAs(header http.Header, want string) bool {
	return hmac.Equal([]byte(header.Get(signatureHeader)), []byte(want))
}

// A remote is the near end of a tunnel that may be running.
type remote struct {
	addr string
	key  []byte
}

// statusTimeout is ample for an answer that waits on nothing.
const statusTimeout = 10 * time.Second

// ask makes one exchange. It does without an http.Client, whose goroutines and
// pools would cost more than the round trip.
func (r remote) ask(ctx context.Context, q query) (reply, error) {
	if q.Op != opCheck {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, statusTimeout)
		defer cancel()
	}
	q.Nonce = rand.Text()
	body, err := json.Marshal(q)
	if err != nil {
		return reply{}, err
	}
	signature := signQuery(r.key, listenAddr(r.addr), body)

	conn, err := (&net.Dialer{KeepAlive: -1}).DialContext(ctx, "tcp", r.addr)
	if err != nil {
		return reply{}, unlessSilent(ctx, errAbsent)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	// If this fails, so does the read.
	_, _ = fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: %s\r\n%s: %s\r\nContent-Length: %d\r\n\r\n%s",
		controlPath, r.addr, signatureHeader, signature, len(body), body)
	answer, err := readReply(conn, r.key, signature)
	if err != nil {
		return reply{}, unlessSilent(ctx, err)
	}
	return answer, nil
}

func unlessSilent(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return errSilent
	}
	return err
}

func readReply(conn io.Reader, key []byte, querySignature string) (reply, error) {
	in := bufio.NewReader(io.LimitReader(conn, maxMessage))
	if _, err := in.Peek(1); err != nil {
		return reply{}, errHungUp
	}
	response, err := http.ReadResponse(in, nil)
	if err != nil || response.Header.Get(signatureHeader) == "" {
		return reply{}, errForeign
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || !signedAs(response.Header, signReply(key, querySignature, body)) {
		return reply{}, errStranger
	}
	var answer reply
	if err := json.Unmarshal(body, &answer); err != nil {
		return reply{}, errForeign
	}
	return answer, nil
}
