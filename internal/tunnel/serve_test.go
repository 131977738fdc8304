package tunnel

import (
	"bufio"
	"bytes"
	"context"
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

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/sshtest"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const target = "api.private.test:443"

// A rig is a tunnel that runs inside the test, and a client for it.
type rig struct {
	*client
	bastion *sshtest.Server
	server  *server
	exited  chan struct{}
}

func newRig(t *testing.T) *rig {
	b := sshtest.Start(t, sshtest.Options{Routes: map[string]string{target: sshtest.StartServer(t, sshtest.Echo)}})
	c, err := newClient(t.Context(), Request{
		Flags: Options{
			Bastion: sshtest.User + "@" + b.Addr, Server: "https://" + target, ProxyURL: "http://" + sshtest.FreeAddr(t),
			SSHKey: sshtest.File(t, b.Key.PEM(t, "")), SSHHostKey: b.Pin(),
		},
		Dir: t.TempDir(), Env: homeEnv(t.TempDir()).With("TMPDIR="+t.TempDir(), "TMP="+t.TempDir()), Timeout: sshtest.Patience,
	})
	must(t, err)
	return &rig{client: c, bastion: b, exited: make(chan struct{})}
}

// serve runs the tunnel once before has had its turn, at which no timer runs yet.
func (r *rig) serve(t *testing.T, idle time.Duration, before func()) *rig {
	route, err := resolveRoute(t.Context(), r.settings, r.Env)
	must(t, err)
	route.KeepAlive = time.Hour
	input, err := json.Marshal(spec{Listen: r.remote.addr, Target: target, Settings: r.settings.digest(), Directory: r.directory, Idle: idle, Route: route})
	must(t, err)
	r.server, err = listen(bytes.NewReader(input))
	must(t, err)
	before()
	go func() {
		defer close(r.exited)
		r.server.run(t.Context())
	}()
	t.Cleanup(func() { <-r.exited })
	return r
}

func startRig(t *testing.T) *rig { return newRig(t).serve(t, time.Hour, func() {}) }

func (r *rig) hasExited() bool {
	select {
	case <-r.exited:
		return true
	default:
		return false
	}
}

func TestAWarmTunnelCostsTheBastionNothing(t *testing.T) {
	r := startRig(t)
	for range 10 {
		must(t, Ensure(t.Context(), r.Request))
	}
	if connections, opens := r.bastion.Connections.Load(), r.bastion.Opens.Load(); connections != 1 || opens != 1 {
		t.Errorf("%d connections and %d streams, want one of each", connections, opens)
	}
}

func TestExitsWhenIdleButNeverUnderAStream(t *testing.T) {
	const idle = 50 * time.Millisecond
	r := newRig(t)
	r.serve(t, idle, func() { r.server.count(&r.server.checks, 1) }) // until the stream is open
	stream, err := sshtest.Connect(t, r.remote.addr, target)
	must(t, err)
	r.server.count(&r.server.checks, -1)

	time.Sleep(10 * idle)
	sshtest.MustEcho(t, stream)
	if infos := List(t.Context(), r.Dir, r.Env); len(infos) != 1 || infos[0].Streams != 1 {
		t.Errorf("list = %+v", infos)
	}
	must(t, stream.Close())
	sshtest.Eventually(t, "the tunnel to exit, although it is being listed", func() bool {
		List(t.Context(), r.Dir, r.Env)
		return r.hasExited()
	})
	if marked := r.directory.marked(); len(marked) != 0 {
		t.Errorf("markers left: %v", marked)
	}
}

func TestOnlyASignedStopForThisInstanceIsObeyed(t *testing.T) {
	r := startRig(t)
	stop := query{Op: opStop, Instance: r.server.instance}

	if _, err := (remote{addr: r.remote.addr, key: make([]byte, keySize)}).ask(t.Context(), stop); !errors.Is(err, errStranger) {
		t.Errorf("with another key: %v", err)
	}
	if answer, err := r.remote.ask(t.Context(), query{Op: opStop, Instance: "an earlier one"}); err != nil || answer.Closing {
		t.Errorf("for another instance: %+v, %v", answer, err)
	}
	// As when a port forwarder of the user's leads to the tunnel.
	forwarder := sshtest.StartServer(t, func(conn net.Conn) {
		if onward, err := net.Dial("tcp", r.remote.addr); err == nil {
			defer onward.Close()
			go func() { _, _ = io.Copy(conn, onward) }()
			_, _ = io.Copy(onward, conn)
		}
	})
	if _, err := (remote{addr: forwarder, key: r.remote.key}).ask(t.Context(), stop); !errors.Is(err, errStranger) {
		t.Errorf("by way of another port: %v", err)
	}
	must(t, Ensure(t.Context(), r.Request))

	if answer, err := r.remote.ask(t.Context(), stop); err != nil || !answer.Closing {
		t.Fatalf("got %+v, %v", answer, err)
	}
	sshtest.Eventually(t, "the tunnel to exit", r.hasExited)
}

func TestATunnelOfAnotherVersionIsStoppedOnlyWhenUnused(t *testing.T) {
	for _, streams := range []int{0, 1} {
		r := newRig(t)
		var stopped atomic.Bool
		other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			var q query
			_ = json.NewDecoder(req.Body).Decode(&q)
			stopped.Store(q.Op == opStop && q.Instance == "other")
			body := fmt.Appendf(nil, `{"protocol":2,"instance":"other","streams":%d,"ready":true,"news":[]}`, streams)
			w.Header().Set(signatureHeader, signReply(r.remote.key, req.Header.Get(signatureHeader), body))
			_, _ = w.Write(body)
		}))
		r.remote.addr = other.Listener.Addr().String()
		err := r.ensureOnce(t.Context())
		other.Close()
		if inUse := streams > 0; stopped.Load() == inUse || errors.Is(err, token.ErrTunnel) != inUse || errors.Is(err, errAgain) == inUse {
			t.Errorf("with %d streams: stopped = %v, %v", streams, stopped.Load(), err)
		}
	}
}

// Later versions must go on answering this, or they strand older binaries' users.
func TestTheExchangeOfProtocol1(t *testing.T) {
	r := startRig(t)
	const body = `{"op":"status","nonce":"n"}`
	signature := sign(r.remote.key, "query\n"+r.remote.addr+"\n", []byte(body))
	conn, err := net.Dial("tcp", r.remote.addr)
	must(t, err)
	defer conn.Close()
	fmt.Fprintf(conn, "POST /kube-cloud-auth/tunnel HTTP/1.1\r\nHost: x\r\nTunnel-Signature: %s\r\nContent-Length: %d\r\n\r\n%s", signature, len(body), body)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	must(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	must(t, err)
	if response.Header.Get("Tunnel-Signature") != sign(r.remote.key, "reply\n"+signature+"\n", answer) {
		t.Error("the reply is signed in another way")
	}
	for _, field := range []string{"protocol", "instance", "settings", "bastion", "target", "pid", "started", "streams", "ready", "closing"} {
		if !strings.Contains(string(answer), `"`+field+`":`) {
			t.Errorf("%s lacks %s", answer, field)
		}
	}
}

func TestChooseProxyURL(t *testing.T) {
	r := newRig(t)
	// The port follows from the server, so another run of this test must not share it.
	r.Flags.Server, r.settings.target = "https://"+r.bastion.Addr, r.bastion.Addr
	choose := func(taken ...string) string {
		proxyURL, err := ChooseProxyURL(context.Background(), r.Request, taken)
		must(t, err)
		return proxyURL
	}
	first := choose()
	if choose() != first || choose(strings.Replace(first, "127.0.0.1", "localhost", 1)) == first {
		t.Errorf("%s must be chosen each time, unless it is taken", first)
	}

	r.remote.addr = strings.TrimPrefix(first, "http://")
	r.serve(t, time.Hour, func() {})
	if got := choose(); got != first {
		t.Errorf("got %s while this very tunnel holds %s", got, first)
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
