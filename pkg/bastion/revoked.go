package bastion

import (
	"bytes"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/textfile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// readRevoked reads a list of public keys. Like ssh, it fails rather than pass
// over a file or a line that it cannot read.
func readRevoked(file string) ([]knownKey, error) {
	data, err := safefile.Read(file, maxKnownHosts)
	if err != nil {
		return nil, err
	}
	return parseRevoked(data, file)
}

func parseRevoked(data []byte, file string) ([]knownKey, error) {
	const remedy = "list the revoked host keys as text, one public key to a line"
	if bytes.HasPrefix(data, []byte("SSHKRL\n")) {
		return nil, token.ErrConfig.Errorf("%s is a binary key revocation list, which is not supported", file).WithRemedy(remedy)
	}
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, token.ErrConfig.Errorf("%s: %w", file, err).WithRemedy(remedy)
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
