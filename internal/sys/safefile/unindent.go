package safefile

import "strings"

// Unindent trims each line, which undoes pasting a PEM key into YAML or a CI secret.
func Unindent(text string) string {
	var clean strings.Builder
	for line := range strings.Lines(text) {
		clean.WriteString(strings.TrimSpace(line))
		clean.WriteByte('\n')
	}
	return clean.String()
}
