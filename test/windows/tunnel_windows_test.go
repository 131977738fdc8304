package windows_test

import (
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/sshtest"
)

const target = "api.private.test:443" // only the bastion can resolve it

// newBastionUser returns a user with AWS keys and a bastion, whose tunnel will
// listen at proxy.
func newBastionUser(t *testing.T) (u *clitest.User, bastion *sshtest.Server, proxy string) {
	u, proxy = newUser(t), sshtest.FreeAddr(t)
	bastion = sshtest.Start(t, sshtest.Options{Routes: map[string]string{target: sshtest.StartServer(t, sshtest.Echo)}})
	u.Setenv(u.AddUser(devARN).Env()...)
	u.Setenv("TMP="+t.TempDir(), "KUBE_CLOUD_AUTH_BASTION="+sshtest.User+"@"+bastion.Addr,
		"KUBE_CLOUD_AUTH_SERVER=https://"+target, "KUBE_CLOUD_AUTH_PROXY_URL=http://"+proxy)
	t.Cleanup(func() {
		stop := exec.Command(clitest.Binary(), "tunnel", "stop", "--all") // the test's context has ended
		stop.Env = u.Env
		check.NoError(t, stop.Run())
	})
	return u, bastion, proxy
}

func wantTunnel(u *clitest.User, proxy string) {
	u.T.Helper()
	u.WantPrincipal(u.Run(eksArgs()...), devARN)
	conn, err := sshtest.Connect(u.T, proxy, target)
	check.NoError(u.T, err)
	sshtest.MustEcho(u.T, conn)
}

func TestTunnelIsSharedListedAndStopped(t *testing.T) {
	u, bastion, proxy := newBastionUser(t)
	u.Write(".ssh/id_ed25519", bastion.Key.PEM(t, ""))
	u.Write(".ssh/known_hosts", bastion.KnownHostsLine(bastion.HostKey))

	wantTunnel(u, proxy)
	wantTunnel(u, proxy)
	if got := bastion.Connections.Load(); got != 1 {
		t.Errorf("%d SSH connections, want 1", got)
	}
	if list := mustRun(u, "tunnel", "list"); !strings.Contains(list, target) {
		t.Errorf("the tunnel is not listed: %s", list)
	}
	mustRun(u, "tunnel", "stop", "--all")
	if _, err := sshtest.Connect(t, proxy, target); err == nil {
		t.Error("the tunnel still works")
	}
}

// The ssh of Git for Windows prints /c/Users/..., and Cygwin's /cygdrive/c/Users/....
func TestKnownHostsIsFoundByItsPOSIXPath(t *testing.T) {
	for name, prefix := range map[string]string{"Git": "/", "Cygwin": "/cygdrive/"} {
		t.Run(name, func(t *testing.T) {
			u, bastion, proxy := newBastionUser(t)
			posix := func(path string) string { return prefix + strings.ToLower(path[:1]) + filepath.ToSlash(path[2:]) }
			key := u.Write("my keys/id", bastion.Key.PEM(t, ""))
			knownHosts := u.Write("my keys/hosts", bastion.KnownHostsLine(sshtest.NewKey(t).PublicKey()))
			host, port, _ := net.SplitHostPort(bastion.Addr)
			writeBatchFile(u, "ssh", fmt.Sprintf("user %s\nhostname %s\nport %s\nstricthostkeychecking accept-new\nidentityfile %s\nuserknownhostsfile %s\n",
				sshtest.User, host, port, posix(key), posix(knownHosts)))

			u.WantFailure(u.Run(eksArgs()...), 6, "changed")

			u.Write("my keys/hosts", bastion.KnownHostsLine(bastion.HostKey))
			wantTunnel(u, proxy)
		})
	}
}

func TestGitsSSHFindsKeysBelowHOME(t *testing.T) {
	u, bastion, proxy := newBastionUser(t)
	u.Setenv("HOME=" + u.Path("other home"))
	u.Write("other home/.ssh/id_ed25519", bastion.Key.PEM(t, ""))
	u.Write("other home/.ssh/known_hosts", bastion.KnownHostsLine(bastion.HostKey))
	u.Write("Program Files/msys-2.0.dll", "")
	host, port, _ := net.SplitHostPort(bastion.Addr)
	writeBatchFile(u, "ssh", fmt.Sprintf("user %s\nhostname %s\nport %s\nidentityfile ~/.ssh/id_ed25519\n", sshtest.User, host, port))
	wantTunnel(u, proxy)
}
