package shellword

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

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
