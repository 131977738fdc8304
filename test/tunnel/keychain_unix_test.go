//go:build unix

package tunnel_test

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh/agent"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/sshtest"
)

// Scripts stand in for Apple's ssh and ssh-add.
func TestAKeyWhosePassphraseIsInTheKeychainIsLoaded(t *testing.T) {
	for name, c := range map[string]struct {
		useKeychain          string
		inAgent, inKeychain  bool
		wantLoad, wantTunnel bool
	}{
		"after a restart":         {useKeychain: "yes", inKeychain: true, wantLoad: true, wantTunnel: true},
		"not in the keychain":     {useKeychain: "yes", wantLoad: true},
		"already in the agent":    {useKeychain: "yes", inAgent: true, wantTunnel: true},
		"the keychain is refused": {useKeychain: "no", inKeychain: true},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t, sshtest.Options{})
			u.Write(".ssh/id_ed25519", u.bastion.Key.PEM(t, "passphrase"))
			host, port, _ := net.SplitHostPort(u.bastion.Addr)
			u.WriteExecutable("bin/ssh", "#!/bin/sh\nprintf 'hostname "+host+"\\nport "+port+"\\nuser dev\\nidentityfile ~/.ssh/id_ed25519\\nusekeychain "+c.useKeychain+"\\n'\n")
			u.WriteExecutable("bin/ssh-add", "#!/bin/sh\necho \"$* $SSH_AUTH_SOCK\" >>'"+u.Path("ran")+"'\n")
			ran := func() string {
				text, _ := os.ReadFile(u.Path("ran"))
				return strings.TrimSpace(string(text))
			}

			dir, err := os.MkdirTemp("", "") // t.TempDir is too long for a socket
			check.NoError(t, err)
			defer os.RemoveAll(dir)
			listener, err := net.Listen("unix", filepath.Join(dir, "agent"))
			check.NoError(t, err)
			defer listener.Close()
			go sshtest.Serve(listener, func(conn net.Conn) {
				keys := agent.NewKeyring()
				if c.inAgent || c.inKeychain && ran() != "" {
					_ = keys.Add(agent.AddedKey{PrivateKey: u.bastion.Key.Private})
				}
				_ = agent.ServeAgent(keys, conn)
			})
			u.Setenv("PATH="+u.Path("bin"), "SSH_AUTH_SOCK="+listener.Addr().String())

			if c.wantTunnel {
				u.mustSignIn()
			} else {
				u.WantFailure(u.signIn(), 6, "has a passphrase", "ssh-add")
			}
			if got := ran(); c.wantLoad && got != "--apple-load-keychain "+listener.Addr().String() || !c.wantLoad && got != "" {
				t.Errorf("ssh-add ran as %q", got)
			}
		})
	}
}
