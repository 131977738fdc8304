package bastion

import (
	"errors"
	"io/fs"

	"golang.org/x/crypto/ssh"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const maxKeyFile = 1 << 20

// An identity is what a key file holds.
type identity struct {
	public ssh.PublicKey // nil if not even that can be read
	signer ssh.Signer    // nil if only an agent can sign
	err    error         // the reason that signer is nil
}

// readIdentity reports false if there is no such file.
func readIdentity(file string) (identity, bool) {
	text, err := safefile.ReadText(file, maxKeyFile)
	id := identity{err: err}
	if err == nil {
		id = parseIdentity(file, text)
	}
	if id.public == nil {
		id.public = readPublic(file + ".pub")
	}
	return id, id.public != nil || !errors.Is(err, fs.ErrNotExist)
}

func parseIdentity(file, text string) identity {
	var id identity
	signer, err := ssh.ParsePrivateKey([]byte(safefile.Unindent(text)))
	if err == nil {
		id.signer, id.public = signer, signer.PublicKey()
		return id
	}
	if locked, ok := errors.AsType[*ssh.PassphraseMissingError](err); ok {
		id.public = locked.PublicKey
		id.err = token.ErrTunnel.Errorf("the key %s has a passphrase, and no SSH agent holds it", file).
			WithRemedy("start an agent if there is none, and run: %s", shellword.Command{Args: []string{"ssh-add", file}})
		return id
	}
	if id.public, _, _, _, err = ssh.ParseAuthorizedKey([]byte(text)); err == nil {
		id.err = token.ErrTunnel.Errorf("%s is a public key, and no SSH agent holds its private key", file).
			WithRemedy("name the private key, or add it to the agent")
		return id
	}
	id.err = token.ErrTunnel.Errorf("%s is not a private key that can be used directly", file).
		WithRemedy("give a whole key in OpenSSH or PEM format; add a hardware key to the agent with ssh-add")
	return id
}

// readPublic returns the public key or certificate in file, or nil.
func readPublic(file string) ssh.PublicKey {
	text, err := safefile.ReadText(file, maxKeyFile)
	if err != nil {
		return nil
	}
	key, _, _, _, _ := ssh.ParseAuthorizedKey([]byte(text))
	return key
}
