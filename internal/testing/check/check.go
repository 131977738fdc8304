// Package check holds the assertions and file helpers that several test packages share.
package check

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// NoError stops the test if err is not nil.
func NoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Error requires an error whose message has each of the texts.
func Error(t testing.TB, err error, texts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error; want one with %q", texts)
	}
	Contains(t, err.Error(), texts...)
}

// Contains requires each of the texts in got.
func Contains(t testing.TB, got string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(got, text) {
			t.Errorf("%q is missing from:\n%s", text, got)
		}
	}
}

// File requires the file at path to hold exactly want.
func File(t testing.TB, path, want string) {
	t.Helper()
	if got := ReadFile(t, path); got != want {
		t.Errorf("%s holds:\n%s\nwant:\n%s", path, got, want)
	}
}

// ReadFile returns the contents of a file that must exist.
func ReadFile(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	NoError(t, err)
	return string(data)
}

// WriteFile saves a private file.
func WriteFile(t testing.TB, path, text string) {
	t.Helper()
	NoError(t, os.WriteFile(path, []byte(text), 0o600))
}

// TempFile saves a private file in a new directory, and returns its path.
func TempFile(t testing.TB, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	WriteFile(t, path, text)
	return path
}
