package safefile

import (
	"bytes"
	"sync"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ReadText is [Read] followed by [DecodeText].
func ReadText(path string, limit int64) (string, error) {
	data, err := Read(path, limit)
	if err != nil {
		return "", err
	}
	return DecodeText(data)
}

// DecodeText drops a byte order mark, and converts the UTF-16 that Windows
// PowerShell writes. Other bytes pass through, so that a comment in a legacy
// encoding does no harm.
func DecodeText(data []byte) (string, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return string(text), err
}

// Encoding returns the byte order mark that data starts with, if any, and a
// function that encodes more text in the same way.
func Encoding(data []byte) (mark []byte, encode func(text string) []byte) {
	for _, e := range []encoding.Encoding{unicode.UTF8, unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)} {
		encode := func(text string) []byte {
			encoded, _ := e.NewEncoder().Bytes([]byte(text)) // it replaces what it cannot encode
			return encoded
		}
		if mark := encode("\uFEFF"); bytes.HasPrefix(data, mark) {
			return mark, encode
		}
	}
	return nil, func(text string) []byte { return []byte(text) }
}

// A Memo keeps each file as it was first read, so that all that one command decides
// rests on the same bytes. It is safe for concurrent use. A nil Memo keeps nothing.
type Memo struct{ files sync.Map }

// ReadText is [ReadText] the first time for each path.
func (m *Memo) ReadText(path string, limit int64) (string, error) {
	if m == nil {
		return ReadText(path, limit)
	}
	read, _ := m.files.LoadOrStore(path, sync.OnceValues(func() (string, error) { return ReadText(path, limit) }))
	return read.(func() (string, error))()
}

// Forget has the files read again, as after a login.
func (m *Memo) Forget() {
	if m != nil {
		m.files.Clear()
	}
}
