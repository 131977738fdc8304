package bastion

import (
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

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
	number := 0
	for line := range strings.Lines(text) {
		number++
		known := knownKey{file: file, line: number}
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
	const remedy = "list the revoked host keys as text, one public key to a line"
	if strings.HasPrefix(text, "SSHKRL\n") {
		return nil, token.ErrConfig.Errorf("%s is a binary key revocation list, which is not supported", file).WithRemedy(remedy)
	}
	var revoked []knownKey
	for i, line := range strings.Split(text, "\n") {
		fields := strings.Fields(line)
		if len(fields) == 0 || fields[0][0] == '#' {
			continue
		}
		key := parseKey(fields)
		if key == nil {
			return nil, token.ErrConfig.Errorf("%s:%d is not a public key", file, i+1).WithRemedy(remedy)
		}
		revoked = append(revoked, knownKey{marker: markRevoked, key: key, file: file, line: i + 1})
	}
	return revoked, nil
}
