package bastion

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/sshtest"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func listenAsAgent(t *testing.T, handle func(net.Conn)) string {
	dir, err := os.MkdirTemp("", "") // t.TempDir is too long for a socket
	check.NoError(t, err)
	listener, err := net.Listen("unix", filepath.Join(dir, "agent"))
	check.NoError(t, err)
	t.Cleanup(func() {
		_ = listener.Close()
		_ = os.RemoveAll(dir)
	})
	go sshtest.Serve(listener, handle)
	return listener.Addr().String()
}

func startAgent(t *testing.T, keys ...agent.AddedKey) string {
	inAgent := agent.NewKeyring()
	for _, key := range keys {
		check.NoError(t, inAgent.Add(key))
	}
	return listenAsAgent(t, func(conn net.Conn) { _ = agent.ServeAgent(inAgent, conn) })
}

func TestKeys(t *testing.T) {
	ca := sshtest.NewKey(t)
	server, base := start(t, sshtest.Options{UserCA: ca.PublicKey()})
	files := func(texts ...string) (paths []string) {
		for _, text := range texts {
			paths = append(paths, sshtest.File(t, text))
		}
		return paths
	}
	good, wrong, missing := server.Key.PEM(t, ""), sshtest.NewKey(t).PEM(t, ""), filepath.Join(t.TempDir(), "missing")
	locked := files(server.Key.PEM(t, "passphrase"))

	var many []agent.AddedKey // more than a server lets a client try
	for range 20 {
		many = append(many, agent.AddedKey{PrivateKey: sshtest.NewKey(t).Private})
	}
	manyKeys := startAgent(t, append(many, agent.AddedKey{PrivateKey: server.Key.Private})...)
	holding := startAgent(t, agent.AddedKey{PrivateKey: server.Key.Private})

	holder := sshtest.NewKey(t)
	cert := certify(t, ca, holder.PublicKey(), ssh.UserCert, sshtest.User, time.Now().Add(time.Hour))
	expired := certify(t, ca, holder.PublicKey(), ssh.UserCert, sshtest.User, time.Now().Add(-time.Hour))
	withCert := files(holder.PEM(t, ""))
	check.NoError(t, os.WriteFile(withCert[0]+"-cert.pub", []byte(line(cert)), 0o600))

	for _, tt := range []struct {
		name string
		host Host
		want string
	}{
		{"file", Host{KeyFiles: files(good)}, ""},
		{"after missing, wrong and broken ones", Host{KeyFiles: append([]string{missing}, files(wrong, "junk", good)...)}, ""},
		{"byte order mark and CRLF", Host{KeyFiles: files("\uFEFF" + strings.ReplaceAll(good, "\n", "\r\n"))}, ""},
		{"UTF-16", Host{KeyFiles: files(utf16(good))}, ""},
		{"indented, with no final newline", Host{KeyFiles: files("  " + strings.ReplaceAll(strings.TrimSpace(good), "\n", " \n  "))}, ""},
		{"agent", Host{Agent: holding}, ""},
		{"agent that has gone", Host{KeyFiles: files(good), Agent: missing}, ""},
		{"passphrase, in an agent with many keys", Host{KeyFiles: locked, Agent: manyKeys}, ""},
		{"named by its public key", Host{KeyFiles: files(line(server.Key.PublicKey())), Agent: manyKeys, IdentitiesOnly: true}, ""},
		{"certificate beside the key", Host{KeyFiles: withCert}, ""},
		{"certificate elsewhere", Host{Signers: []ssh.Signer{holder}, CertificateFiles: files(line(cert))}, ""},
		{"certificate in the agent", Host{Agent: startAgent(t, agent.AddedKey{PrivateKey: holder.Private, Certificate: cert})}, ""},

		{"none", Host{KeyFiles: []string{missing}}, "found no SSH key"},
		{"refused", Host{KeyFiles: files(wrong)}, "refused the key for the user dev"},
		{"too many", Host{Agent: manyKeys}, "too many authentication failures"},
		{"identities only", Host{KeyFiles: files(wrong), Agent: holding, IdentitiesOnly: true}, "refused the key"},
		{"passphrase, no agent", Host{KeyFiles: locked}, "has a passphrase, and no SSH agent holds it"},
		{"passphrase, dead agent", Host{KeyFiles: locked, Agent: missing}, "the SSH agent is unreachable"},
		{"passphrase, after a refused key", Host{KeyFiles: append(files(wrong), locked...)}, "has a passphrase"},
		{"public key alone", Host{KeyFiles: files(line(server.Key.PublicKey()))}, "is a public key"},
		{"cut short", Host{KeyFiles: files(good[:len(good)/2])}, "is not a private key"},
		{"too large", Host{KeyFiles: files(strings.Repeat("x", maxKeyFile+1))}, "limit of 1 MiB"},
		{"expired certificate", Host{Signers: []ssh.Signer{holder}, CertificateFiles: files(line(expired))}, "a certificate expired"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			tt.host.Addr, tt.host.User, tt.host.HostKey = base.Addr, base.User, base.HostKey
			expect(t, Config{Bastion: tt.host}, tt.want)
		})
	}
}

func TestKeyFileIsReadForEachConnection(t *testing.T) {
	server, host := start(t, sshtest.Options{})
	host.Signers, host.KeyFiles = nil, []string{sshtest.File(t, sshtest.NewKey(t).PEM(t, ""))}
	d := newDialer(t, Config{Bastion: host})
	_, err := d.DialContext(t.Context(), "tcp", target)
	wantError(t, err, token.ErrTunnel, "refused the key")
	check.NoError(t, os.WriteFile(host.KeyFiles[0], []byte(server.Key.PEM(t, "")), 0o600))
	mustDial(t, d)
}

func TestTimeoutNamesAHungAgent(t *testing.T) {
	_, host := start(t, sshtest.Options{})
	var asked atomic.Bool
	host.Agent = listenAsAgent(t, func(conn net.Conn) {
		asked.Store(true)
		sshtest.Silent(conn)
	})
	d := newDialer(t, Config{Bastion: host})
	sshtest.Eventually(t, "the agent to be named", func() bool {
		return strings.Contains(dialUntil(t, d, asked.Load).Error(), "no answer from the SSH agent")
	})
}
