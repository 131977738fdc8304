package tunnel_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/sshtest"
)

func TestColdClientsShareOneTunnel(t *testing.T) {
	u := newUser(t, sshtest.Options{Delay: 500 * time.Millisecond})
	u.signInConcurrently(32)
	if n := u.bastion.Connections.Load(); n != 1 {
		t.Errorf("%d SSH connections, want 1", n)
	}
	u.stream()
}

func TestEquivalentFlagsShareOneTunnel(t *testing.T) {
	u := newUser(t, sshtest.Options{})
	pin := "--ssh-host-key=" + u.bastion.Pin()
	u.mustSignIn(pin)
	u.mustSignIn("--ssh-host-key", ssh.FingerprintSHA256(u.bastion.HostKey))
	u.mustSignIn("--ssh-host-key", strings.TrimSpace(u.bastion.Pin())+" root@bastion\n")
	u.mustSignIn(pin, "--ssh-key", "~/.ssh/id_ed25519", "--ssh-config", "none")

	key, err := os.ReadFile(u.Path(".ssh/id_ed25519"))
	check.NoError(t, err)
	for _, module := range []string{"network", "apps"} {
		cmd := u.Command(u.args(pin, "--ssh-key", "key")...)
		cmd.Dir = filepath.Dir(u.Write(module+"/key", string(key)))
		u.WantPrincipal(u.Start(cmd)(), devARN)
	}
	if n := u.bastion.Connections.Load(); n != 1 {
		t.Errorf("%d SSH connections, want 1", n)
	}
}

func TestKillingTheClientThatIsStartingItFailsNoOther(t *testing.T) {
	u := newUser(t, sshtest.Options{Delay: 2 * time.Second})
	starter := u.Command(u.args()...)
	killed := u.Start(starter)
	sshtest.Eventually(t, "the tunnel to dial", func() bool { return u.bastion.Connections.Load() > 0 })
	other := u.Start(u.Command(u.args()...))
	_ = starter.Process.Kill()
	killed()
	u.WantPrincipal(other(), devARN)
	u.stream()
}

func TestASlowBastionIsAnnounced(t *testing.T) {
	u := newUser(t, sshtest.Options{Delay: 3 * time.Second})
	result := u.signIn()
	if u.WantCredential(result); !strings.Contains(result.Stderr, "waiting for the tunnel through dev@"+u.bastion.Addr) {
		t.Errorf("stderr: %s", result.Stderr)
	}
}

func TestColdClientsAllReportTheCause(t *testing.T) {
	u := newUser(t, sshtest.Options{Forbid: true})
	var waits []func() clitest.Result
	for range 16 {
		waits = append(waits, u.Start(u.Command(u.args()...)))
	}
	for _, wait := range waits {
		u.WantFailure(wait(), 6, "forbids forwarding")
	}
}

func TestClusterInfoGivesServerAndProxyURLAndTheExpiryIsShort(t *testing.T) {
	u := newUser(t, sshtest.Options{})
	u.Setenv(fmt.Sprintf(`KUBERNETES_EXEC_INFO={"kind":"ExecCredential","apiVersion":"client.authentication.k8s.io/v1",`+
		`"spec":{"cluster":{"server":"https://%s","proxy-url":"http://localhost:%s"}}}`, target, u.port()))
	began := time.Now()
	answer := u.WantCredential(u.signIn("--server=", "--proxy-url="))
	if !answer.Expiry.After(began) || time.Until(answer.Expiry) > 5*time.Second {
		t.Errorf("expires at %v, asked at %v", answer.Expiry, began)
	}
	u.stream()
}

func TestRefusesOtherTargetsAndGivesTheCauseOfAFailure(t *testing.T) {
	echo := sshtest.StartServer(t, sshtest.Echo)
	u := newUser(t, sshtest.Options{Routes: map[string]string{target: echo, "db.private.test:443": echo}})
	u.mustSignIn()
	if _, err := sshtest.Connect(t, u.proxy, "db.private.test:443"); err == nil || err.Error() != "403 this tunnel only goes to "+target {
		t.Errorf("another target: %v", err)
	}
	u.bastion.Stop()
	if _, err := sshtest.Connect(t, u.proxy, target); err == nil || !strings.HasPrefix(err.Error(), "502 cannot reach the bastion") {
		t.Errorf("with the bastion down: %v", err)
	}
	u.WantFailure(u.signIn(), 6, "cannot reach the bastion")
}

func TestRecovers(t *testing.T) {
	for name, disrupt := range map[string]func(*user){
		"from a dropped connection": func(u *user) { u.bastion.Drop() },
		"from a frozen connection":  func(u *user) { u.bastion.Freeze() },
		"from being killed": func(u *user) {
			process, err := os.FindProcess(u.onlyTunnel().PID)
			check.NoError(u.T, err)
			check.NoError(u.T, process.Kill())
			sshtest.Eventually(u.T, "the tunnel to go", func() bool { return len(u.tunnels("list")) == 0 })
		},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t, sshtest.Options{})
			u.mustSignIn()
			disrupt(u)
			u.mustSignIn()
			if n := u.bastion.Connections.Load(); n < 2 {
				t.Errorf("%d SSH connections, want a second", n)
			}
		})
	}
}

func TestAFrozenConnectionIsListedAsDisconnected(t *testing.T) {
	u := newUser(t, sshtest.Options{})
	u.mustSignIn()
	u.bastion.Freeze()
	sshtest.Eventually(t, "the tunnel to notice", func() bool {
		time.Sleep(250 * time.Millisecond)
		return u.onlyTunnel().State == "disconnected"
	})
}

func TestATunnelWithAStaleEnvironmentIsReplaced(t *testing.T) {
	u := newUser(t, sshtest.Options{})
	u.mustSignIn()
	old := u.onlyTunnel().PID

	// The cache stays, while the default key and known_hosts move with the home.
	u.Setenv("KUBE_CLOUD_AUTH_CACHE_DIR=" + u.CacheDir())
	check.NoError(t, os.MkdirAll(u.Path("new"), 0o700))
	check.NoError(t, os.Rename(u.Path(".ssh"), u.Path("new/.ssh")))
	u.Setenv("HOME="+u.Path("new"), "USERPROFILE="+u.Path("new"))
	u.bastion.Drop()
	sshtest.Eventually(t, "the tunnel to notice", func() bool { return u.onlyTunnel().State == "disconnected" })

	u.mustSignIn()
	if u.onlyTunnel().PID == old {
		t.Error("the old tunnel is still there")
	}
}

func TestIdleTimeout(t *testing.T) {
	for name, alreadyRunning := range map[string]bool{"of a new tunnel": false, "of a shared tunnel": true} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t, sshtest.Options{})
			if alreadyRunning {
				u.mustSignIn()
			}
			began := time.Now()
			u.WantCredential(u.signIn("--tunnel-idle-timeout", "5s"))
			sshtest.Eventually(t, "the tunnel to exit", func() bool {
				time.Sleep(500 * time.Millisecond)
				return len(u.tunnels("list")) == 0
			})
			if took, n := time.Since(began), u.bastion.Connections.Load(); took < 5*time.Second || n != 1 {
				t.Errorf("it exited after %v and %d SSH connections", took, n)
			}
		})
	}
}

func TestAcceptNewIsNeededOnlyOnce(t *testing.T) {
	u := newUser(t, sshtest.Options{})
	check.NoError(t, os.Remove(u.Path(".ssh/known_hosts")))
	u.WantFailure(u.signIn(), 6, "is unknown")
	u.mustSignIn("--ssh-accept-new")
	u.mustSignIn()
	u.tunnels("stop", "--all")
	u.mustSignIn()
}

func TestWorksWhateverTheCacheDirectory(t *testing.T) {
	for name, prepare := range map[string]func(*user){
		"with --cache none": func(u *user) { u.Setenv("KUBE_CLOUD_AUTH_CACHE=none") },
		"when it is a file": func(u *user) { u.Setenv("KUBE_CLOUD_AUTH_CACHE_DIR=" + u.Write("file", "")) },
		"with no home": func(u *user) {
			u.Setenv("KUBE_CLOUD_AUTH_SSH_KEY="+u.Path(".ssh/id_ed25519"), "KUBE_CLOUD_AUTH_SSH_HOST_KEY="+u.bastion.Pin())
			u.Unsetenv("HOME", "USERPROFILE", "LocalAppData")
		},
		"after it is deleted": func(u *user) {
			u.mustSignIn()
			check.NoError(u.T, os.RemoveAll(u.CacheDir()))
		},
		"after it is cleared": func(u *user) {
			u.mustSignIn()
			u.Run("cache", "clear")
		},
		"after its key is cut short": func(u *user) {
			u.mustSignIn()
			check.NoError(u.T, os.Truncate(u.CacheDir()+"/tunnels/key", 5))
		},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t, sshtest.Options{})
			prepare(u)
			u.mustSignIn()
			u.mustSignIn()
			if got, n := u.onlyTunnel(), u.bastion.Connections.Load(); got.State != "connected" || n != 1 {
				t.Errorf("%+v after %d SSH connections", got, n)
			}
		})
	}
}

func TestStartsUnderAnotherPluginsName(t *testing.T) {
	u := newUser(t, sshtest.Options{})
	u.Setenv("CLOUDSDK_AUTH_ACCESS_TOKEN="+u.AddAccessToken("dev@example.com"), "KUBE_CLOUD_AUTH_BASTION=dev@"+u.bastion.Addr,
		"KUBE_CLOUD_AUTH_SERVER=https://"+target, "KUBE_CLOUD_AUTH_PROXY_URL=http://"+u.proxy)
	u.WantCredential(u.As("gke-gcloud-auth-plugin").Run())
	u.stream()
}

func TestListAndStop(t *testing.T) {
	u := newUser(t, sshtest.Options{})
	if got := u.Run("tunnel", "list"); got.Stdout != "No tunnel is running.\n" || len(u.tunnels("stop", "--all")) != 0 {
		t.Errorf("with no tunnel: %+v", got)
	}
	second := *u
	second.proxy = sshtest.FreeAddr(t)
	second.mustSignIn()
	u.WantCredential(u.signIn())
	stream := u.stream()

	table := u.Run("tunnel", "list").Stdout
	for _, want := range []string{u.port(), second.port(), "connected", "https://" + target, "dev@" + u.bastion.Addr} {
		if !strings.Contains(table, want) {
			t.Errorf("the list lacks %q:\n%s", want, table)
		}
	}

	if stopped := u.tunnels("stop", u.port()); len(stopped) != 1 || stopped[0].State != "stopped" || stopped[0].Streams != 1 {
		t.Errorf("stopped %+v", stopped)
	}
	if _, err := stream.Read(make([]byte, 1)); err == nil || os.IsTimeout(err) {
		t.Errorf("the stream outlived its tunnel: %v", err)
	}
	if left := u.onlyTunnel(); left.ProxyURL != "http://"+second.proxy {
		t.Errorf("left %+v", left)
	}
	u.WantFailure(u.Run("tunnel", "stop", u.port()), 6, "no tunnel of yours is on port "+u.port())
	if stopped := u.tunnels("stop", "--all"); len(stopped) != 1 || len(u.tunnels("list")) != 0 {
		t.Errorf("--all stopped %+v", stopped)
	}
}

func TestListNamesTheCluster(t *testing.T) {
	u := newUser(t, sshtest.Options{})
	u.mustSignIn()
	if got, table := u.onlyTunnel().Cluster, u.Run("tunnel", "list").Stdout; got != clitest.Cluster || !strings.Contains(table, " "+got+" ") {
		t.Errorf("got %q and:\n%s", got, table)
	}
	// The kubeconfig's name tells apart clusters of one short name.
	shop := "{name: shop, cluster: {server: 'https://api.private.test', proxy-url: 'http://" + u.proxy + "'}}"
	u.Setenv("KUBECONFIG=" + u.Write("config", "clusters: ["+shop+"]"))
	if got := u.onlyTunnel().Cluster; got != "shop" {
		t.Errorf("got %q", got)
	}
	u.tunnels("stop", "--all")

	// A GKE entry has no name of its own.
	u.Setenv("CLOUDSDK_AUTH_ACCESS_TOKEN=" + u.AddAccessToken("dev@example.com"))
	u.WantCredential(u.Run("gke", "--bastion", "dev@"+u.bastion.Addr, "--server", "https://"+target, "--proxy-url", "http://"+u.proxy))
	for config, want := range map[string]string{
		"[": "",
		"clusters: [{name: a, cluster: {server: 'https://other.test'}}, " + shop + "]": "shop",
	} {
		u.Setenv("KUBECONFIG=" + u.Write("config", config))
		if got := u.onlyTunnel().Cluster; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestStopIgnoresAnotherUsersTunnelOnThePort(t *testing.T) {
	u := newUser(t, sshtest.Options{})
	u.mustSignIn()
	killed, err := os.FindProcess(u.onlyTunnel().PID)
	check.NoError(t, err)
	check.NoError(t, killed.Kill()) // which leaves its marker

	otherUser := *u
	otherUser.User = u.With("KUBE_CLOUD_AUTH_CACHE_DIR=" + t.TempDir())
	sshtest.Eventually(t, "another's tunnel on that port", func() bool { return otherUser.signIn().Code == 0 })
	defer otherUser.tunnels("stop", "--all")

	u.WantFailure(u.Run("tunnel", "stop", u.port()), 6, "no tunnel of yours")
	if stopped := u.tunnels("stop", "--all"); len(stopped) != 0 {
		t.Errorf("stopped %+v", stopped)
	}
	otherUser.stream()
}
