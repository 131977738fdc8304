package bastion

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/crypto/ssh"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A pin is the one key that a server may have, unless it is zero.
type pin struct {
	fingerprint string
	keyType     string // unknown if only the fingerprint was given
}

func parsePin(text string) (pin, error) {
	if text == "" {
		return pin{}, nil
	}
	text = strings.TrimSpace(text)
	if digest, ok := strings.CutPrefix(strings.TrimRight(text, "="), "SHA256:"); ok {
		if raw, err := base64.RawStdEncoding.DecodeString(digest); err == nil && len(raw) == sha256.Size {
			return pin{fingerprint: "SHA256:" + digest}, nil
		}
	} else if key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(text)); err == nil {
		key = plainKey(key)
		return pin{fingerprint: ssh.FingerprintSHA256(key), keyType: key.Type()}, nil
	}
	// The text is left out: it may be a private key, pasted by mistake.
	return pin{}, token.ErrConfig.Errorf("the pinned host key is neither a public key nor a SHA256 fingerprint").
		WithRemedy(`write it as "ssh-ed25519 AAAA..." or "SHA256:..."`)
}

// A hostKeyChecker verifies one server's key, for one connection.
type hostKeyChecker struct {
	host *hop
	log  *slog.Logger

	known   []knownKey
	anyPort []knownKey // for the name alone, which ssh also accepts on any port
	revoked []knownKey // from RevokedHostKeys

	accepted atomic.Value // the key's fingerprint
}

func newHostKeyChecker(h *hop, log *slog.Logger) (*hostKeyChecker, error) {
	c := &hostKeyChecker{host: h, log: log}
	if h.RevokedHostKeys != "" {
		text, err := safefile.ReadText(h.RevokedHostKeys, maxKnownHosts)
		if err == nil {
			c.revoked, err = parseRevoked(text, h.RevokedHostKeys)
		}
		if err != nil {
			return nil, token.ErrTunnel.Errorf("cannot tell whether the host key of %s is revoked: %w", h, err)
		}
	}
	if h.HostKey != "" {
		return c, nil
	}
	for _, file := range h.KnownHosts {
		text, err := safefile.ReadText(file, maxKnownHosts)
		if strings.Contains(text, "\x00") { // or every host would count as new
			err = token.ErrConfig.Errorf("%s is not text", file).WithRemedy("save the file as UTF-8")
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, token.ErrTunnel.Errorf("cannot check the host key of %s: %w", h, err)
		}
		c.known = append(c.known, findKnown(text, file, h.knownName)...)
		c.anyPort = append(c.anyPort, findKnown(text, file, h.principal)...)
	}
	return c, nil
}

// algorithms puts first the kinds of key that can be verified. A server has
// several keys and shows only one, and any other would look like a change.
func (c *hostKeyChecker) algorithms() []string {
	all := []string{
		ssh.KeyAlgoED25519, ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA521,
		ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256,
		ssh.CertAlgoED25519v01, ssh.CertAlgoECDSA256v01, ssh.CertAlgoECDSA384v01, ssh.CertAlgoECDSA521v01,
		ssh.CertAlgoRSASHA512v01, ssh.CertAlgoRSASHA256v01,
	}
	rank := func(algorithm string) int {
		switch {
		case signsWith(c.host.pin.keyType, algorithm), canVerify(c.known, algorithm):
			return 0
		case canVerify(c.anyPort, algorithm):
			return 1
		}
		return 2
	}
	slices.SortStableFunc(all, func(a, b string) int { return rank(a) - rank(b) })
	return all
}

func canVerify(known []knownKey, algorithm string) bool {
	return slices.ContainsFunc(known, func(k knownKey) bool {
		if k.marker == markAuthority {
			return strings.Contains(algorithm, "-cert-")
		}
		return k.marker == "" && k.key != nil && signsWith(k.key.Type(), algorithm)
	})
}

func signsWith(keyType, algorithm string) bool {
	if algorithm == ssh.KeyAlgoRSASHA512 || algorithm == ssh.KeyAlgoRSASHA256 {
		return keyType == ssh.KeyAlgoRSA
	}
	return keyType == algorithm
}

// check runs at every key exchange. Later ones need only show the same key,
// whose certificate may have expired meanwhile.
func (c *hostKeyChecker) check(_ string, _ net.Addr, shown ssh.PublicKey) error {
	key := plainKey(shown)
	fingerprint := ssh.FingerprintSHA256(key)
	if accepted := c.accepted.Load(); accepted == fingerprint {
		return nil
	} else if accepted != nil {
		return errors.New("the host key changed during the connection")
	}
	for _, k := range slices.Concat(c.revoked, c.known, c.anyPort) {
		if k.revokes(shown) {
			return token.ErrTunnel.Errorf("the host key of %s is revoked by %s:%d", c.host, k.file, k.line).
				WithRemedy("this may be an attack; ask its owner")
		}
	}
	if c.host.HostKey == "" {
		if err := c.checkKnown(shown); err != nil {
			return err
		}
	} else if fingerprint != c.host.pin.fingerprint {
		return token.ErrTunnel.Errorf("the host key of %s is %s, not the pinned %s", c.host, describe(key), c.host.pin.fingerprint).
			WithRemedy("this may be an attack; if its owner confirms that %s key, pin it instead", key.Type())
	}
	c.accepted.Store(fingerprint)
	return nil
}

func (c *hostKeyChecker) checkKnown(shown ssh.PublicKey) error {
	key, cert := plainKey(shown), asCertificate(shown)
	// As in ssh, lines that name the port overrule those that do not.
	entries := withoutRevoked(c.known)
	expected := len(entries) > 0
	if !slices.ContainsFunc(entries, func(k knownKey) bool { return k.marker == "" }) {
		entries = withoutRevoked(slices.Concat(c.known, c.anyPort))
	}

	var badCert error
	for _, k := range entries {
		switch {
		case k.marker == "" && sameKey(k.key, key):
			return nil
		case k.marker == markAuthority && cert != nil && cert.CertType == ssh.HostCert && sameKey(k.key, cert.SignatureKey):
			if badCert = checkCertificate(cert, c.host.principal); badCert == nil {
				return nil
			}
		}
	}
	switch {
	case badCert != nil:
		return token.ErrTunnel.Errorf("the host certificate of %s is not valid: %s", c.host, excerpt(badCert.Error())).
			WithRemedy("check this machine's clock, and ask its owner for a certificate that names %s", c.host.principal)
	case expected:
		return c.errUnexpected(key, entries)
	}
	return c.checkUnknown(key)
}

// checkCertificate follows ssh where CheckCert does not: it refuses an
// authority's SHA-1 signature, and allows wildcards in a principal.
func checkCertificate(cert *ssh.Certificate, name string) error {
	if format := cert.Signature.Format; format == ssh.KeyAlgoRSA || format == "ssh-dss" {
		return errors.New("it is signed with SHA-1")
	}
	if i := slices.IndexFunc(cert.ValidPrincipals, func(p string) bool { return matchWildcards(p, name) }); i >= 0 {
		name = cert.ValidPrincipals[i]
	}
	return new(ssh.CertChecker).CheckCert(name, cert)
}

func withoutRevoked(known []knownKey) []knownKey {
	return slices.DeleteFunc(slices.Clone(known), func(k knownKey) bool { return k.marker == markRevoked })
}

func (c *hostKeyChecker) errUnexpected(key ssh.PublicKey, entries []knownKey) error {
	k := entries[max(0, slices.IndexFunc(entries, func(k knownKey) bool { return k.marker == "" }))]
	switch {
	case k.key == nil:
		return token.ErrTunnel.Errorf("the key for %s at %s:%d is damaged", c.host, k.file, k.line).
			WithRemedy("repair or remove that line")
	case k.marker == markAuthority:
		return token.ErrTunnel.Errorf("the host key of %s, %s, is not certified by the authority at %s:%d", c.host, describe(key), k.file, k.line).
			WithRemedy("this may be an attack; if its owner confirms that key, pin it with Host.HostKey")
	}
	return token.ErrTunnel.Errorf("the host key of %s has changed: it is %s, unlike %s:%d", c.host, describe(key), k.file, k.line).
		WithRemedy("this may be an attack; if its owner confirms that key, replace that line")
}

func (c *hostKeyChecker) checkUnknown(key ssh.PublicKey) error {
	file := c.host.KnownHosts[0]
	if !c.host.AcceptNew {
		return token.ErrTunnel.Errorf("the host key of %s is unknown: %s is not in %s", c.host, describe(key), file).
			WithRemedy("if that is its key, trust it on first use with Host.AcceptNew, or pin it with Host.HostKey %s", ssh.FingerprintSHA256(key))
	}
	if err := addKnown(file, c.host.knownName, key); err != nil {
		return token.ErrTunnel.Errorf("cannot record the new host key of %s in %s: %w", c.host, file, err).
			WithRemedy("name a file that can be written with Host.KnownHosts, or pin the key with Host.HostKey %s", ssh.FingerprintSHA256(key))
	}
	c.log.Warn(fmt.Sprintf("trusting %s on first use", c.host), "key", describe(key), "file", file)
	return nil
}

// plainKey returns the key that a certificate is for, and any other key as it is.
func plainKey(key ssh.PublicKey) ssh.PublicKey {
	if cert := asCertificate(key); cert != nil {
		return cert.Key
	}
	return key
}

// asCertificate parses key again, because an agent's keys have a type of their own.
func asCertificate(key ssh.PublicKey) *ssh.Certificate {
	if key == nil {
		return nil
	}
	parsed, _ := ssh.ParsePublicKey(key.Marshal())
	cert, _ := parsed.(*ssh.Certificate)
	return cert
}

func sameKey(a, b ssh.PublicKey) bool {
	return a != nil && b != nil && bytes.Equal(a.Marshal(), b.Marshal())
}

func describe(key ssh.PublicKey) string { return key.Type() + " " + ssh.FingerprintSHA256(key) }

// The knownhosts package of x/crypto is not used to read these files. It lets an
// authority's key count as a host's, never matches a wildcard on a port other than 22,
// and loses the first line after a byte order mark.

const (
	maxKnownHosts = 32 << 20

	markAuthority = "@cert-authority"
	markRevoked   = "@revoked"
)

// A knownKey is a line of a known_hosts file.
type knownKey struct {
	marker string
	key    ssh.PublicKey // nil if the line is damaged
	file   string
	line   int
}

// revokes reports whether k revokes the key that a server has shown, or its
// authority. A revoked certificate stands for its key.
func (k knownKey) revokes(shown ssh.PublicKey) bool {
	if k.marker != markRevoked {
		return false
	}
	revoked, cert := plainKey(k.key), asCertificate(shown)
	return sameKey(revoked, plainKey(shown)) || cert != nil && sameKey(revoked, cert.SignatureKey)
}

// findKnown returns the lines of text that are about the named host.
func findKnown(text, file, name string) []knownKey {
	var found []knownKey
	for i, line := range strings.Split(text, "\n") {
		known := knownKey{file: file, line: i + 1}
		fields := strings.Fields(line)
		if len(fields) > 0 && (fields[0] == markAuthority || fields[0] == markRevoked) {
			known.marker, fields = fields[0], fields[1:]
		}
		if len(fields) == 0 || fields[0][0] == '#' || !matchHosts(fields[0], name) {
			continue
		}
		known.key = parseKey(fields[1:])
		found = append(found, known)
	}
	return found
}

// parseKey reads TYPE BASE64 [COMMENT], or returns nil. ssh.ParseAuthorizedKey
// would take a word before them, even a misplaced @revoked, for an option.
func parseKey(fields []string) ssh.PublicKey {
	if len(fields) < 2 {
		return nil
	}
	blob, err := base64.StdEncoding.DecodeString(fields[1])
	if err != nil {
		return nil
	}
	key, err := ssh.ParsePublicKey(blob)
	if err != nil || key.Type() != fields[0] && !signsWith(key.Type(), fields[0]) {
		return nil
	}
	return key
}

func matchHosts(patterns, name string) bool {
	if hashed, ok := strings.CutPrefix(patterns, "|1|"); ok {
		return matchHashed(hashed, name)
	}
	matched := false
	for pattern := range strings.SplitSeq(strings.ToLower(patterns), ",") {
		pattern, negated := strings.CutPrefix(pattern, "!")
		if matchWildcards(pattern, name) {
			if negated {
				return false
			}
			matched = true
		}
	}
	return matched
}

// matchWildcards gives a meaning to * and ? alone. It hides from path.Match the
// brackets around a host, and the slash that an alias may have.
func matchWildcards(pattern, name string) bool {
	pattern = strings.NewReplacer(`\`, `\\`, "[", `\[`, "/", "\x00").Replace(pattern)
	ok, _ := path.Match(pattern, strings.ReplaceAll(name, "/", "\x00"))
	return ok
}

func matchHashed(hashed, name string) bool {
	encodedSalt, digest, _ := strings.Cut(hashed, "|")
	salt, err := base64.StdEncoding.DecodeString(encodedSalt)
	if err != nil {
		return false
	}
	mac := hmac.New(sha1.New, salt)
	mac.Write([]byte(name))
	return base64.StdEncoding.EncodeToString(mac.Sum(nil)) == digest
}

// addKnown appends a line, as ssh does, so that writers do not undo each other.
func addKnown(file, name string, key ssh.PublicKey) error {
	if file == os.DevNull {
		return errors.New("it stores nothing, so any key would be accepted")
	}
	old, err := safefile.Read(file, maxKnownHosts)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if text := safefile.DecodeText(old); !strings.HasSuffix(string(old), text) {
		return errors.New("it is not in UTF-8")
	}
	line := fmt.Sprintf("%s %s", name, ssh.MarshalAuthorizedKey(key))
	if len(old) > 0 && old[len(old)-1] != '\n' {
		line = "\n" + line
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	f, err := os.OpenFile(file, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = f.WriteString(line)
	return errors.Join(err, f.Close())
}

// parseRevoked reads a list of public keys. Like ssh, it fails rather than skip a line.
func parseRevoked(text, file string) ([]knownKey, error) {
	var revoked []knownKey
	for i, line := range strings.Split(text, "\n") {
		fields := strings.Fields(line)
		if len(fields) == 0 || fields[0][0] == '#' {
			continue
		}
		key := parseKey(fields)
		if key == nil {
			return nil, token.ErrConfig.Errorf("%s:%d is not a public key (a binary key revocation list is not supported)", file, i+1).
				WithRemedy("list the revoked host keys as text, one public key to a line")
		}
		revoked = append(revoked, knownKey{marker: markRevoked, key: key, file: file, line: i + 1})
	}
	return revoked, nil
}
