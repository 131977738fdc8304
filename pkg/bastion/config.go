// Package bastion dials through an SSH server, and stays connected to it.
//
// A [Dialer] connects at first use and carries every stream on that one
// connection. When the connection drops or stops answering, it is closed, and the
// next dial makes a new one. Host keys are always checked.
//
// Give a Kubernetes client a [Proxy] rather than [Dialer.DialContext]: exec,
// attach and port-forward ignore a rest.Config's Dial, but honour its Proxy.
//
// The package reads only the files that a [Config] names, and never the user's
// ssh_config. It starts only the programs that a Config names.
package bastion

import (
	"cmp"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/connectproxy"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A Config says how to reach a bastion.
type Config struct {
	// Bastion is the server that opens connections to the targets.
	Bastion Host

	// Jumps are the servers on the way to Bastion, the nearest first.
	Jumps []Host

	// ProxyCommand is a program and its arguments. If it is set, its input and
	// output take the place of a TCP connection to the first server. No shell is
	// involved, and nothing in it is expanded.
	ProxyCommand []string

	// Env is the environment of ProxyCommand and of [Host.LoadAgent]. Nil means the process's.
	Env []string

	// Timeout bounds one dial, connecting included. Zero means 30 seconds.
	Timeout time.Duration

	// Logger receives connections and losses at Debug, and newly trusted host keys
	// at Warn. Nil discards them.
	Logger *slog.Logger
}

// A Host is an SSH server, the keys to offer it, and how to verify its host key.
// Its files are read again for each connection, so they may be rotated.
type Host struct {
	// Addr is HOST or HOST:PORT. The default port is 22.
	Addr string

	// User is the name to log in under.
	User string

	// Signers are keys held in memory, as made by [ssh.ParsePrivateKey] or
	// [ssh.NewCertSigner]. They are offered first.
	Signers []ssh.Signer

	// KeyFiles are private keys, of which missing ones are skipped. A key that has
	// a passphrase, or is named by its public key file, is used through Agent.
	KeyFiles []string

	// CertificateFiles are offered with the keys that they certify. So is
	// FILE-cert.pub, for each of KeyFiles.
	CertificateFiles []string

	// Agent is the socket of an SSH agent, as in SSH_AUTH_SOCK, or its named pipe
	// on Windows. Empty means none.
	Agent string

	// LoadAgent is a program and its arguments that add keys to Agent without a prompt.
	// It is run if one of KeyFiles has a passphrase, and the agent does not hold it.
	LoadAgent []string

	// IdentitiesOnly leaves out those of the agent's keys that are not in KeyFiles.
	IdentitiesOnly bool

	// HostKey pins the server's key: "ssh-ed25519 AAAA...", or its fingerprint,
	// "SHA256:...". With it, KnownHosts is not read.
	HostKey string

	// KnownHosts are files in OpenSSH's known_hosts format, of which missing ones
	// are skipped. Either they or HostKey are required.
	KnownHosts []string

	// RevokedHostKeys is a file of public keys, one to a line, that are refused as
	// the server's key or its authority, whatever HostKey and KnownHosts say. If it
	// is missing, damaged or a binary revocation list, every key is refused.
	RevokedHostKeys string

	// HostKeyAlias is the name to look for in KnownHosts, if not Addr.
	HostKeyAlias string

	// AcceptNew trusts a server that is in none of KnownHosts, and adds it to the
	// first. A key that has changed is refused even so.
	AcceptNew bool
}

// A hop is a Host that has been checked.
type hop struct {
	Host
	pin
	role      string
	label     string // names the server in errors
	principal string // its name in a host certificate
	knownName string // its name in known_hosts
}

func newHop(h Host, role string) (*hop, error) {
	name, port, err := net.SplitHostPort(h.Addr)
	if err != nil {
		name, port = strings.Trim(h.Addr, "[]"), "22"
	}
	specialInKnownHosts := func(r rune) bool { return r <= ' ' || strings.ContainsRune("*?!,|#@", r) }
	switch {
	case name == "" || !connectproxy.ValidPort(port) || strings.ContainsFunc(name+h.HostKeyAlias, specialInKnownHosts):
		return nil, token.ErrConfig.Errorf("%q is not a valid address for a %s", h.Addr, role).
			WithRemedy("write it as HOST or HOST:PORT")
	case h.User == "":
		return nil, token.ErrConfig.Errorf("no user name for the %s %s", role, h.Addr).
			WithRemedy("give the name to log in under")
	case h.HostKey == "" && len(h.KnownHosts) == 0:
		return nil, token.ErrConfig.Errorf("nothing to check the host key of the %s %s against", role, h.Addr).
			WithRemedy("pin its key with Host.HostKey, or name a known_hosts file with Host.KnownHosts")
	}
	h.Addr = net.JoinHostPort(name, port)
	checked := &hop{Host: h, role: role, label: "the " + role + " " + h.Addr, principal: strings.ToLower(cmp.Or(h.HostKeyAlias, name))}
	checked.knownName = checked.principal
	if port != "22" && h.HostKeyAlias == "" {
		checked.knownName = "[" + checked.principal + "]:" + port
	}
	checked.pin, err = parsePin(h.HostKey)
	return checked, err
}

func (h *hop) Format(f fmt.State, _ rune) { _, _ = fmt.Fprint(f, h.label) }

// Format prints the user and the address, and never a key.
func (h Host) Format(f fmt.State, _ rune) { _, _ = fmt.Fprintf(f, "%s@%s", h.User, h.Addr) }

// Format prints the servers. It leaves out Env and ProxyCommand, which may hold secrets.
func (c Config) Format(f fmt.State, _ rune) {
	_, _ = fmt.Fprintf(f, "bastion.Config{Bastion: %v, Jumps: %v}", c.Bastion, c.Jumps)
}

// LogValue logs what [Config.Format] prints.
func (c Config) LogValue() slog.Value { return slog.StringValue(fmt.Sprint(c)) }

// Format prints the servers, as [Config.Format] does.
func (d *Dialer) Format(f fmt.State, _ rune) { _, _ = fmt.Fprintf(f, "bastion.Dialer%v", d.hops) }

// Format prints the proxy's address, without its password.
func (p *Proxy) Format(f fmt.State, _ rune) { _, _ = fmt.Fprintf(f, "bastion.Proxy{%s}", p.url.Host) }
