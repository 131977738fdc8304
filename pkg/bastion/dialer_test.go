package bastion

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/sshtest"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func TestConnectsAtFirstUseAndSharesTheConnection(t *testing.T) {
	server, host := start(t, sshtest.Options{Delay: 100 * time.Millisecond})
	d := newDialer(t, Config{Bastion: host})
	if d.Connected() || server.Connections.Load() != 0 {
		t.Fatal("connected before the first dial")
	}
	var dials sync.WaitGroup
	for range 32 {
		dials.Go(func() {
			conn, err := d.DialContext(t.Context(), "tcp", target)
			if err != nil {
				t.Error(err)
				return
			}
			sshtest.MustEcho(t, conn)
		})
	}
	dials.Wait()
	if n := server.Connections.Load(); n != 1 || !d.Connected() {
		t.Errorf("%d connections, connected = %v; want one", n, d.Connected())
	}
}

func TestACallerWhoGivesUpDoesNotFailTheOthers(t *testing.T) {
	server, host := start(t, sshtest.Options{Delay: 300 * time.Millisecond})
	d := newDialer(t, Config{Bastion: host})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := d.DialContext(ctx, "tcp", target); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the context's error", err)
	}
	mustDial(t, d)
	if n := server.Connections.Load(); n != 1 {
		t.Errorf("%d connections, want 1", n)
	}
}

func TestNextDialReconnectsAfterAnIdleConnectionFails(t *testing.T) {
	for name, fail := range map[string]func(*sshtest.Server){"drop": (*sshtest.Server).Drop, "freeze": (*sshtest.Server).Freeze} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server, host := start(t, sshtest.Options{})
			d := newDialer(t, Config{Bastion: host})
			d.keepAlive = 3 * time.Second
			check.NoError(t, mustDial(t, d).Close())
			fail(server)
			mustDial(t, d)
			if n := server.Connections.Load(); n < 2 {
				t.Errorf("%d connections, want a second", n)
			}
		})
	}
}

func TestFrozenConnectionEndsItsStreams(t *testing.T) {
	t.Parallel()
	server, host := start(t, sshtest.Options{})
	d := newDialer(t, Config{Bastion: host})
	d.keepAlive = time.Second
	conn := mustDial(t, d)
	server.Freeze()
	if _, err := conn.Read(make([]byte, 1)); err == nil || d.Connected() {
		t.Errorf("read error = %v, connected = %v after a freeze", err, d.Connected())
	}
}

func TestKeepalivesKeepAnIdleDialerConnected(t *testing.T) {
	t.Parallel()
	server, host := start(t, sshtest.Options{})
	d := newDialer(t, Config{Bastion: host})
	d.keepAlive = time.Second
	conn := mustDial(t, d)
	time.Sleep(2500 * time.Millisecond)
	sshtest.Eventually(t, "a keepalive's answer", d.Connected)
	sshtest.MustEcho(t, conn)
	if n := server.Connections.Load(); n != 1 {
		t.Errorf("%d connections, want 1", n)
	}
}

func TestNotConnectedAfterTheWallClockJumps(t *testing.T) {
	_, host := start(t, sshtest.Options{})
	d := newDialer(t, Config{Bastion: host})
	mustDial(t, d)
	for _, jump := range []time.Duration{8 * time.Hour, -time.Hour} {
		sshtest.Eventually(t, "Connected to be false", func() bool {
			d.latest.Load().conn.lastRead.Store(time.Now().Add(-jump).UnixNano())
			return !d.Connected()
		})
	}
}

func TestFailuresNameTheirCause(t *testing.T) {
	t.Run("nothing listens", func(t *testing.T) {
		_, host := start(t, sshtest.Options{})
		host.Addr = sshtest.FreeAddr(t)
		expect(t, Config{Bastion: host}, "cannot reach the bastion "+host.Addr)
	})
	t.Run("silence", func(t *testing.T) {
		_, host := start(t, sshtest.Options{})
		host.Addr = sshtest.StartServer(t, sshtest.Silent)
		expect(t, Config{Bastion: host, Timeout: 200 * time.Millisecond}, "no answer from the bastion "+host.Addr)
	})
	t.Run("another protocol", func(t *testing.T) {
		_, host := start(t, sshtest.Options{})
		host.Addr = sshtest.StartServer(t, func(conn net.Conn) { _, _ = io.WriteString(conn, "HTTP/1.1 400 Bad Request\r\n\r\n") })
		expect(t, Config{Bastion: host}, "the SSH handshake with the bastion")
	})
	t.Run("forwarding forbidden", func(t *testing.T) {
		_, host := start(t, sshtest.Options{Forbid: true})
		expect(t, Config{Bastion: host}, "forbids forwarding to "+target)
	})
	t.Run("target refuses", func(t *testing.T) {
		_, host := start(t, sshtest.Options{Routes: map[string]string{target: sshtest.FreeAddr(t)}})
		expect(t, Config{Bastion: host}, "cannot reach "+target+": Connection refused")
	})
	t.Run("target is silent", func(t *testing.T) {
		server, host := start(t, sshtest.Options{Routes: map[string]string{target: sshtest.BlackHole}})
		err := dialUntil(t, newDialer(t, Config{Bastion: host}), func() bool { return server.Opens.Load() > 0 })
		wantError(t, err, token.ErrTunnel, "got no answer from "+target)
	})
}

func TestAServerOverMaxStartupsIsRetried(t *testing.T) {
	t.Parallel()
	say := func(line string) func(net.Conn) {
		return func(conn net.Conn) { _, _ = io.WriteString(conn, line) }
	}
	reset := func(conn net.Conn) { _ = conn.(*net.TCPConn).SetLinger(0) }
	busy := []func(net.Conn){reset, say(""), say("Exceeded MaxStartups\r\n"), say("Not allowed at this time\r\n")}

	t.Run("as the bastion", func(t *testing.T) {
		t.Parallel()
		_, host := start(t, sshtest.Options{Busy: busy})
		expect(t, Config{Bastion: host}, "")
	})
	t.Run("behind a jump host", func(t *testing.T) {
		t.Parallel()
		inner, host := start(t, sshtest.Options{Busy: busy[1:3]})
		_, jump := start(t, sshtest.Options{Routes: map[string]string{inner.Addr: inner.Addr}})
		expect(t, Config{Bastion: host, Jumps: []Host{jump}}, "")
	})
	t.Run("but not for ever", func(t *testing.T) {
		t.Parallel()
		_, host := start(t, sshtest.Options{Busy: slices.Repeat(busy[1:2], maxBusyRetries+1)})
		expect(t, Config{Bastion: host}, "the SSH handshake with the bastion")
	})
}

func TestABadAddressClosesNoOtherStream(t *testing.T) {
	_, host := start(t, sshtest.Options{})
	d := newDialer(t, Config{Bastion: host})
	open := mustDial(t, d)
	for _, addr := range []string{"api.test", "api.test:", "api.test:https", "api.test:65536"} {
		_, err := d.DialContext(t.Context(), "tcp", addr)
		sshtest.MustEcho(t, open)
		wantError(t, err, token.ErrConfig, "cannot dial")
	}
}

func TestFailedLoginsAreRateLimited(t *testing.T) {
	t.Parallel()
	_, host := start(t, sshtest.Options{})
	host.User = "nobody"
	d := newDialer(t, Config{Bastion: host})
	began := time.Now()
	for range 2 {
		_, err := d.DialContext(t.Context(), "tcp", target)
		wantError(t, err, token.ErrTunnel, "refused the key for the user nobody")
	}
	if took := time.Since(began); took < retryDelay {
		t.Errorf("two logins in %v", took)
	}
}

func TestCallersWhoWaitShareOneFailedLogin(t *testing.T) {
	t.Parallel()
	server, host := start(t, sshtest.Options{Delay: 2 * time.Second})
	host.User = "nobody"
	d := newDialer(t, Config{Bastion: host})
	failures := make(chan error)
	for range 8 {
		go func() {
			_, err := d.DialContext(t.Context(), "tcp", target)
			failures <- err
		}()
	}
	for range 8 {
		wantError(t, <-failures, token.ErrTunnel, "refused the key for the user nobody")
	}
	if n := server.Connections.Load(); n != 1 {
		t.Errorf("%d connections, want 1", n)
	}
}

func TestCloseEndsStreamsAndLaterDials(t *testing.T) {
	_, host := start(t, sshtest.Options{})
	d := newDialer(t, Config{Bastion: host})
	conn := mustDial(t, d)
	check.NoError(t, d.Close())
	if _, err := conn.Read(make([]byte, 1)); err == nil {
		t.Error("a stream outlived its dialer")
	}
	if _, err := d.DialContext(t.Context(), "tcp", target); !errors.Is(err, net.ErrClosed) {
		t.Errorf("got %v, want net.ErrClosed", err)
	}
}

func TestJumpHosts(t *testing.T) {
	inner, bastion := start(t, sshtest.Options{})
	middle, second := start(t, sshtest.Options{Routes: map[string]string{"inner.test:22": inner.Addr}})
	_, first := start(t, sshtest.Options{Routes: map[string]string{"middle.test:2222": middle.Addr}})
	bastion.Addr, second.Addr = "inner.test", "middle.test:2222"

	d := newDialer(t, Config{Bastion: bastion, Jumps: []Host{first, second}})
	mustDial(t, d)
	middle.Drop()
	mustDial(t, d)

	expect(t, Config{Bastion: bastion, Jumps: []Host{first}}, "the jump host "+first.Addr+" cannot reach inner.test:22")
	second.HostKey = inner.Pin()
	expect(t, Config{Bastion: bastion, Jumps: []Host{first, second}}, "the host key of the jump host middle.test:2222")
}

func TestProxyCommand(t *testing.T) {
	server, host := start(t, sshtest.Options{})
	host.Addr = "i-0123456789.test"
	self, err := os.Executable()
	check.NoError(t, err)
	via := func(role string, args ...string) Config {
		return Config{Bastion: host, ProxyCommand: append([]string{self}, args...), Env: append(os.Environ(), roleVar+"="+role)}
	}

	t.Run("carries the connection, and is run again", func(t *testing.T) {
		d := newDialer(t, via("relay", server.Addr))
		mustDial(t, d)
		server.Drop()
		mustDial(t, d)
	})
	t.Run("fails with its last line and without its arguments", func(t *testing.T) {
		_, err := newDialer(t, via("fail", "planted-secret")).DialContext(t.Context(), "tcp", target)
		wantError(t, err, token.ErrTunnel, "exit status 3: the login has expired")
		if strings.Contains(err.Error(), "planted-secret") {
			t.Errorf("%q quotes an argument", err)
		}
	})
	t.Run("fails with the last line of its stdout", func(t *testing.T) {
		long := strings.Repeat("x", 1000)
		expect(t, via("print", "\nStarting session\n"+long+"\n\nthe instance is not connected\n\n"), "the last line received was: the instance is not connected")
		expect(t, via("print", "no final newline"), "no final newline")
	})
	t.Run("may write known_hosts before it connects", func(t *testing.T) {
		private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		check.NoError(t, err)
		lessPreferred, err := ssh.NewSignerFromKey(private)
		check.NoError(t, err)
		server, host := start(t, sshtest.Options{HostKeys: []ssh.Signer{sshtest.NewKey(t), lessPreferred}})
		host.HostKey, host.KnownHosts = "", []string{filepath.Join(t.TempDir(), "known_hosts")}
		cfg := via("scan", server.Addr, host.KnownHosts[0], server.KnownHostsLine(lessPreferred.PublicKey()))
		cfg.Bastion = host
		expect(t, cfg, "")
	})
	t.Run("is missing", func(t *testing.T) {
		expect(t, Config{Bastion: host, ProxyCommand: []string{"no-such-program"}}, "cannot run the proxy command no-such-program")
	})
	t.Run("is ended if it hangs", func(t *testing.T) {
		var alive atomic.Bool
		d := newDialer(t, via("hang", sshtest.StartServer(t, func(conn net.Conn) {
			alive.Store(true)
			sshtest.Silent(conn)
			alive.Store(false)
		})))
		wantError(t, dialUntil(t, d, alive.Load), token.ErrTunnel, "no answer from the bastion")
		check.NoError(t, d.Close())
		sshtest.Eventually(t, "the command to end", func() bool { return !alive.Load() })
	})
}

func TestNewRefusesABadConfig(t *testing.T) {
	files := []string{"known_hosts"}
	for want, cfg := range map[string]Config{
		`"" is not a valid address`:        {Bastion: Host{User: "dev", KnownHosts: files}},
		`"b:99999" is not a valid address`: {Bastion: Host{Addr: "b:99999", User: "dev", KnownHosts: files}},
		`"a,*" is not a valid address`:     {Bastion: Host{Addr: "a,*", User: "dev", KnownHosts: files}},
		"no user name for the bastion":     {Bastion: Host{Addr: "b", KnownHosts: files}},
		"no user name for the jump host":   {Bastion: Host{Addr: "b", User: "dev", KnownHosts: files}, Jumps: []Host{{Addr: "j"}}},
		"nothing to check the host key":    {Bastion: Host{Addr: "b", User: "dev", AcceptNew: true}},
		"neither a public key nor":         {Bastion: Host{Addr: "b", User: "dev", HostKey: "SHA256:short"}},
		"negative":                         {Bastion: Host{Addr: "b", User: "dev", KnownHosts: files}, Timeout: -1},
	} {
		_, err := New(cfg)
		wantError(t, err, token.ErrConfig, want)
	}
}
