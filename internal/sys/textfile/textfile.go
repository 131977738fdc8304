// Package textfile reads text however an editor or a shell has encoded it.
package textfile

import (
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
)

// Read is [safefile.Read] followed by [Decode].
func Read(path string, limit int64) (string, error) {
	data, err := safefile.Read(path, limit)
	if err != nil {
		return "", err
	}
	return Decode(data)
}

// Decode drops a byte order mark, and converts the UTF-16 that Windows
// PowerShell writes. Other bytes pass through, so that a comment in a legacy
// encoding does no harm.
func Decode(data []byte) (string, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return string(text), err
}
