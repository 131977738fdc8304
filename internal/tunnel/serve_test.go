package tunnel

import (
	"bufio"
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/ssm"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/sshtest"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const target = "api.private.test:443"

// A testEnv is a tunnel that runs inside the test, and a client for it.
type testEnv struct {
	*client
	bastion *sshtest.Server
	server  *server
	exited  chan struct{}
}

func newTestEnv(t *testing.T) *testEnv {
	b := sshtest.Start(t, sshtest.Options{Routes: map[string]string{target: sshtest.StartServer(t, sshtest.Echo)}})
	c, err := newClient(t.Context(), Config{
		Flags: Options{
			Bastion: sshtest.User + "@" + b.Addr, Server: "https://" + target, ProxyURL: "http://" + sshtest.FreeAddr(t),
			SSHKey: sshtest.File(t, b.Key.PEM(t, "")), SSHHostKey: b.Pin(),
		},
		Dir: t.TempDir(), Env: homeEnv(t.TempDir()).With("TMPDIR="+t.TempDir(), "TMP="+t.TempDir()), Timeout: sshtest.Timeout,
	})
	check.NoError(t, err)
	return &testEnv{client: c, bastion: b, exited: make(chan struct{})}
}

// serve runs the tunnel after calling before, while no timer runs yet.
func (r *testEnv) serve(t *testing.T, idle time.Duration, before func()) *testEnv {
	s, err := r.resolve(t.Context())
	check.NoError(t, err)
	s.Target, s.Idle = target, idle
	input, err := json.Marshal(s)
	check.NoError(t, err)
	r.server, err = listen(bytes.NewReader(input))
	check.NoError(t, err)
	before()
	go func() {
		defer close(r.exited)
		r.server.run(t.Context())
	}()
	t.Cleanup(func() { <-r.exited })
	return r
}

func startTunnel(t *testing.T) *testEnv { return newTestEnv(t).serve(t, time.Hour, func() {}) }

func (r *testEnv) hasExited() bool {
	select {
	case <-r.exited:
		return true
	default:
		return false
	}
}

func TestEnsureDoesNotDialThroughAReadyTunnel(t *testing.T) {
	r := startTunnel(t)
	for range 10 {
		check.NoError(t, Ensure(t.Context(), r.Config))
	}
	if connections, opens := r.bastion.Connections.Load(), r.bastion.Opens.Load(); connections != 1 || opens != 1 {
		t.Errorf("%d connections and %d streams, want one of each", connections, opens)
	}
}

func TestExitsWhenIdleButNotWithAnOpenStream(t *testing.T) {
	const idle = 50 * time.Millisecond
	r := newTestEnv(t)
	r.serve(t, idle, func() { r.server.count(&r.server.checks, 1) }) // until the stream is open
	stream, err := sshtest.Connect(t, r.addr, target)
	check.NoError(t, err)
	r.server.count(&r.server.checks, -1)

	time.Sleep(10 * idle)
	sshtest.MustEcho(t, stream)
	if infos := List(t.Context(), r.Dir, r.Env); len(infos) != 1 || infos[0].Streams != 1 {
		t.Errorf("list = %+v", infos)
	}
	check.NoError(t, stream.Close())
	sshtest.Eventually(t, "the tunnel to exit, although it is being listed", func() bool {
		List(t.Context(), r.Dir, r.Env)
		return r.hasExited()
	})
	if markers := r.dir.markers(); len(markers) != 0 {
		t.Errorf("markers left: %v", markers)
	}
}

func TestOnlyASignedStopForThisInstanceIsAccepted(t *testing.T) {
	r := startTunnel(t)
	stop := query{Op: opStop, Instance: r.server.instance}

	if _, err := (controlClient{addr: r.addr, key: make([]byte, keySize)}).send(t.Context(), stop); !errors.Is(err, errOtherUser) {
		t.Errorf("with another key: %v", err)
	}
	if answer, err := r.send(t.Context(), query{Op: opStop, Instance: "an earlier one"}); err != nil || answer.Closing {
		t.Errorf("for another instance: %+v, %v", answer, err)
	}
	// As when a port forwarder of the user's leads to the tunnel.
	forwarder := sshtest.StartServer(t, func(conn net.Conn) {
		if onward, err := net.Dial("tcp", r.addr); err == nil {
			defer onward.Close()
			go func() { _, _ = io.Copy(conn, onward) }()
			_, _ = io.Copy(onward, conn)
		}
	})
	if _, err := (controlClient{addr: forwarder, key: r.key}).send(t.Context(), stop); !errors.Is(err, errOtherUser) {
		t.Errorf("by way of another port: %v", err)
	}
	check.NoError(t, Ensure(t.Context(), r.Config))

	if answer, err := r.send(t.Context(), stop); err != nil || !answer.Closing {
		t.Fatalf("got %+v, %v", answer, err)
	}
	sshtest.Eventually(t, "the tunnel to exit", r.hasExited)
}

func TestATunnelOfAnotherVersionIsStoppedOnlyWhenUnused(t *testing.T) {
	for _, streams := range []int{0, 1} {
		r := newTestEnv(t)
		var stopped atomic.Bool
		other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			var q query
			_ = json.NewDecoder(req.Body).Decode(&q)
			stopped.Store(q.Op == opStop && q.Instance == "other")
			body := fmt.Appendf(nil, `{"protocol":1,"instance":"other","streams":%d,"ready":true,"closing":%t,"news":[]}`, streams, stopped.Load())
			w.Header().Set(signatureHeader, sign(r.key, "reply", req.Header.Get(signatureHeader), body))
			_, _ = w.Write(body)
		}))
		r.addr = other.Listener.Addr().String()
		err := r.ensureOnce(t.Context())
		other.Close()
		if inUse := streams > 0; stopped.Load() == inUse || errors.Is(err, token.ErrTunnel) != inUse || errors.Is(err, errNoTunnel) == inUse {
			t.Errorf("with %d streams: stopped = %v, %v", streams, stopped.Load(), err)
		}
	}
}

// Later versions must still answer this request, which released binaries send.
func TestStatusRequestOfProtocol1(t *testing.T) {
	r := startTunnel(t)
	const body = `{"op":"status","nonce":"n"}`
	signed := func(text string) string {
		mac := hmac.New(sha256.New, r.key)
		mac.Write([]byte(text))
		return hex.EncodeToString(mac.Sum(nil))
	}
	signature := signed("query\n" + r.addr + "\n" + body)
	conn, err := net.Dial("tcp", r.addr)
	check.NoError(t, err)
	defer conn.Close()
	fmt.Fprintf(conn, "POST /kube-cloud-auth/tunnel HTTP/1.1\r\nHost: x\r\nTunnel-Signature: %s\r\nContent-Length: %d\r\n\r\n%s", signature, len(body), body)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	check.NoError(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	check.NoError(t, err)
	if response.Header.Get("Tunnel-Signature") != signed("reply\n"+signature+"\n"+string(answer)) {
		t.Error("the reply is signed in another way")
	}
	for _, field := range []string{"protocol", "instance", "settings", "bastion", "target", "pid", "started", "streams", "ready", "closing"} {
		if !strings.Contains(string(answer), `"`+field+`":`) {
			t.Errorf("%s lacks %s", answer, field)
		}
	}
}

func TestChooseProxyURL(t *testing.T) {
	r := newTestEnv(t)
	// The port follows from the server, so another run of this test must not share it.
	r.Flags.Server, r.settings.target = "https://"+r.bastion.Addr, r.bastion.Addr
	choose := func(taken ...string) string {
		proxyURL, err := ChooseProxyURL(context.Background(), r.Config, taken)
		check.NoError(t, err)
		return proxyURL
	}
	first := choose()
	if choose() != first || choose(strings.Replace(first, "127.0.0.1", "localhost", 1)) == first {
		t.Errorf("%s must be chosen each time, unless it is taken", first)
	}

	r.addr = strings.TrimPrefix(first, "http://")
	r.serve(t, time.Hour, func() {})
	if got := choose(); got != first {
		t.Errorf("got %s while this same tunnel holds %s", got, first)
	}
	if r.Flags.Bastion = "another"; choose() == first {
		t.Errorf("chose %s, which a tunnel with other settings holds", first)
	}
}

func FuzzReadReply(f *testing.F) {
	f.Add("HTTP/1.1 200 OK\r\nTunnel-Signature: 00\r\nContent-Length: 14\r\n\r\n{\"ready\":true}")
	f.Add("SSH-2.0-OpenSSH\r\n")
	f.Add("")
	f.Fuzz(func(t *testing.T, text string) {
		if answer, err := readReply(strings.NewReader(text), []byte("key"), "signature"); err == nil {
			t.Errorf("an unsigned reply was read as %+v", answer)
		}
	})
}

// An endedDialer stands for a transport that cannot reconnect.
type endedDialer struct{ dialer }

func (endedDialer) DialContext(context.Context, string, string) (net.Conn, error) {
	return nil, token.ErrTunnel.Errorf("%w", ssm.ErrEnded)
}

func TestATunnelWhoseSessionHasEndedIsReplacedEvenWithAStream(t *testing.T) {
	r := newTestEnv(t)
	r.serve(t, time.Hour, func() { r.server.dialer, r.server.worked, r.server.streams = endedDialer{r.server.dialer}, true, 1 })
	ctx, cancel := context.WithTimeout(t.Context(), sshtest.Timeout)
	defer cancel()
	if err := r.ensureOnce(ctx); !errors.Is(err, errNoTunnel) {
		t.Errorf("got %v", err)
	}
	sshtest.Eventually(t, "the tunnel to exit", r.hasExited)
}

func TestNewSSHDialerNeedsNoBackgroundTunnel(t *testing.T) {
	r := newTestEnv(t)
	r.Flags.Server, r.Flags.ProxyURL = "", ""
	d, err := NewSSHDialer(t.Context(), r.Config)
	check.NoError(t, err)
	defer d.Close()
	conn, err := d.DialContext(t.Context(), "tcp", target)
	check.NoError(t, err)
	sshtest.MustEcho(t, conn)
}

func TestATunnelThatGetsAStreamWhileItIsBeingReplacedStays(t *testing.T) {
	t.Parallel()
	r := startTunnel(t)
	status, err := r.status(t.Context())
	check.NoError(t, err)
	stream, err := sshtest.Connect(t, r.addr, target)
	check.NoError(t, err)
	if err := r.replace(t.Context(), status, "with other settings"); err == nil || !strings.Contains(err.Error(), "is in use") {
		t.Errorf("got %v", err)
	}
	sshtest.MustEcho(t, stream)
}
