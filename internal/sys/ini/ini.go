// Package ini reads the files of the AWS CLI and of gcloud, which are in the
// dialect of Python's configparser.
//
// Where tools disagree on what a line means, it reads what the author plainly
// meant or refuses the line: a guess could pick another identity. Errors name
// the file and line, and never quote it, since it may hold a secret.
package ini

import (
	"fmt"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// MaxSize is the largest file that is read: some 50,000 profiles.
const MaxSize = 8 << 20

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
	body string
}

// Read parses the file at path. A missing file matches fs.ErrNotExist.
func Read(memo *safefile.Memo, path string) (*File, error) {
	text, err := memo.ReadText(path, MaxSize)
	if err != nil {
		return nil, err
	}
	return Parse(path, text)
}

// Parse splits text into sections. It fails on a line that may be a damaged
// header. Any other bad line is an error only when its section is read.
func Parse(path, text string) (*File, error) {
	if strings.Contains(text, "\r") {
		text = strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")
	}
	f := &File{Path: path, Sections: make([]Section, 0, strings.Count(text, "["))}
	lines := scanner{rest: text}
	var body string // from the last header to the end of the text
	for lines.next() {
		switch {
		case lines.continues:
		case lines.text[0] == '[':
			// Python ignores text after the bracket, but a setting there would be lost.
			// A NUL means UTF-16 with no byte order mark.
			name, after := splitHeader(lines.text)
			if name == "" || strings.Contains(after, "=") || strings.Contains(name, "\x00") {
				return nil, f.Errorf(lines.number, "the section header is malformed").WithRemedy("write it as [name], alone on its line")
			}
			if n := len(f.Sections); n > 0 {
				f.Sections[n-1].body = body[:len(body)-len(lines.fromHere)]
			}
			body = lines.rest
			f.Sections = append(f.Sections, Section{Name: name, Line: lines.number, body: body})
		case len(f.Sections) == 0:
			return nil, f.Errorf(lines.number, "text comes before the first section header").WithRemedy("add a [section] header above it, or remove it")
		case strings.Contains(lines.text, "]") && strings.IndexAny(lines.text, separators) <= 0:
			return nil, f.errBadLine(lines.number)
		}
	}
	return f, nil
}

// Lookup returns the settings of the section whose name satisfies match, with
// those of [DEFAULT] beneath them. It returns nil if there is no such section,
// and an error if there are two.
func (f *File) Lookup(match func(name string) bool) (Settings, error) {
	settings, err := f.lookup(match)
	if settings == nil || f.GoSDK {
		return settings, err
	}
	defaults, err := f.lookup(func(name string) bool { return name == "DEFAULT" })
	if err != nil {
		return nil, err
	}
	for name, value := range defaults {
		if _, ok := settings[name]; !ok {
			settings[name] = value
		}
	}
	return settings, nil
}

// Section is [File.Lookup] for an exact name.
func (f *File) Section(name string) (Settings, error) {
	return f.Lookup(func(other string) bool { return other == name })
}

func (f *File) lookup(match func(name string) bool) (Settings, error) {
	var found *Section
	var settings Settings
	for i := range f.Sections {
		section := &f.Sections[i]
		if !match(section.Name) {
			continue
		}
		if found != nil && !f.GoSDK {
			return nil, f.Errorf(section.Line, "section [%s] repeats the one on line %d", section.Name, found.Line).
				WithRemedy("merge the two sections, or remove one")
		}
		if found = section; settings == nil {
			settings = Settings{}
		}
		if err := f.readSettings(*section, settings); err != nil {
			return nil, err
		}
	}
	return settings, nil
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
