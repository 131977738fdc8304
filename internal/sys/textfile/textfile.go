// Package textfile reads text however an editor or a shell has encoded it.
package textfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"unicode/utf16"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Read is [safefile.Read] followed by [Decode].
func Read(path string, limit int64) (string, error) {
	data, err := safefile.Read(path, limit)
	if err != nil {
		return "", err
	}
	text, err := Decode(data)
	if err != nil {
		return "", token.ErrConfig.Errorf("%s: %w", path, err).WithRemedy("save the file as UTF-8")
	}
	return text, nil
}

// Decode drops a byte order mark, and converts the UTF-16 that Windows
// PowerShell writes. Other bytes pass through, so that a comment in a legacy
// encoding does no harm.
func Decode(data []byte) (string, error) {
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}):
		return decodeUTF16(data[2:], binary.LittleEndian)
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}):
		return decodeUTF16(data[2:], binary.BigEndian)
	case bytes.IndexByte(data, 0) >= 0:
		return "", errNotText()
	}
	return string(bytes.TrimPrefix(data, []byte("\uFEFF"))), nil
}

func decodeUTF16(data []byte, order binary.ByteOrder) (string, error) {
	if len(data)%2 != 0 {
		return "", errNotText()
	}
	units := make([]uint16, len(data)/2)
	for i := range units {
		if units[i] = order.Uint16(data[2*i:]); units[i] == 0 {
			return "", errNotText()
		}
	}
	return string(utf16.Decode(units)), nil
}

func errNotText() error {
	return errors.New("not text in UTF-8, or in UTF-16 with a byte order mark")
}
