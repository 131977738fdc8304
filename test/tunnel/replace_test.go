package tunnel_test

import (
	"os"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/sshtest"
)

func TestATunnelInUseIsNamedWithTheSettingThatDiffers(t *testing.T) {
	u := newUser(t, sshtest.Options{})
	u.mustSignIn()
	first, stream := u.onlyTunnel(), u.stream()

	for _, tt := range []struct{ flag, value, differs string }{
		{"--server", "https://other.test", "API server"},
		{"--ssh-host-key", u.bastion.Pin(), "trusted host keys"},
		{"--bastion", "root@" + u.bastion.Addr, "SSH user"},
		{"--bastion", "root@" + sshtest.FreeAddr(t), "SSH user, bastion address"},
		{"--ssh-key", u.Write("other", sshtest.NewKey(t).PEM(t, "")), "SSH key"},
		{"--ssh-known-hosts", u.Write("hosts", u.bastion.KnownHostsLine(sshtest.NewKey(t).PublicKey())), "trusted host keys"},
	} {
		u.WantFailure(u.signIn(tt.flag, tt.value), 6, "a tunnel with other settings ("+tt.differs+"), to "+target, "in use", "tunnel stop "+u.port())
	}
	u.WantFailure(u.signIn("--ssh-key", "missing"), 2, "--ssh-key: cannot read")
	if sshtest.MustEcho(t, stream); u.onlyTunnel().PID != first.PID {
		t.Error("the first tunnel was replaced")
	}

	u.tunnels("stop", u.port())
	u.mustSignIn("--ssh-host-key", u.bastion.Pin())
}

func TestAnUnusedTunnelIsReplacedAfterItsKeyFileIsDeleted(t *testing.T) {
	u := newUser(t, sshtest.Options{})
	key := u.bastion.Key.PEM(t, "")
	for _, job := range []string{"first", "second"} {
		file := u.Write(job+"/key", key)
		u.WantCredential(u.signIn("--ssh-key", file))
		check.NoError(t, os.Remove(file))
	}
	u.stream()
}

func TestAnUnusedTunnelIsReplacedOnceAfterTheBastionChanges(t *testing.T) {
	u := newUser(t, sshtest.Options{})
	u.WantCredential(u.signIn())
	rebuilt := sshtest.Start(t, sshtest.Options{Routes: map[string]string{target: sshtest.StartServer(t, sshtest.Echo)}})
	u.signInConcurrently(8, "--bastion", "dev@"+rebuilt.Addr, "--ssh-host-key", rebuilt.Pin(), "--ssh-key", u.Write("key", rebuilt.Key.PEM(t, "")))
	if got, n := u.onlyTunnel(), rebuilt.Connections.Load(); got.Bastion != "dev@"+rebuilt.Addr || n != 1 {
		t.Errorf("%+v after %d SSH connections", got, n)
	}
}

func TestAJobWithItsOwnHomeIsToldTheRemedy(t *testing.T) {
	u := newUser(t, sshtest.Options{})
	u.mustSignIn()
	home := t.TempDir()
	job := u.With("HOME="+home, "USERPROFILE="+home, "LocalAppData="+home)
	u.WantFailure(job.Run(u.args()...), 6, "a tunnel of another user, or of another cache directory", "the same --cache-dir", "end each job with")
	u.WantCredential(job.Run(u.args("--cache-dir", u.CacheDir(), "--ssh-key", u.Path(".ssh/id_ed25519"), "--ssh-known-hosts", u.Path(".ssh/known_hosts"))...))
}
