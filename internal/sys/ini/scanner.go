package ini

import (
	"strings"
	"unicode"
)

// A scanner steps through the lines that are neither blank nor comments.
type scanner struct {
	rest     string // the text after this line
	fromHere string // the text from the start of this line
	number   int

	text      string // this line, trimmed
	continues bool   // it is indented under the setting before it

	inSetting     bool
	settingIndent int
}

func (s *scanner) next() bool {
	for s.rest != "" {
		var line string
		s.fromHere = s.rest
		line, s.rest, _ = strings.Cut(s.rest, "\n")
		s.number++

		unindented := strings.TrimLeftFunc(line, isBlank)
		s.text = strings.TrimSpace(unindented)
		if s.text == "" || isComment(s.text) {
			continue
		}
		indent := len(line) - len(unindented)
		isHeader := s.text[0] == '['
		if s.continues = s.inSetting && indent > s.settingIndent; s.continues && isHeader {
			_, after := splitHeader(s.text)
			s.continues = after != ""
		}
		if !s.continues {
			s.inSetting, s.settingIndent = !isHeader, indent
		}
		return true
	}
	return false
}

// isBlank includes the byte order mark, which joining two files leaves mid-text.
func isBlank(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' }

func isComment(text string) bool { return text != "" && (text[0] == '#' || text[0] == ';') }

// separator returns the index of the = or : that ends a setting's name, or -1.
func separator(line string) int {
	for i := range len(line) {
		if line[i] == '=' || line[i] == ':' {
			return i
		}
	}
	return -1
}
