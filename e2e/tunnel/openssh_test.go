package tunnel_test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/sshlab"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/sshtest"
)

// An sshUser has OpenSSH, and a bastion in front of an echo server.
type sshUser struct {
	*user
	target string
}

func newSSHUser(t *testing.T, sshdConfig ...string) sshUser {
	t.Parallel()
	l := lab.New(t)
	u := &user{User: l.NewUser(t, "ssh", "ssh-add"), t: t, bastion: sshlab.Start(t, sshlab.Options{Config: sshdConfig}), proxyURL: sshlab.ProxyURL()}
	t.Cleanup(func() { u.Run(lab.Plugin, "tunnel", "stop", "--all") })
	u.Setenv(l.Cloud.AddUser("arn:aws:iam::111122223333:user/dev").Env()...)
	target := strings.Replace(sshtest.StartServer(t, sshtest.Echo), "127.0.0.1", sshlab.PrivateHost, 1)
	u.args = []string{"eks", "--cluster-name", "lab", "--region", "eu-west-1", "--timeout", lab.Timeout.String(),
		"--server", "https://" + target, "--proxy-url", u.proxyURL, "--bastion", "prod"}
	return sshUser{u, target}
}

// configure writes ~/.ssh/config, in which "prod" is the bastion unless the
// given lines, which come first, say otherwise.
func (u sshUser) configure(lines ...string) {
	u.WriteFile(".ssh/config", strings.Join(slices.Concat([]string{"Host prod"}, lines, stanza("prod", u.bastion)), "\n")+"\n")
}

func stanza(alias string, b *sshlab.Bastion) []string {
	return []string{"Host " + alias, "HostName 127.0.0.1", "Port " + b.Port, "User " + b.User, "UserKnownHostsFile " + b.KnownHosts}
}

func (u sshUser) signIn(flags ...string) lab.Result {
	u.Run(lab.Plugin, "tunnel", "stop", "--all")
	return u.Run(lab.Plugin, slices.Concat(u.args, flags)...)
}

func (u sshUser) wantTunnel(flags ...string) {
	u.t.Helper()
	if result := u.signIn(flags...); result.Code != 0 {
		u.t.Fatal(result)
	}
	stream, err := sshtest.Connect(u.t, strings.TrimPrefix(u.proxyURL, "http://"), u.target)
	check.NoError(u.t, err)
	sshtest.MustEcho(u.t, stream)
}

func (u sshUser) wantExit(code int, text string, flags ...string) {
	u.t.Helper()
	if result := u.signIn(flags...); result.Code != code || !strings.Contains(result.Stderr, text) {
		u.t.Errorf("want exit code %d and %q, got %v", code, text, result)
	}
}

func (u sshUser) authorize(keyFile string) {
	check.NoError(u.t, os.WriteFile(u.bastion.AuthorizedKeys, []byte(sshlab.PublicKey(u.t, keyFile)), 0o600))
}

func TestAliasesIncludesAndTokens(t *testing.T) {
	u := newSSHUser(t)
	u.WriteFile("my keys/"+u.bastion.User+"@127.0.0.1", check.ReadFile(t, u.bastion.KeyFile))
	hosts := u.WriteFile("my hosts/known", check.ReadFile(t, u.bastion.KnownHosts))
	sshlab.Keygen(t, "-H", "-f", hosts)
	u.configure("Include " + u.WriteFile("included", fmt.Sprintf("Match originalhost prod\nIdentityFile \"~/my keys/%%r@%%h\"\nUserKnownHostsFile %q\n", hosts)))
	u.wantTunnel()

	u.wantExit(6, "for the user nobody-here", "--bastion", "nobody-here@prod", "--ssh-key", u.bastion.KeyFile)
	u.wantExit(6, "cannot reach the bastion 127.0.0.1:1", "--bastion", "prod:1")
	elsewhere := filepath.Join(u.Home, "elsewhere")
	check.NoError(t, os.Rename(filepath.Join(u.Home, ".ssh/config"), elsewhere))
	u.wantTunnel("--ssh-config", "elsewhere")

	u.wantExit(2, "line 1: Bad configuration option", "--ssh-config", u.WriteFile("bad", "Nonsense yes\n"))
	u.wantExit(2, "No such file", "--ssh-config", "missing")
	u.wantExit(2, "more than 8 jump hosts", "--ssh-config", u.WriteFile("loop", "Host prod\nProxyJump a\nHost a\nProxyJump prod\n"))
}

func TestAnAliasSharesATunnelWithEquivalentFlags(t *testing.T) {
	u := newSSHUser(t)
	u.configure("IdentityFile " + u.bastion.KeyFile)
	u.wantTunnel()
	wantSuccess(t, u.Run(lab.Plugin, append(u.args, "--ssh-config", "none",
		"--bastion", u.bastion.Destination(), "--ssh-key", u.bastion.KeyFile, "--ssh-known-hosts", u.bastion.KnownHosts)...))
	u.wantConnections(1)
}

func TestProxyJump(t *testing.T) {
	u := newSSHUser(t)
	outer, inner := sshlab.Start(t, sshlab.Options{}), sshlab.Start(t, sshlab.Options{})
	// Only a jump host can resolve these names.
	behind := func(b *sshlab.Bastion) []string {
		return []string{"HostName " + sshlab.PrivateHost, "HostKeyAlias [127.0.0.1]:" + b.Port, "IdentityFile " + b.KeyFile}
	}
	for _, jumps := range [][2]string{{"outer,inner", "none"}, {"inner", "outer"}} {
		u.configure(slices.Concat(
			behind(u.bastion), []string{"ProxyJump " + jumps[0]},
			[]string{"Host inner", "ProxyJump " + jumps[1]}, behind(inner), stanza("inner", inner),
			stanza("outer", outer), []string{"IdentityFile " + outer.KeyFile},
		)...)
		u.wantTunnel()
	}
	if outer.Connections() != 2 || inner.Connections() != 2 {
		t.Errorf("the jump hosts saw %d and %d connections, want 2 each", outer.Connections(), inner.Connections())
	}
	inner.Stop()
	u.wantExit(6, "the jump host "+outer.Address+" cannot reach "+sshlab.PrivateHost+":"+inner.Port)
}

func TestProxyCommand(t *testing.T) {
	u := newSSHUser(t)
	gate := sshlab.Start(t, sshlab.Options{})
	// Like those of SSM and IAP, this command needs the cloud's variables.
	script := u.WriteFile("gate", fmt.Sprintf(`[ -n "$AWS_SECRET_ACCESS_KEY" ] || { echo "no credentials" >&2; exit 7; }
exec ssh -F none -i %s -o UserKnownHostsFile=%s -W "$1" ssh://%s`, gate.KeyFile, gate.KnownHosts, gate.Destination()))
	u.configure("HostName "+sshlab.PrivateHost, "IdentityFile "+u.bastion.KeyFile, "ProxyCommand /bin/sh "+script+" %h:%p")
	pin := "--ssh-host-key=" + u.bastion.HostKey
	u.wantTunnel(pin)

	gate.Stop()
	gate.Resume()
	wantSuccess(t, u.Run(lab.Plugin, append(u.args, pin)...))
	lab.Eventually(t, "the command to run again", func() bool {
		_, err := sshtest.Connect(t, strings.TrimPrefix(u.proxyURL, "http://"), u.target)
		return err == nil && gate.Connections() == 2
	})

	u.Unsetenv("AWS_ACCESS_KEY_ID")
	u.Unsetenv("AWS_SECRET_ACCESS_KEY")
	u.wantExit(6, "exit status 7: no credentials", pin)
}

func TestUserCertificates(t *testing.T) {
	ca := sshlab.NewKey(t, "ed25519", "")
	u := newSSHUser(t, "TrustedUserCAKeys "+ca+".pub")
	key := sshlab.NewKey(t, "rsa", "")
	u.configure("IdentityFile " + key)
	u.wantExit(6, "refused the key")

	sshlab.Keygen(t, "-s", ca, "-I", "dev", "-n", u.bastion.User, "-V", "-2h:-1h", key+".pub")
	u.wantExit(6, "a certificate expired")
	sshlab.Keygen(t, "-s", ca, "-I", "dev", "-n", u.bastion.User, "-V", "+1h", key+".pub")
	u.wantTunnel()

	check.NoError(t, os.Rename(key+"-cert.pub", filepath.Join(u.Home, "signed")))
	u.configure("IdentityFile "+key, "CertificateFile ~/signed")
	u.wantTunnel()
}

func TestHostKeysAndCertificates(t *testing.T) {
	ca, rsa, ecdsa := sshlab.NewKey(t, "ed25519", ""), sshlab.NewKey(t, "rsa", ""), sshlab.NewKey(t, "ecdsa", "")
	sshlab.Keygen(t, "-s", ca, "-I", "bastion", "-h", "-n", "127.0.0.1", ecdsa+".pub")
	u := newSSHUser(t, "HostKey "+rsa, "HostKey "+ecdsa, "HostCertificate "+ecdsa+"-cert.pub")
	u.configure("IdentityFile " + u.bastion.KeyFile)
	name := "[127.0.0.1]:" + u.bastion.Port

	u.wantTunnel("--ssh-known-hosts", u.WriteFile("hosts", "@cert-authority * "+sshlab.PublicKey(t, ca)))
	u.wantTunnel("--ssh-known-hosts", u.WriteFile("hosts", name+" "+sshlab.PublicKey(t, rsa)))
	u.wantExit(6, "has changed", "--ssh-accept-new", "--ssh-known-hosts", u.WriteFile("hosts", name+" "+sshlab.PublicKey(t, ca)))

	// What is recorded on first use must be good for ssh too.
	u.configure("IdentityFile "+u.bastion.KeyFile, "UserKnownHostsFile "+u.Home+"/new")
	u.wantExit(6, "is unknown")
	u.configure("IdentityFile "+u.bastion.KeyFile, "UserKnownHostsFile "+u.Home+"/new", "StrictHostKeyChecking accept-new")
	u.wantTunnel()
	u.MustRun("ssh", "-F", ".ssh/config", "-o", "StrictHostKeyChecking=yes", "-o", "HostKeyAlgorithms=ssh-ed25519", "-W", u.target, "prod")
}

func TestRevokedHostKeysAndKnownHostsCommand(t *testing.T) {
	u := newSSHUser(t)
	key := "IdentityFile " + u.bastion.KeyFile
	u.configure(key, fmt.Sprintf("RevokedHostKeys %q", u.WriteFile("revoked keys", sshlab.PublicKey(t, sshlab.NewKey(t, "ecdsa", "")))))
	u.wantTunnel()
	u.WriteFile("revoked keys", u.bastion.HostKey)
	u.wantExit(6, "is revoked by")

	list := filepath.Join(u.Home, "krl")
	sshlab.Keygen(t, "-k", "-f", list, filepath.Join(u.Home, "revoked keys"))
	u.configure(key, "RevokedHostKeys "+list)
	u.wantExit(6, "binary key revocation list")

	changed := u.WriteFile("directory", "* "+sshlab.PublicKey(t, sshlab.NewKey(t, "ed25519", "")))
	u.configure(key, "UserKnownHostsFile "+u.Home+"/new", "StrictHostKeyChecking accept-new", "KnownHostsCommand /bin/cat "+changed)
	u.wantExit(6, "is unknown")
}

func TestAgent(t *testing.T) {
	u := newSSHUser(t)
	socket := filepath.Join(lab.TempDir(t), "agent")
	agent := lab.StartDaemon(t, lab.Command(t, lab.Tool(t, "ssh-agent"), "-D", "-a", socket))
	agent.WaitUntil(t, func() bool { return strings.Contains(agent.Log(), "SSH_AUTH_SOCK") })
	key := sshlab.NewKey(t, "rsa", "")
	u.authorize(key)
	u.Setenv("SSH_AUTH_SOCK=" + socket)
	u.MustRun("ssh-add", key)

	u.configure()
	u.wantTunnel()
	u.configure("IdentitiesOnly yes", "IdentityFile "+u.bastion.KeyFile)
	u.wantExit(6, "refused the key")

	// The server hangs up after six keys, so the one that is named must go first.
	u.MustRun("ssh-add", "-D")
	for range 8 {
		u.MustRun("ssh-add", sshlab.NewKey(t, "ed25519", ""))
	}
	u.MustRun("ssh-add", key)
	sshlab.Keygen(t, "-p", "-P", "", "-N", "passphrase", "-f", key)
	u.configure()
	u.wantExit(6, "Too many authentication failures")
	u.configure("IdentityFile " + key)
	u.wantTunnel()

	u.Unsetenv("SSH_AUTH_SOCK")
	u.wantExit(6, "has a passphrase")
	u.configure("IdentityFile "+key, "IdentityAgent "+socket)
	u.wantTunnel()
}

func TestSSHDRestrictions(t *testing.T) {
	for config, want := range map[string]string{
		"AllowTcpForwarding no":   "forbids forwarding",
		"PermitOpen localhost:1":  "forbids forwarding",
		"PubkeyAuthentication no": "log in with a key",
	} {
		t.Run(config, func(t *testing.T) {
			u := newSSHUser(t, config)
			u.wantExit(6, want, u.bastion.Flags()...)
		})
	}
	t.Run("no API server", func(t *testing.T) {
		u := newSSHUser(t)
		u.wantExit(6, "cannot reach "+sshlab.PrivateHost+":1: Connection refused", append(u.bastion.Flags(), "--server=https://"+sshlab.PrivateHost+":1")...)
	})
}

func TestAStreamSurvivesRekeying(t *testing.T) {
	u := newSSHUser(t, "RekeyLimit 16K")
	u.wantTunnel(u.bastion.Flags()...)
	stream, err := sshtest.Connect(t, strings.TrimPrefix(u.proxyURL, "http://"), u.target)
	check.NoError(t, err)
	for range 1000 {
		sshtest.MustEcho(t, stream)
	}
	u.wantConnections(1)
}

func TestAConnectionThatSSHDDropsOverMaxStartupsIsRetried(t *testing.T) {
	u := newSSHUser(t)
	address := u.bastion.StartListening("-o", "MaxStartups=1")
	other, err := net.Dial("tcp", address)
	check.NoError(t, err)
	defer other.Close()
	_, err = other.Read(make([]byte, 1)) // now it counts as logging in
	check.NoError(t, err)

	_, wait := u.background(lab.Plugin, append(u.args, "--bastion", u.bastion.User+"@"+address,
		"--ssh-key", u.bastion.KeyFile, "--ssh-host-key", u.bastion.HostKey, "--ssh-config", "none")...)
	lab.Eventually(t, "sshd to drop a connection", func() bool { return strings.Contains(u.bastion.Log(), "MaxStartups") })
	check.NoError(t, other.Close())
	wantSuccess(t, wait())
}
