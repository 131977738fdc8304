// Package tunnel_test runs the real binary against an SSH server inside the test.
package tunnel_test

import (
	"encoding/json"
	"net"
	"os/exec"
	"slices"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/sshtest"
)

func TestMain(m *testing.M) { clitest.Main(m) }

const (
	target = "api.private.test:443" // only the bastion can resolve it
	devARN = "arn:aws:iam::111122223333:user/dev"
)

// A user has cloud credentials, no OpenSSH, and a bastion in front of an echo server.
type user struct {
	*clitest.User
	bastion *sshtest.Server
	proxy   string // host and port
}

func newUser(t *testing.T, options sshtest.Options) *user {
	t.Parallel()
	if options.Routes == nil {
		options.Routes = map[string]string{target: sshtest.StartServer(t, sshtest.Echo)}
	}
	u := &user{User: clitest.New(t), bastion: sshtest.Start(t, options), proxy: sshtest.FreeAddr(t)}
	u.Setenv(u.AddUser(devARN).Env()...)
	u.Setenv("TMPDIR="+t.TempDir(), "TMP="+t.TempDir())
	u.Write(".ssh/id_ed25519", u.bastion.Key.PEM(t, ""))
	u.Write(".ssh/known_hosts", u.bastion.KnownHostsLine(u.bastion.HostKey))
	t.Cleanup(func() {
		stop := exec.Command(clitest.Binary(), "tunnel", "stop", "--all") // the test's context has ended
		stop.Env = u.Env
		if output, err := stop.CombinedOutput(); err != nil {
			t.Errorf("stopping the tunnels: %v: %s", err, output)
		}
	})
	return u
}

// args are those of a Terraform exec block. Later flags win.
func (u *user) args(more ...string) []string {
	return slices.Concat([]string{
		"eks", "--cluster-name", clitest.Cluster, "--region", "eu-west-1", "--timeout", sshtest.Timeout.String(),
		"--bastion", sshtest.User + "@" + u.bastion.Addr, "--server", "https://" + target, "--proxy-url", "http://" + u.proxy,
	}, more)
}

func (u *user) signIn(more ...string) clitest.Result { return u.Run(u.args(more...)...) }

// mustSignIn requires a token, and a tunnel that works the moment it is given.
func (u *user) mustSignIn(more ...string) {
	u.T.Helper()
	u.WantPrincipal(u.signIn(more...), devARN)
	_ = u.stream().Close()
}

func (u *user) signInConcurrently(clients int, more ...string) {
	u.T.Helper()
	var waits []func() clitest.Result
	for range clients {
		waits = append(waits, u.Start(u.Command(u.args(more...)...)))
	}
	for _, wait := range waits {
		u.WantPrincipal(wait(), devARN)
	}
}

func (u *user) stream() net.Conn {
	u.T.Helper()
	conn, err := sshtest.Connect(u.T, u.proxy, target)
	check.NoError(u.T, err)
	sshtest.MustEcho(u.T, conn)
	return conn
}

func (u *user) port() string {
	_, port, _ := net.SplitHostPort(u.proxy)
	return port
}

type listed struct {
	ProxyURL, State, Cluster, Server, Bastion string
	Streams, PID                              int
}

func (u *user) tunnels(args ...string) []listed {
	u.T.Helper()
	result := u.Run(slices.Concat([]string{"tunnel"}, args, []string{"-o", "json"})...)
	var report struct{ Tunnels []listed }
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil || result.Code != 0 || report.Tunnels == nil {
		u.T.Fatalf("tunnel %v: %+v", args, result)
	}
	return report.Tunnels
}

func (u *user) onlyTunnel() listed {
	u.T.Helper()
	all := u.tunnels("list")
	if len(all) != 1 {
		u.T.Fatalf("want one tunnel, got %+v", all)
	}
	return all[0]
}
