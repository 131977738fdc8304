package bastion

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/crypto/ssh"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/sshtest"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// target is a name that only the test's bastions can resolve.
const target = "api.private.test:443"

// roleVar makes the test binary act as a proxy command.
const roleVar = "BASTION_TEST_ROLE"

func TestMain(m *testing.M) {
	switch os.Getenv(roleVar) {
	case "scan": // as one that fetches the host key from the cloud
		time.Sleep(100 * time.Millisecond)
		fmt.Println("starting a session")
		time.Sleep(100 * time.Millisecond)
		_ = os.WriteFile(os.Args[2], []byte(os.Args[3]), 0o600)
		fallthrough
	case "relay":
		if conn, err := net.Dial("tcp", os.Args[1]); err == nil {
			go func() {
				_, _ = io.Copy(conn, os.Stdin)
				_ = conn.Close()
			}()
			_, _ = io.Copy(os.Stdout, conn)
		}
	case "fail":
		fmt.Fprint(os.Stderr, "starting\nthe login has expired\n")
		os.Exit(3)
	case "print": // as AWS's Session Manager plugin reports a failure
		fmt.Print(os.Args[1])
	case "hang": // and holds a connection for as long as it lives
		conn, _ := net.Dial("tcp", os.Args[1])
		sshtest.Silent(conn)
	default:
		goleak.VerifyTestMain(m)
	}
}

// start returns a bastion that leads to an echo server, and a way to log in to it.
func start(t *testing.T, options sshtest.Options) (*sshtest.Server, Host) {
	if options.Routes == nil {
		options.Routes = map[string]string{target: sshtest.StartServer(t, sshtest.Echo)}
	}
	server := sshtest.Start(t, options)
	return server, Host{Addr: server.Addr, User: sshtest.User, Signers: []ssh.Signer{server.Key}, HostKey: server.Pin()}
}

func newDialer(t *testing.T, cfg Config) *Dialer {
	t.Helper()
	if cfg.Timeout == 0 {
		cfg.Timeout = sshtest.Timeout
	}
	d, err := New(cfg)
	check.NoError(t, err)
	d.keepAlive = time.Hour // a loaded machine must not look like a frozen server
	t.Cleanup(func() { _ = d.Close() })
	return d
}

func mustDial(t *testing.T, d *Dialer) net.Conn {
	t.Helper()
	conn, err := d.DialContext(t.Context(), "tcp", target)
	check.NoError(t, err)
	sshtest.MustEcho(t, conn)
	return conn
}

// expect dials once, and wants success if want is empty, else a tunnel error
// that says so.
func expect(t *testing.T, cfg Config, want string) {
	t.Helper()
	d := newDialer(t, cfg)
	if want == "" {
		mustDial(t, d)
		return
	}
	_, err := d.DialContext(t.Context(), "tcp", target)
	wantError(t, err, token.ErrTunnel, want)
}

func wantError(t *testing.T, err error, kind token.Kind, want string) {
	t.Helper()
	outer, _ := errors.AsType[*token.Error](err)
	if outer == nil || outer.Kind != kind || !strings.Contains(err.Error(), want) {
		t.Fatalf("got %v, want a %q error with %q", err, kind, want)
	}
	if token.Remedy(err) == "" || strings.Contains(err.Error(), "\n") {
		t.Errorf("%q must be one line and have a remedy", err)
	}
}

// dialUntil gives up on a dial once stuck reports that it has got far enough.
func dialUntil(t *testing.T, d *Dialer, stuck func() bool) error {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error, 1)
	go func() {
		_, err := d.DialContext(ctx, "tcp", target)
		result <- err
	}()
	sshtest.Eventually(t, "the dial to get stuck", stuck)
	cancel()
	return <-result
}

func certify(t *testing.T, ca ssh.Signer, key ssh.PublicKey, kind uint32, principal string, until time.Time) *ssh.Certificate {
	t.Helper()
	cert := &ssh.Certificate{Key: key, CertType: kind, ValidPrincipals: []string{principal}, ValidBefore: uint64(until.Unix())}
	check.NoError(t, cert.SignCert(rand.Reader, ca))
	return cert
}

func line(key ssh.PublicKey) string { return string(ssh.MarshalAuthorizedKey(key)) }
