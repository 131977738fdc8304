// Package ini reads the files of the AWS CLI and of gcloud, which are in the
// dialect of Python's configparser.
//
// Where tools disagree on what a line means, it reads what the author plainly
// meant or refuses the line: a guess could pick another identity. Errors name
// the file and line, and never quote it, since it may hold a secret.
package ini

import (
	"fmt"
	"iter"
	"maps"
	"math"
	"strings"
	"unicode"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	maxSize       = 8 << 20 // some 50,000 profiles
	maxValueLines = 100
	separators    = "=:" // either ends a setting's name
)

// A File is a list of sections, in which a name may repeat.
type File struct {
	Path     string
	Sections []Section

	// GoSDK reads sections as the AWS SDK for Go does: a repeated section or setting
	// overrides the earlier one, an indented setting is a setting, and nothing is
	// inherited from [DEFAULT].
	GoSDK bool
}

// A Section is a header and the lines under it. They are parsed only when
// asked for, as most runs use one profile out of hundreds.
type Section struct {
	Name string // what is between the brackets, trimmed
	Line int
	rest string // the text from the next line to the end of the file
}

// Read parses the file at path. With an error, which for a missing file matches
// fs.ErrNotExist, it returns a File that has no sections.
func Read(memo *safefile.Memo, path string) (*File, error) {
	text, err := memo.ReadText(path, maxSize)
	if err != nil {
		return &File{Path: path}, err
	}
	return Parse(path, text)
}

// Parse splits text into sections. It fails on a line that may be a damaged
// header. Any other bad line is an error only when its section is read.
func Parse(path, text string) (*File, error) {
	text = strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")
	f := &File{Path: path}
	sections := make([]Section, 0, strings.Count(text, "["))
	for l := range lines(text, 0) {
		switch {
		case l.continues:
		case l.isHeader:
			// Python ignores text after the bracket, but a setting there would be lost.
			// A NUL means UTF-16 with no byte order mark.
			name, after := splitHeader(l.text)
			if name == "" || strings.Contains(after, "=") || strings.Contains(name, "\x00") {
				return f, f.Errorf(l.number, "the section header is malformed").WithRemedy("write it as [name], alone on its line")
			}
			sections = append(sections, Section{Name: name, Line: l.number, rest: l.rest})
		case len(sections) == 0:
			return f, f.Errorf(l.number, "text comes before the first section header").WithRemedy("add a [section] header above it, or remove it")
		case strings.Contains(l.text, "]") && strings.IndexAny(l.text, separators) <= 0:
			return f, f.errBadLine(l.number)
		}
	}
	f.Sections = sections
	return f, nil
}

// Section returns the settings under a header, with those of [DEFAULT] beneath them.
// It returns nil if there is no such section, and an error if there are two.
func (f *File) Section(name string) (Settings, error) { return f.Lookup(name, isSame) }

func isSame(a, b string) bool { return a == b }

// Lookup is [File.Section] with the caller's comparison of names.
func (f *File) Lookup(name string, equal func(a, b string) bool) (Settings, error) {
	settings, err := f.ownSettings(name, equal)
	if settings == nil || f.GoSDK {
		return settings, err
	}
	defaults, err := f.ownSettings("DEFAULT", isSame)
	if defaults == nil {
		return settings, err
	}
	maps.Copy(defaults, settings)
	return defaults, nil
}

func (f *File) ownSettings(name string, equal func(a, b string) bool) (settings Settings, _ error) {
	var firstLine int
	for _, section := range f.Sections {
		switch {
		case !equal(section.Name, name):
			continue
		case settings == nil:
			settings, firstLine = Settings{}, section.Line
		case !f.GoSDK:
			return nil, f.Errorf(section.Line, "section [%s] repeats the one on line %d", section.Name, firstLine).
				WithRemedy("merge the two sections, or remove one")
		}
		if err := f.readSettings(section, settings); err != nil {
			return nil, err
		}
	}
	return settings, nil
}

func (f *File) readSettings(section Section, settings Settings) error {
	var last string // the setting that an indented line belongs to
	for l := range lines(section.rest, section.Line) {
		name, raw, isSetting := splitSetting(l.text)
		switch above := settings[last]; {
		case l.isHeader:
			return nil
		case !l.continues && name == "":
			return f.errBadLine(l.number)
		case !l.continues, f.GoSDK && isSetting && above.Raw != "":
			last = name
		case !isSetting && l.number-above.Line > maxValueLines:
			return f.Errorf(above.Line, "the value runs over more than the limit of %d lines", maxValueLines).
				WithRemedy("check the indentation of the lines below it")
		case !isSetting:
			above.Raw = strings.TrimSpace(above.Raw + "\n" + l.text)
			settings[last] = above
			continue
		case above.Raw == "":
			name = last + "." + name
		default:
			// Python reads this as more of the value above, and Go's SDKs as a setting.
			return f.Errorf(l.number, "the setting is indented further than the one on line %d, so tools disagree on what it means", above.Line).
				WithRemedy("remove the indentation")
		}
		if earlier := settings[name]; earlier.Set && earlier.Raw != raw && !f.GoSDK {
			return f.Errorf(l.number, "the setting already has another value on line %d", earlier.Line).
				WithRemedy("remove one of the two")
		}
		settings[name] = Setting{Set: true, Raw: raw, Path: f.Path, Line: l.number}
	}
	return nil
}

// Errorf returns a configuration error about one line of f.
func (f *File) Errorf(line int, format string, args ...any) *token.Error {
	return token.ErrConfig.Errorf("%s, line %d: %s", f.Path, line, fmt.Sprintf(format, args...))
}

func (f *File) errBadLine(line int) error {
	return f.Errorf(line, "the line is not a setting, a section header or a comment").WithRemedy("write it as name = value, or start it with #")
}

// splitHeader returns the name between the brackets, or "", and any text after
// them that is not a comment.
func splitHeader(line string) (name, after string) {
	end := strings.LastIndexByte(line, ']')
	// A comment may follow, and may itself hold a bracket.
	for i := range end + 1 {
		if line[i] == ']' && isComment(strings.TrimSpace(line[i+1:])) {
			return strings.TrimSpace(line[1:i]), ""
		}
	}
	if end < 0 {
		return "", line
	}
	return strings.TrimSpace(line[1:end]), line[end+1:]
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

type line struct {
	number     int
	text, rest string // this line, trimmed, and all that follows it
	continues  bool   // it is indented under the setting before it
	isHeader   bool
}

// lines yields the lines that are neither blank nor comments. text starts after line number.
func lines(text string, number int) iter.Seq[line] {
	return func(yield func(line) bool) {
		const noSetting = math.MaxInt
		settingIndent := noSetting
		for raw := range strings.Lines(text) {
			text = text[len(raw):]
			number++

			unindented := strings.TrimLeftFunc(raw, isBlank)
			indent := len(raw) - len(unindented)
			l := line{number: number, text: strings.TrimSpace(unindented), rest: text}
			switch {
			case l.text == "" || isComment(l.text):
				continue
			case indent > settingIndent && !isBareHeader(l.text):
				l.continues = true
			case l.text[0] == '[':
				l.isHeader = true
				settingIndent = noSetting
			default:
				settingIndent = indent
			}
			if !yield(l) {
				return
			}
		}
	}
}

// isBareHeader tells an indented header from a line of a script, such as "[ -f x ] && y".
func isBareHeader(text string) bool {
	if text[0] != '[' {
		return false
	}
	_, after := splitHeader(text)
	return after == ""
}

// isBlank includes the byte order mark, which joining two files leaves mid-text.
func isBlank(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' }

func isComment(text string) bool { return text != "" && (text[0] == '#' || text[0] == ';') }

// Settings are the values of a section, by their names in lower case. A block
// such as "sts =" with "endpoint_url = X" indented under it is "sts.endpoint_url".
type Settings map[string]Setting

// Get returns a setting, which has its Name even if it is not set.
func (s Settings) Get(name string) Setting {
	setting := s[name]
	setting.Name, setting.Text = name, Plain(setting.Raw)
	return setting
}

// A Setting is a value in a file, or in a variable that takes the place of one.
type Setting struct {
	Name string
	Set  bool
	Raw  string // as written, trimmed; continuation lines are joined by newlines
	Text string // see [Plain]
	Path string // "" for a variable
	Line int
}

// Or returns s if it is set, and otherwise other.
func (s Setting) Or(other Setting) Setting {
	if s.Set {
		return s
	}
	return other
}

// Where returns the file and line.
func (s Setting) Where() string { return fmt.Sprintf("%s, line %d", s.Path, s.Line) }

// String names the setting, with its file and line if it has them.
func (s Setting) String() string {
	if s.Path == "" {
		return s.Name
	}
	return s.Name + " (" + s.Where() + ")"
}

// Errorf returns a configuration error that starts with the setting's place and name.
func (s Setting) Errorf(format string, args ...any) *token.Error {
	subject := s.Name
	if s.Path != "" {
		subject = s.Where() + ": " + s.Name
	}
	return token.ErrConfig.Errorf("%s %s", subject, fmt.Sprintf(format, args...))
}

// Plain returns text without an inline comment or enclosing quotes. It suits
// names, keys and paths, but not commands, which do their own quoting.
func Plain(text string) string {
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
