// Package oneline makes text from elsewhere safe to show on a terminal.
package oneline

import (
	"strings"
	"unicode"
)

// Of joins the lines of text, and replaces control characters.
func Of(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case !unicode.IsGraphic(r):
			return unicode.ReplacementChar
		}
		return r
	}, strings.TrimSpace(text))
}

// Clip shortens text to about limit bytes.
func Clip(text string, limit int) string {
	if len(text) > limit {
		return strings.ToValidUTF8(text[:limit], "") + "..."
	}
	return text
}
