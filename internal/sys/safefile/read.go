// Package safefile provides size-limited reads, atomic writes, private directories and locks.
package safefile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Read returns the contents of a regular file of at most limit bytes. Its errors
// are of kind [token.ErrConfig]; a missing file also matches [fs.ErrNotExist].
func Read(path string, limit int64) ([]byte, error) {
	var f *os.File
	err := retryOnWindows(func() (err error) {
		// Without O_NONBLOCK, opening a pipe would wait for a writer forever.
		f, err = os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		return err
	})
	if err != nil {
		return nil, unreadable(path, err)
	}
	defer f.Close()

	info, err := f.Stat()
	switch {
	case err != nil:
		return nil, unreadable(path, err)
	case !info.Mode().IsRegular() && path != os.DevNull:
		return nil, token.ErrConfig.Errorf("%s is not a regular file", path).
			WithRemedy("give the path of a file, not of a directory, pipe or device")
	}
	return ReadAll(f, path, limit)
}

// ReadAll reads r to its end, and refuses more than limit bytes. Errors call it name.
func ReadAll(r io.Reader, name string, limit int64) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	if err != nil {
		return nil, unreadable(name, err)
	}
	if int64(len(data)) > limit {
		return nil, TooLarge(name, limit)
	}
	return data, nil
}

func unreadable(name string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if errors.Is(err, syscall.ENOTDIR) { // as with HOME=/dev/null
		err = fs.ErrNotExist
	}
	return token.ErrConfig.Errorf("cannot read %s: %w", name, err).
		WithRemedy("check the path and its permissions")
}

// TooLarge is the error for an input past its limit.
func TooLarge(name string, limit int64) error {
	return token.ErrConfig.Errorf("%s is larger than the limit of %s", name, FormatSize(limit)).WithRemedy("check that it is the input you meant")
}

// FormatSize writes a size limit in the largest unit that divides it.
func FormatSize(n int64) string {
	switch {
	case n%(1<<20) == 0:
		return fmt.Sprintf("%d MiB", n>>20)
	case n%(1<<10) == 0:
		return fmt.Sprintf("%d KiB", n>>10)
	default:
		return fmt.Sprintf("%d bytes", n)
	}
}

// ReadText is [Read] followed by [DecodeText].
func ReadText(path string, limit int64) (string, error) {
	data, err := Read(path, limit)
	return DecodeText(data), err
}

// DecodeText drops a byte order mark, and converts the UTF-16 that Windows
// PowerShell writes. Other bytes pass through, so that a comment in a legacy
// encoding does no harm.
func DecodeText(data []byte) string {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // it replaces what it cannot decode
	return string(text)
}

// Encoding returns the byte order mark that data starts with, if any, and a
// function that encodes more text in the same way.
func Encoding(data []byte) (mark []byte, encode func(text string) []byte) {
	for _, e := range []encoding.Encoding{
		unicode.UTF8,
		unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM),
		unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
	} {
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

// Unindent trims each line, which undoes pasting a PEM key into YAML or a CI secret.
func Unindent(text string) string {
	var clean strings.Builder
	for line := range strings.Lines(text) {
		clean.WriteString(strings.TrimSpace(line))
		clean.WriteByte('\n')
	}
	return clean.String()
}
