package tunnel

import (
	"bufio"
	"cmp"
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
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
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
	controlTimeout  = 10 * time.Second // on top of a check's own

	opStatus = "status" // answers at once
	opCheck  = "check"  // answers once the API server has been reached, or not
	opStop   = "stop"
)

// Errors of a control request. All but the first complete "PORT is held by".
var (
	errNoTunnel     = errors.New("no tunnel listens there") // so a new one should be started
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

	// The result of [spec.routeParts], sent if the query's Settings differ.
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
	if f == nil {
		return nil
	}
	return token.ErrTunnel.Errorf("%s", f.Cause).WithRemedy("%s", f.Remedy)
}

// sign signs a "query" together with its address, or a listener could pass it on to a
// real tunnel on another port, and a "reply" together with its query's signature.
func sign(key []byte, kind, with string, body []byte) string {
	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "%s\n%s\n%s", kind, with, body)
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
	ctx, cancel := context.WithTimeout(ctx, q.Wait+controlTimeout)
	defer cancel()
	defer func() {
		if err != nil && ctx.Err() != nil {
			err = errNoAnswer
		}
	}()
	q.Nonce = rand.Text()
	body, _ := json.Marshal(q) // plain fields cannot fail
	signature := sign(c.key, "query", listenAddr(c.addr), body)

	conn, err := new(net.Dialer).DialContext(ctx, "tcp", c.addr)
	if err != nil {
		return reply{}, errNoTunnel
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
	var answer reply
	body, err := io.ReadAll(response.Body)
	if err != nil || !hasSignature(response.Header, sign(key, "reply", querySignature, body)) || json.Unmarshal(body, &answer) != nil {
		return reply{}, errOtherUser
	}
	return answer, nil
}

const (
	keySize      = 32
	markerSuffix = ".tunnel"
)

// A stateDir is a private directory. Its "tunnels" subdirectory holds the key that
// signs control requests, and an empty marker file for each tunnel. Both sides
// read the key for every request, so deleting it does not orphan a tunnel.
type stateDir string

// stateDirs returns the cache directory, if any, and a fallback in the temporary directory.
func stateDirs(cacheDir string, env environ.Env) []stateDir {
	temp := filepath.Join(cmp.Or(env.Get("TMPDIR"), "/tmp"), "kube-cloud-auth-"+strconv.Itoa(os.Geteuid()))
	if runtime.GOOS == "windows" {
		temp = filepath.Join(cmp.Or(env.Get("TMP", "TEMP"), os.TempDir()), "kube-cloud-auth")
	}
	return slices.Compact([]stateDir{stateDir(env.Abs(cmp.Or(cacheDir, temp))), stateDir(env.Abs(temp))})
}

// openStateDir returns the first directory that has a key or can be given one.
func openStateDir(ctx context.Context, req Config) (d stateDir, key []byte, err error) {
	for _, d = range stateDirs(req.Dir, req.Env) {
		if key, err = d.key(); err != nil {
			key, err = d.makeKey(ctx)
		}
		if err == nil {
			return d, key, nil
		}
		req.Logger.DebugContext(ctx, "cannot keep the tunnel's files in "+string(d), "error", err)
	}
	return "", nil, token.ErrTunnel.Errorf("no private directory for the tunnel's files: %w", err).
		WithRemedy("name one that only you can write to, with --cache-dir")
}

// path replaces an address's colons, which Windows does not allow in a name.
func (d stateDir) path(name string) string {
	return filepath.Join(string(d), "tunnels", strings.ReplaceAll(name, ":", "_"))
}

func (d stateDir) marker(addr string) string { return d.path(addr + markerSuffix) }

// key checks both directories, since anyone who could write to either could replace it.
func (d stateDir) key() ([]byte, error) {
	if err := cmp.Or(safefile.CheckPrivateDir(string(d)), safefile.CheckPrivateDir(d.path(""))); err != nil {
		return nil, err
	}
	key, err := safefile.Read(d.path("key"), keySize)
	if err == nil && len(key) != keySize {
		err = fmt.Errorf("%s is damaged", d.path("key"))
	}
	return key, err
}

func (d stateDir) makeKey(ctx context.Context) ([]byte, error) {
	for _, dir := range []string{string(d), d.path("")} {
		if err := safefile.MakePrivateDir(dir); err != nil {
			return nil, err
		}
	}
	unlock, err := safefile.Lock(ctx, d.path("key.lock"))
	if err != nil {
		return nil, err
	}
	defer unlock()
	if key, err := d.key(); err == nil {
		return key, nil
	}
	key := make([]byte, keySize)
	rand.Read(key)
	return key, safefile.WriteDurable(d.path("key"), key, 0o600)
}

func (d stateDir) markers() []netip.AddrPort {
	files, _ := os.ReadDir(d.path(""))
	var addrs []netip.AddrPort
	for _, file := range files {
		stem, isMarker := strings.CutSuffix(file.Name(), markerSuffix)
		addr, err := netip.ParseAddrPort(strings.ReplaceAll(stem, "_", ":"))
		if isMarker && err == nil && addr.Addr().IsLoopback() {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}
