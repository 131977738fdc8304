package tunnel_test

import (
	"encoding/base64"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/sshtest"
)

// shortTimeout is for failures that need a timeout. It leaves a loaded
// machine time to get that far.
const shortTimeout = "--timeout=8s"

func TestTunnelFailuresAreExit6WithTheirOwnCauseAndRemedy(t *testing.T) {
	for _, tt := range []struct {
		name          string
		options       sshtest.Options
		setUp         func(t *testing.T, u *user) (flags []string)
		cause, remedy string
	}{
		{
			name: "bastion is down", cause: "cannot reach the bastion", remedy: "check its name and port",
			setUp: func(t *testing.T, _ *user) []string { return []string{"--bastion", "dev@" + sshtest.FreeAddr(t)} },
		}, {
			name: "bastion is silent", cause: "no answer from the bastion", remedy: "firewall",
			setUp: func(t *testing.T, _ *user) []string {
				return []string{"--bastion", "dev@" + sshtest.StartServer(t, sshtest.Silent), shortTimeout}
			},
		}, {
			name: "key is refused", cause: "refused the key for the user dev", remedy: "authorized there and needs no second factor; --ssh-key picks",
			setUp: func(t *testing.T, u *user) []string {
				return []string{"--ssh-key", u.Write("other", sshtest.NewKey(t).PEM(t, ""))}
			},
		}, {
			name: "key has a passphrase and there is no agent", cause: "has a passphrase", remedy: "ssh-add",
			setUp: func(t *testing.T, u *user) []string {
				u.Write(".ssh/id_ed25519", u.bastion.Key.PEM(t, "passphrase"))
				return nil
			},
		}, {
			name: "host key is unknown", cause: "is unknown", remedy: "KUBE_CLOUD_AUTH_SSH_ACCEPT_NEW=true, or pin it with --ssh-host-key SHA256:",
			setUp: func(_ *testing.T, u *user) []string { return []string{"--ssh-known-hosts", u.Path("missing")} },
		}, {
			name: "host key cannot be recorded", cause: "cannot record", remedy: "--ssh-known-hosts, or pin the key with --ssh-host-key SHA256:",
			setUp: func(_ *testing.T, u *user) []string {
				return []string{"--ssh-accept-new", "--ssh-known-hosts", u.Write("file", "") + "/known_hosts"}
			},
		}, {
			name: "host key has changed", cause: "has changed", remedy: "replace that line",
			setUp: func(t *testing.T, u *user) []string {
				u.Write(".ssh/known_hosts", u.bastion.KnownHostsLine(sshtest.NewKey(t).PublicKey()))
				return []string{"--ssh-accept-new"}
			},
		}, {
			name: "host key is not the pinned one", cause: "not the pinned", remedy: "pin it instead",
			setUp: func(*testing.T, *user) []string {
				return []string{"--ssh-host-key", "SHA256:" + strings.Repeat("A", 43)}
			},
		}, {
			name: "forwarding is forbidden", cause: "forbids forwarding to " + target, remedy: "AllowTcpForwarding",
			options: sshtest.Options{Forbid: true},
			setUp:   func(*testing.T, *user) []string { return nil },
		}, {
			name: "bastion cannot find the API server", cause: "cannot reach gone.test:443", remedy: "security groups",
			setUp: func(*testing.T, *user) []string { return []string{"--server", "https://gone.test"} },
		}, {
			name: "API server ignores the bastion", cause: "got no answer from " + target, remedy: "security groups",
			options: sshtest.Options{Routes: map[string]string{target: sshtest.BlackHole}},
			setUp:   func(*testing.T, *user) []string { return []string{shortTimeout} },
		}, {
			name: "a web server holds the port", cause: "is held by another program", remedy: "choose another port",
			setUp: func(t *testing.T, _ *user) []string {
				web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "{}") }))
				t.Cleanup(web.Close)
				return []string{"--proxy-url", web.URL}
			},
		}, {
			name: "a silent program holds the port", cause: "is held by a program that does not answer", remedy: "choose another port",
			setUp: func(t *testing.T, _ *user) []string {
				return []string{"--proxy-url", "http://" + sshtest.StartServer(t, sshtest.Silent), shortTimeout}
			},
		}, {
			name: "a program that hangs up holds the port", cause: "is held by a program that hangs up", remedy: "choose another port",
			setUp: func(t *testing.T, _ *user) []string {
				return []string{"--proxy-url", "http://" + sshtest.StartServer(t, func(net.Conn) {})}
			},
		},
	} {
		t.Run(tt.name, func(t *testing.T) {
			u := newUser(t, tt.options)
			result := u.signIn(tt.setUp(t, u)...)
			u.WantFailure(result, 6, tt.cause, tt.remedy)
			if lines := strings.Count(result.Stderr, "\n") - strings.Count(result.Stderr, "waiting for the tunnel"); lines != 2 {
				t.Errorf("%d lines on stderr: %s", lines, result.Stderr)
			}
			if left := u.tunnels("list"); len(left) != 0 {
				t.Errorf("a tunnel that does not work keeps its port: %+v", left)
			}
		})
	}
}

func TestAKeyInPlaceOfItsPathIsNotRepeated(t *testing.T) {
	u := newUser(t, sshtest.Options{})
	key := u.bastion.Key.PEM(t, "")
	for _, value := range []string{key, strings.ReplaceAll(key, "\n", " "), base64.StdEncoding.EncodeToString([]byte(key))} {
		for _, name := range []string{"KEY", "KNOWN_HOSTS", "CONFIG"} {
			result := u.With("KUBE_CLOUD_AUTH_SSH_" + name + "=" + value).Run(u.args("-v")...)
			u.WantFailure(result, 2, "takes a file's path", "save them to a file")
			if strings.Contains(result.Stderr, value[40:60]) {
				t.Errorf("the key is on stderr: %s", result.Stderr)
			}
		}
	}
}

func TestBadFlagsAreExit2(t *testing.T) {
	u := newUser(t, sshtest.Options{})
	for flag, cause := range map[string]string{
		"--proxy-url=http://0.0.0.0:" + u.port():        "is not on loopback",
		"--proxy-url=http://proxy.test:3128":            "is not on loopback",
		"--proxy-url=socks5://" + u.proxy:               "must be plain http",
		"--proxy-url=":                                  "provideClusterInfo",
		"--server=":                                     "provideClusterInfo",
		"--server=" + target:                            "not an https URL",
		"--bastion=-oProxyCommand=x":                    `cannot start with "-"`,
		"--bastion=dev@-v":                              `cannot start with "-"`,
		"--bastion=jump;id":                             "not of the form",
		"--tunnel-idle-timeout=1s":                      "could exit before its client connects",
		"--tunnel-idle-timeout=0":                       "want a length of time",
		"--ssh-host-key=nonsense":                       "neither a public key nor",
		"--ssh-key=" + u.Path("missing"):                "--ssh-key: cannot read",
		"--ssh-config=" + u.Write("config", "Host *\n"): "needs OpenSSH",
	} {
		u.WantFailure(u.signIn(flag), 2, cause)
	}
	if n := u.bastion.Connections.Load(); n != 0 {
		t.Errorf("%d connections to the bastion", n)
	}
	for _, args := range [][]string{{"stop"}, {"stop", "1", "--all"}, {"stop", "0"}, {"stop", "http"}, {"list", "x"}, {"start"}, {"keys"}} {
		u.WantFailure(u.Run(append([]string{"tunnel"}, args...)...), 2)
	}
}
