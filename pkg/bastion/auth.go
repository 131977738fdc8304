package bastion

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// authKeys gathers the keys for one login, and records what [authKeys.loginError] reports.
type authKeys struct {
	host   *hop
	dialer *Dialer

	asked    bool
	offered  []ssh.Signer
	sources  []string
	unusable error // an expired certificate, or else the first named key that cannot be offered
	agentErr error
}

// load puts the keys that were named before the agent's others, because servers
// hang up after a few tries.
func (k *authKeys) load(ctx context.Context) []ssh.Signer {
	k.asked = true
	certFiles := slices.Clone(k.host.CertificateFiles)
	for _, file := range k.host.KeyFiles {
		certFiles = append(certFiles, strings.TrimSuffix(file, ".pub")+"-cert.pub")
	}
	var certs []*ssh.Certificate
	for _, file := range certFiles {
		if cert, ok := readPublic(file).(*ssh.Certificate); ok {
			certs = append(certs, cert)
		}
	}
	k.offer("the keys in memory", certs, k.host.Signers...)

	inAgent, loader := k.agentKeys(ctx), k.host.LoadAgent
	for _, file := range k.host.KeyFiles {
		signers, public, err := readIdentity(file)
		isNamed := func(s ssh.Signer) bool { return sameKey(plainKey(s.PublicKey()), plainKey(public)) }
		if errors.Is(err, errLocked) && len(loader) > 0 && k.host.Agent != "" && !slices.ContainsFunc(inAgent, isNamed) {
			k.dialer.waitingFor.Store(loader[0])
			env := environ.Env(k.dialer.cfg.Env).With("SSH_AUTH_SOCK=" + k.host.Agent)
			_, _ = child.Output(ctx, token.Helpers{}, env, loader) // the agent has the result
			inAgent, loader = k.agentKeys(ctx), nil
		}
		for _, signer := range inAgent {
			if isNamed(signer) {
				signers = append(signers, signer)
			}
		}
		if len(signers) == 0 && (public != nil || !errors.Is(err, fs.ErrNotExist)) {
			k.unusable = cmp.Or(k.unusable, err)
		}
		k.offer(file, certs, signers...)
	}
	if !k.host.IdentitiesOnly {
		k.offer("the agent's keys", certs, inAgent...)
	}
	return k.offered
}

func (k *authKeys) offer(source string, certs []*ssh.Certificate, signers ...ssh.Signer) {
	before := len(k.offered)
	for _, signer := range signers {
		for _, cert := range certs {
			// This fails unless cert is for that key.
			if certified, err := ssh.NewCertSigner(cert, signer); err == nil {
				k.add(certified)
			}
		}
		k.add(signer)
	}
	if len(k.offered) > before {
		k.sources = append(k.sources, source)
	}
}

func (k *authKeys) add(signer ssh.Signer) {
	if !slices.ContainsFunc(k.offered, func(s ssh.Signer) bool { return sameKey(s.PublicKey(), signer.PublicKey()) }) {
		k.offered = append(k.offered, signer)
	}
	if cert := asCertificate(signer.PublicKey()); cert != nil && cert.ValidBefore < uint64(time.Now().Unix()) {
		expiry := time.Unix(int64(cert.ValidBefore), 0).UTC().Format(time.RFC3339)
		k.unusable = token.ErrTunnel.Errorf("a certificate expired at %s", expiry).WithRemedy("renew the SSH certificate")
	}
}

// agentKeys skips an agent that cannot be reached, as ssh does. The keys work until ctx ends.
func (k *authKeys) agentKeys(ctx context.Context) []ssh.Signer {
	if k.host.Agent == "" {
		return nil
	}
	conn, err := dialAgent(ctx, k.host.Agent)
	if err != nil {
		k.agentErr = err
		return nil
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	signers, err := agent.NewClient(agentConn{conn, k}).Signers()
	k.agentErr = err
	return signers
}

func dialAgent(ctx context.Context, path string) (io.ReadWriteCloser, error) {
	if strings.HasPrefix(strings.ReplaceAll(path, "/", `\`), `\\.\pipe\`) {
		return os.OpenFile(path, os.O_RDWR, 0)
	}
	return new(net.Dialer).DialContext(ctx, "unix", path)
}

// An agentConn reports waits for the agent, which may need a touch or a
// confirmation. It has no Close, since the agent package would then read and
// write at once, which a Windows pipe does not allow.
type agentConn struct {
	io.ReadWriter
	keys *authKeys
}

func (c agentConn) Read(p []byte) (int, error) {
	c.keys.dialer.waitingFor.Store("the SSH agent at " + c.keys.host.Agent)
	n, err := c.ReadWriter.Read(p)
	if err == nil {
		c.keys.dialer.waitingFor.Store(c.keys.host.label)
	}
	return n, err
}

// loginError explains a login that failed with cause.
func (k *authKeys) loginError(cause error) error {
	h := k.host
	if !k.asked {
		return token.ErrTunnel.Errorf("%s does not let %s log in with a key: %s", h, h.User, excerpt(cause.Error())).
			WithRemedy("enable PubkeyAuthentication there; passwords and one-time codes are not supported")
	}
	var notes string
	if k.agentErr != nil {
		notes = "; the SSH agent is unreachable: " + excerpt(k.agentErr.Error())
	}
	outcome := "found no SSH key to offer " + h.label
	if len(k.offered) > 0 {
		outcome = fmt.Sprintf("%s refused the key for the user %s (tried %s)", h, h.User, strings.Join(k.sources, ", "))
	}
	switch {
	case k.unusable != nil:
		return token.ErrTunnel.Errorf("%s; %w%s", outcome, k.unusable, notes)
	case len(k.offered) == 0:
		return token.ErrTunnel.Errorf("%s%s", outcome, notes).
			WithRemedy("name a private key with Host.KeyFiles, put one in Host.Signers, or add it to an SSH agent")
	}
	// The package has no type for a refused key. Show any other error, such
	// as an agent that would not sign, or a server's limit on tries.
	if !strings.Contains(cause.Error(), "unable to authenticate") {
		notes += "; " + excerpt(cause.Error())
	}
	return token.ErrTunnel.Errorf("%s%s", outcome, notes).
		WithRemedy("check the user name, and that the key is authorized there and needs no second factor; Host.KeyFiles picks the key")
}

const maxKeyFile = 1 << 20

var errLocked = errors.New("has a passphrase, and no SSH agent holds it")

// readIdentity returns the private key in file, or the reason that only an agent can sign
// with it. Either way it returns the public key, if that can be read.
func readIdentity(file string) ([]ssh.Signer, ssh.PublicKey, error) {
	beside := readPublic(file + ".pub")
	text, err := safefile.ReadText(file, maxKeyFile)
	if err != nil {
		return nil, beside, err
	}
	signer, err := ssh.ParsePrivateKey([]byte(safefile.Unindent(text)))
	if err == nil {
		return []ssh.Signer{signer}, signer.PublicKey(), nil
	}
	if locked, ok := errors.AsType[*ssh.PassphraseMissingError](err); ok {
		public := cmp.Or(locked.PublicKey, beside) // the PEM format hides it too
		return nil, public, token.ErrTunnel.Errorf("the key %s %w", file, errLocked).
			WithRemedy("start an agent if there is none, and run: %s", shellword.Command{Args: []string{"ssh-add", file}})
	}
	if public := readPublic(file); public != nil {
		return nil, public, token.ErrTunnel.Errorf("%s is a public key, and no SSH agent holds its private key", file).
			WithRemedy("name the private key, or add it to the agent")
	}
	return nil, beside, token.ErrTunnel.Errorf("%s is not a private key that can be used directly", file).
		WithRemedy("give a whole key in OpenSSH or PEM format; add a hardware key to the agent with ssh-add")
}

// readPublic returns the public key or certificate in file, or nil.
func readPublic(file string) ssh.PublicKey {
	text, _ := safefile.ReadText(file, maxKeyFile) // if it fails, so does the parser
	key, _, _, _, _ := ssh.ParseAuthorizedKey([]byte(text))
	return key
}
