package tunnel

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/bastion"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// NewSSHDialer returns a dialer for req's bastion that runs in this process. It
// reads the SSH config as [Ensure] does, and needs no server, proxy URL or Dir.
func NewSSHDialer(ctx context.Context, req Config) (*bastion.Dialer, error) {
	s, err := parseSSHSettings(req.Flags, req.Env)
	if err != nil {
		return nil, err
	}
	t, err := resolveSSH(ctx, s, req.Env)
	if err != nil {
		return nil, err
	}
	cfg := t.config()
	cfg.Env, cfg.Timeout, cfg.Logger = req.Env, req.Timeout, req.Logger
	return bastion.New(cfg)
}

// sshTransport is the [Transport] through an SSH server.
type sshTransport struct {
	Hosts              []sshHost // the nearest first, the bastion last
	KeyData            string    // a private key that every host is offered first
	ProxyCommand       []string
	Timeout, KeepAlive time.Duration
}

// An sshHost has the fields of [bastion.Host] that flags and the SSH config set.
type sshHost struct {
	Addr, User, Agent                      string
	HostKey, HostKeyAlias, RevokedHostKeys string
	KeyFiles, CertificateFiles, KnownHosts []string
	IdentitiesOnly, AcceptNew              bool
}

func (t *sshTransport) config() bastion.Config {
	signers, _ := parseKeyData(t.KeyData) // resolveSSH has checked it
	var hosts []bastion.Host
	for _, h := range t.Hosts {
		hosts = append(hosts, bastion.Host{
			Addr: h.Addr, User: h.User, Agent: h.Agent, IdentitiesOnly: h.IdentitiesOnly, AcceptNew: h.AcceptNew,
			HostKey: h.HostKey, HostKeyAlias: h.HostKeyAlias, RevokedHostKeys: h.RevokedHostKeys,
			KeyFiles: h.KeyFiles, CertificateFiles: h.CertificateFiles, KnownHosts: h.KnownHosts, Signers: signers,
		})
	}
	last := len(hosts) - 1
	return bastion.Config{Jumps: hosts[:last], Bastion: hosts[last], ProxyCommand: t.ProxyCommand, Timeout: t.Timeout, KeepAlive: t.KeepAlive}
}

// Prepare passes the environment on only for a proxy command, which may need the
// cloud's credentials.
func (t *sshTransport) Prepare(ctx context.Context, req Config) (env []string, err error) {
	t.Timeout = max(req.Timeout, httpx.DefaultTimeout)
	cfg := t.config()
	req.Logger.DebugContext(ctx, "starting a tunnel", "bastion", cfg.Bastion.User+"@"+cfg.Bastion.Addr,
		"jumps", len(cfg.Jumps), "proxyCommand", t.ProxyCommand != nil)
	if t.ProxyCommand != nil {
		env = req.Env.With("KUBERNETES_EXEC_INFO=")
	}
	_, err = bastion.New(cfg) // here a bad setting is still a token.ErrConfig
	return env, err
}

func (*sshTransport) Abort(Config) {}

func (t *sshTransport) Open() (Dialer, error) { return bastion.New(t.config()) }

// Describe compares files by their contents, so a copy of a key is the same key.
func (t *sshTransport) Describe() []setting {
	all := []setting{{"ProxyCommand", token.NewKey(t.ProxyCommand...).String()}}
	for i, h := range t.Hosts {
		for _, s := range []setting{
			{"SSH user", h.User},
			{"bastion address", strings.ToLower(h.Addr)},
			{"SSH key", contentsDigest(t.KeyData, h.KeyFiles...)},
			{"SSH certificate", contentsDigest("", h.CertificateFiles...)},
			{"trusted host keys", cmp.Or(fingerprint(h.HostKey), contentsDigest("", h.KnownHosts...))},
			{"HostKeyAlias", h.HostKeyAlias},
			{"RevokedHostKeys", contentsDigest("", h.RevokedHostKeys)},
		} {
			if i < len(t.Hosts)-1 {
				s.name = "jump hosts"
			}
			all = append(all, s)
		}
	}
	return all
}

// parseKeyData returns no signer for no text. Its errors never quote the text.
func parseKeyData(data string) ([]ssh.Signer, error) {
	if data == "" {
		return nil, nil
	}
	text, _ := safefile.DecodeText([]byte(data)) // if it fails, so does the parser
	signer, err := ssh.ParsePrivateKey([]byte(safefile.Unindent(text)))
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked {
		return nil, token.ErrConfig.Errorf("the key in %s has a passphrase", environ.SSHKeyData).
			WithRemedy("use a key that has none, or add this one to an SSH agent and unset the variable")
	}
	if err != nil {
		return nil, token.ErrConfig.Errorf("%s does not hold a private key", environ.SSHKeyData).
			WithRemedy("set it to the whole text of a key in OpenSSH or PEM format, with its line breaks; for a file, use --ssh-key")
	}
	return []ssh.Signer{signer}, nil
}

// fingerprint takes a key or its fingerprint.
func fingerprint(pin string) string {
	if key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(pin)); err == nil {
		return ssh.FingerprintSHA256(key)
	}
	return strings.TrimSpace(pin)
}

// contentsDigest covers text and the files' contents. It ignores order, repeats,
// and what is empty or missing.
func contentsDigest(text string, files ...string) string {
	var sums []string
	add := func(data []byte) {
		if sum := sha256.Sum256(data); len(data) > 0 {
			sums = append(sums, string(sum[:]))
		}
	}
	add([]byte(text))
	for _, file := range files {
		data, _ := safefile.Read(file, maxSSHFile)
		add(data)
	}
	slices.Sort(sums)
	return token.NewKey(slices.Compact(sums)...).String()
}
