package ini

import (
	"strings"
	"unicode"
)

const (
	maxValueLines = 100
	separators    = "=:" // either ends a setting's name
)

// Settings are the values of a section, by their names in lower case. A block
// such as "sts =" with "endpoint_url = X" indented under it is "sts.endpoint_url".
type Settings map[string]Value

// Get returns the [Value.Plain] text of a setting, or "".
func (s Settings) Get(name string) string { return s[name].Plain() }

// A Value is the text of one setting.
type Value struct {
	Raw  string // as written, trimmed; continuation lines are joined by newlines
	Line int
}

// Plain returns the value without an inline comment or enclosing quotes. It
// suits names, keys and paths, but not commands, which do their own quoting.
func (v Value) Plain() string {
	text := v.Raw
	if text != "" && (text[0] == '"' || text[0] == '\'') {
		inner, after, closed := strings.Cut(text[1:], text[:1])
		if after = strings.TrimSpace(after); closed && (after == "" || isComment(after)) {
			return inner
		}
	}
	for i := 1; i < len(text); i++ {
		if isComment(text[i:]) && (text[i-1] == ' ' || text[i-1] == '\t') {
			return strings.TrimSpace(text[:i])
		}
	}
	return text
}

func (f *File) readSettings(section Section, settings Settings) error {
	lines := scanner{rest: section.body, number: section.Line}
	var last string // the setting that an indented line belongs to
	for lines.next() {
		name, raw, isSetting := splitSetting(lines.text)
		switch above := settings[last]; {
		case !lines.continues && name == "":
			return f.errBadLine(lines.number)
		case !lines.continues, f.GoSDK && isSetting && above.Raw != "":
			last = name
		case !isSetting && lines.number-above.Line > maxValueLines:
			return f.Errorf(above.Line, "the value runs over more than the limit of %d lines", maxValueLines).
				WithRemedy("check the indentation of the lines below it")
		case !isSetting:
			above.Raw = strings.TrimSpace(above.Raw + "\n" + lines.text)
			settings[last] = above
			continue
		case above.Raw == "":
			name = last + "." + name
		default:
			// Python reads this as more of the value above, and Go's SDKs as a setting.
			return f.Errorf(lines.number, "the setting is indented further than the one on line %d, so tools disagree on what it means", above.Line).
				WithRemedy("remove the indentation")
		}
		if earlier, ok := settings[name]; ok && earlier.Raw != raw && !f.GoSDK {
			return f.Errorf(lines.number, "the setting already has another value on line %d", earlier.Line).
				WithRemedy("remove one of the two")
		}
		settings[name] = Value{Raw: raw, Line: lines.number}
	}
	return nil
}

// splitSetting also reports whether line looks like a setting, rather than like
// the rest of a command, a URL or an ARN.
func splitSetting(line string) (name, raw string, isSetting bool) {
	i := strings.IndexAny(line, separators)
	if i <= 0 {
		return "", "", false
	}
	name = strings.ToLower(strings.TrimSpace(line[:i]))
	isWord := !strings.ContainsFunc(name, func(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	isSetting = isWord && (line[i] == '=' || strings.Contains(name, "_") || strings.HasPrefix(line[i:], ": "))
	return name, strings.TrimSpace(line[i+1:]), isSetting
}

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
