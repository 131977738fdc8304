// Package shellword splits command lines, and writes those that errors tell users
// to run: for a POSIX shell, or on Windows for both cmd and PowerShell.
package shellword

import (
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

// Windows returns one line that means the same to cmd and to PowerShell, since
// we cannot know which the user has. The two share no syntax for variables,
// redirection or a quoted program, so such a command runs in a new PowerShell.
// That also keeps the variables out of the user's session.
func (c Command) Windows() string {
	if len(c.Env) == 0 && !c.DiscardOutput && isPlainOnWindows(c.Args[0]) &&
		!slices.ContainsFunc(c.Args, func(arg string) bool { return strings.ContainsFunc(arg, isSpecialInQuotes) }) {
		return join(c.Args, quoteWindows)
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
	script.WriteString(join(c.Args, quotePowerShell))
	if c.DiscardOutput {
		script.WriteString(" | Out-Null")
	}
	return `powershell -NoProfile -Command "` + script.String() + `"`
}

func isPlainOnWindows(word string) bool {
	// PowerShell splits a word such as -o=a.b at the dot.
	isShortFlag := strings.HasPrefix(word, "-") && !strings.HasPrefix(word, "--")
	if isShortFlag {
		return isPlain(word, "-")
	}
	return isPlain(word, `@+=:./_-\`) && word[0] != '@' && !strings.HasSuffix(word, `\`)
}

// isSpecialInQuotes reports whether cmd or PowerShell interprets r inside
// quotes. PowerShell takes typographic quotes for plain ones.
func isSpecialInQuotes(r rune) bool {
	return strings.ContainsRune("\"$`%!‘’‚‛“”„", r) || unicode.IsControl(r)
}

func quoteWindows(word string) string {
	if isPlainOnWindows(word) {
		return word
	}
	// A backslash before the closing quote would escape it.
	backslashes := word[len(strings.TrimRight(word, `\`)):]
	return `"` + strings.ReplaceAll(word, `"`, `""`) + backslashes + `"`
}

func quotePowerShell(word string) string {
	if isPlainOnWindows(word) {
		return word
	}
	return powerShellString(word)
}

// powerShellString returns an expression for text that contains no character
// which is special to the outer shell.
func powerShellString(text string) string {
	var quoted strings.Builder
	for _, r := range text {
		switch {
		case r == '\'':
			quoted.WriteString("''")
		case isSpecialInQuotes(r):
			fmt.Fprintf(&quoted, "'+[char]%d+'", r)
		default:
			quoted.WriteRune(r)
		}
	}
	if strings.ContainsFunc(text, isSpecialInQuotes) {
		return "('" + quoted.String() + "')"
	}
	return "'" + quoted.String() + "'"
}
