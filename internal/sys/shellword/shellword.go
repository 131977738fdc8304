// Package shellword splits command lines, and writes those that errors tell users
// to run: for a POSIX shell, or on Windows for both cmd and PowerShell.
package shellword

import (
	"runtime"
	"strings"
)

// Join returns words as part of a command line, quoted only where needed. Use
// [Command] for a whole command with a variable or a path, since on Windows no
// quoting protects every character from both shells.
func Join(words ...string) string {
	if runtime.GOOS == "windows" {
		return join(words, quoteWindows)
	}
	return join(words, quotePOSIX)
}

// A Command is a line for the user to paste into a shell.
type Command struct {
	Env           []string // NAME=value, for this command only
	Args          []string // the program and its arguments
	DiscardOutput bool     // for a command that prints a secret
}

// String returns the command for the shells of this operating system.
func (c Command) String() string {
	if runtime.GOOS == "windows" {
		return c.Windows()
	}
	var line strings.Builder
	for _, entry := range c.Env {
		name, value, _ := strings.Cut(entry, "=")
		line.WriteString(name + "=" + quotePOSIX(value) + " ")
	}
	line.WriteString(join(c.Args, quotePOSIX))
	if c.DiscardOutput {
		line.WriteString(" >/dev/null")
	}
	return line.String()
}

// Remove returns the command that deletes a file.
func Remove(path string) Command {
	if runtime.GOOS == "windows" {
		return Command{Args: []string{"del", path}}
	}
	return Command{Args: []string{"rm", path}}
}

func join(words []string, quote func(string) string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = quote(word)
	}
	return strings.Join(quoted, " ")
}

func quotePOSIX(word string) string {
	if isPlain(word, "@%+=:,./_-") {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// isPlain reports whether word consists of ASCII letters, digits and punctuation
// from the given set.
func isPlain(word, punctuation string) bool {
	return word != "" && !strings.ContainsFunc(word, func(r rune) bool {
		alphanumeric := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
		return !alphanumeric && !strings.ContainsRune(punctuation, r)
	})
}
