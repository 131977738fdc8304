// Package shellword splits command lines, and writes those that errors tell users
// to run: for a POSIX shell, or on Windows for both cmd and PowerShell.
package shellword

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"unicode"
)

// Join returns words as part of a command line, quoted only where needed. Use
// [Command] for a whole command with a variable or a path, since on Windows no
// quoting protects every character from both shells.
func Join(words ...string) string {
	if runtime.GOOS == "windows" {
		return join(words, isPlainOnWindows, quoteWindows)
	}
	return join(words, isPlainInPOSIX, quotePOSIX)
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
	var line string
	for _, entry := range c.Env {
		name, value, _ := strings.Cut(entry, "=")
		line += name + "=" + Join(value) + " "
	}
	if c.DiscardOutput {
		return line + Join(c.Args...) + " >/dev/null"
	}
	return line + Join(c.Args...)
}

// Remove returns the command that deletes a file.
func Remove(path string) Command {
	if runtime.GOOS == "windows" {
		return Command{Args: []string{"del", path}}
	}
	return Command{Args: []string{"rm", path}}
}

func join(words []string, isPlain func(string) bool, quote func(string) string) string {
	quoted := slices.Clone(words)
	for i, word := range words {
		if !isPlain(word) {
			quoted[i] = quote(word)
		}
	}
	return strings.Join(quoted, " ")
}

func isPlainInPOSIX(word string) bool { return IsPlain(word, "@%+=:,./_-") }
func quotePOSIX(word string) string   { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// IsPlain reports whether word consists of ASCII letters, digits and punctuation
// from the given set.
func IsPlain(word, punctuation string) bool {
	const alphanumeric = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	return word != "" && strings.Trim(word, alphanumeric+punctuation) == ""
}

// Windows returns one line that means the same to cmd and to PowerShell, since
// we cannot know which the user has. The two share no syntax for variables,
// redirection or a quoted program, so such a command runs in a new PowerShell.
// That also keeps the variables out of the user's session.
func (c Command) Windows() string {
	special := strings.ContainsFunc(strings.Join(c.Args, ""), isSpecialInQuotes)
	if len(c.Env) == 0 && !c.DiscardOutput && isPlainOnWindows(c.Args[0]) && !special {
		return join(c.Args, isPlainOnWindows, quoteWindows)
	}
	var script strings.Builder
	for _, entry := range c.Env {
		// The usual $env:NAME would be expanded by an outer PowerShell.
		name, value, _ := strings.Cut(entry, "=")
		fmt.Fprintf(&script, "Set-Item Env:%s %s; ", name, powerShellString(value))
	}
	if !isPlainOnWindows(c.Args[0]) {
		script.WriteString("& ")
	}
	script.WriteString(join(c.Args, isPlainOnWindows, powerShellString))
	if c.DiscardOutput {
		script.WriteString(" | Out-Null")
	}
	return `powershell -NoProfile -Command "` + script.String() + `"`
}

func isPlainOnWindows(word string) bool {
	// PowerShell splits a word such as -o=a.b at the dot.
	isShortFlag := strings.HasPrefix(word, "-") && !strings.HasPrefix(word, "--")
	if isShortFlag {
		return IsPlain(word, "-")
	}
	return IsPlain(word, `@+=:./_-\`) && word[0] != '@' && !strings.HasSuffix(word, `\`)
}

// isSpecialInQuotes reports whether cmd or PowerShell interprets r inside
// quotes. PowerShell takes typographic quotes for plain ones.
func isSpecialInQuotes(r rune) bool {
	return strings.ContainsRune("\"$`%!‘’‚‛“”„", r) || unicode.IsControl(r)
}

func quoteWindows(word string) string {
	// A backslash before the closing quote would escape it.
	backslashes := word[len(strings.TrimRight(word, `\`)):]
	return `"` + strings.ReplaceAll(word, `"`, `""`) + backslashes + `"`
}

// powerShellString returns an expression for text that contains no character
// which is special to the outer shell.
func powerShellString(text string) string {
	quoted := "'" + strings.ReplaceAll(text, "'", "''") + "'"
	if !strings.ContainsFunc(text, isSpecialInQuotes) {
		return quoted
	}
	for _, r := range text {
		if isSpecialInQuotes(r) {
			quoted = strings.ReplaceAll(quoted, string(r), fmt.Sprintf("'+[char]%d+'", r))
		}
	}
	return "(" + quoted + ")"
}

// Split splits line as the cloud CLIs do on this operating system, and says where each
// word starts. Nothing is expanded, and no character but a quote or a backslash is special.
func Split(line string) (words []string, starts []int, _ error) {
	if runtime.GOOS == "windows" {
		return SplitWindows(line)
	}
	return SplitPOSIX(line)
}

// SplitPOSIX splits line as Python's shlex does. With an error, it also returns the
// words that were complete.
func SplitPOSIX(line string) (words []string, starts []int, _ error) {
	return split(line, " \t\r\n", `"'`, func(rest string, quote byte) (string, int) {
		switch {
		case quote == '\'':
			return `\`, 1
		case len(rest) == 1:
			return "", 2 // past the end of the line
		case quote == '"' && rest[1] != '"' && rest[1] != '\\':
			return rest[:2], 2
		}
		return rest[1:2], 2
	})
}

// SplitWindows is [SplitPOSIX] by the rules of Microsoft's C runtime, in which a
// backslash is special only before a double quote.
func SplitWindows(line string) (words []string, starts []int, _ error) {
	return split(line, " \t", `"`, func(rest string, _ byte) (string, int) {
		backslashes := len(rest) - len(strings.TrimLeft(rest, `\`))
		switch {
		case !strings.HasPrefix(rest[backslashes:], `"`):
			return rest[:backslashes], backslashes
		case backslashes%2 == 1:
			return rest[:backslashes/2] + `"`, backslashes + 1
		}
		return rest[:backslashes/2], backslashes
	})
}

// An unescaper reads the escape that starts with the backslash at the start of rest,
// within quote or 0. It returns the text that this stands for, and its own length.
type unescaper func(rest string, quote byte) (text string, length int)

func split(line, blanks, quotes string, unescape unescaper) (words []string, starts []int, _ error) {
	isBlank := func(at int) bool { return strings.IndexByte(blanks, line[at]) >= 0 }
	for at := 0; at < len(line); at++ {
		if isBlank(at) {
			continue
		}
		start := at
		var text []byte
		var quote byte
		for ; at < len(line) && (quote != 0 || !isBlank(at)); at++ {
			switch c := line[at]; {
			case c == '\\':
				plain, length := unescape(line[at:], quote)
				text = append(text, plain...)
				at += length - 1
			case quote == 0 && strings.IndexByte(quotes, c) >= 0:
				quote = c
			case quote != 0 && c == quote:
				quote = 0
			default:
				text = append(text, c)
			}
		}
		switch {
		case at > len(line):
			return words, starts, errors.New("it ends with a backslash")
		case quote != 0:
			return words, starts, errors.New("a quote is not closed")
		}
		words, starts = append(words, string(text)), append(starts, start)
	}
	return words, starts, nil
}
