package yamledit

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// Format writes fields as a YAML document in kubectl's style.
func Format(fields Map) string {
	s := kubectlStyle()
	return s.blockFields(fields, "") + s.newline
}

// Inline writes a value as JSON on one line.
func Inline(v Value) string { return style{}.flow(v, "", false) }

// render writes the new member, from its key or dash on. Comments inside the
// member that it replaces move to just after the key.
func (c Change) render() string {
	var comments []string
	if c.old != nil {
		comments = c.old.comments()
	}
	if text, ok := c.verbatim(comments); ok {
		return text
	}

	s, isList := c.in.doc.style, c.in.is(yaml.SequenceNode)
	if c.in.isFlow() {
		indent, ownLines := c.in.flowIndent()
		value := s.flow(c.field.Value, indent, ownLines)
		if isList {
			return value
		}
		return quote(c.field.Key) + ":" + s.afterKey(comments, indent+s.step) + value
	}

	indent := c.in.blockIndent()
	switch {
	case isList:
		return s.blockItem(c.field.Value, indent)
	case c.old != nil && c.old.isFlow() && len(c.old.members) > 0:
		return scalar(c.field.Key) + ":" + s.afterKey(comments, indent+s.step) + Inline(c.field.Value)
	}
	return s.blockField(c.field, indent, comments)
}

// afterKey is what goes between a colon and a value that could share its line.
func (s style) afterKey(comments []string, indent string) string {
	if len(comments) == 0 {
		return " "
	}
	separator := s.newline + indent
	return separator + strings.Join(comments, separator) + separator
}

func (s style) blockField(field Field, indent string, comments []string) string {
	head := scalar(field.Key) + ":"
	below := func(indent string) string {
		if len(comments) == 0 {
			return head + s.newline + indent
		}
		return head + s.afterKey(comments, indent)
	}
	switch v := field.Value.(type) {
	case Map:
		if len(v.written()) > 0 {
			return below(indent+s.step) + s.blockFields(v, indent+s.step)
		}
	case List:
		if len(v) > 0 {
			return below(indent+s.listIndent) + s.blockItems(v, indent+s.listIndent)
		}
	}
	return head + s.afterKey(comments, indent+s.step) + oneLine(field.Value)
}

func (s style) blockFields(fields Map, indent string) string {
	var lines []string
	for _, field := range fields.written() {
		lines = append(lines, s.blockField(field, indent, nil))
	}
	return strings.Join(lines, s.newline+indent)
}

func (s style) blockItems(items List, indent string) string {
	lines := make([]string, len(items))
	for i, item := range items {
		lines[i] = s.blockItem(item, indent)
	}
	return strings.Join(lines, s.newline+indent)
}

func (s style) blockItem(item Value, indent string) string {
	if fields, ok := item.(Map); ok && len(fields.written()) > 0 {
		return "- " + s.blockFields(fields, indent+"  ")
	}
	return "- " + oneLine(item)
}

func oneLine(v Value) string {
	if text, ok := v.(Text); ok {
		return scalar(string(text))
	}
	return Inline(v)
}

// flow writes JSON, which is also right inside YAML's flow collections.
func (s style) flow(v Value, indent string, ownLines bool) string {
	var members []string
	switch v := v.(type) {
	case Text:
		return quote(string(v))
	case Bool:
		return strconv.FormatBool(bool(v))
	case Number:
		return string(v)
	case List:
		for _, item := range v {
			members = append(members, s.flow(item, indent+s.step, ownLines))
		}
		return "[" + s.joinFlow(members, indent, ownLines) + "]"
	case Map:
		for _, field := range v.written() {
			members = append(members, quote(field.Key)+": "+s.flow(field.Value, indent+s.step, ownLines))
		}
		return "{" + s.joinFlow(members, indent, ownLines) + "}"
	}
	return "null"
}

func (s style) joinFlow(members []string, indent string, ownLines bool) string {
	if !ownLines || len(members) == 0 {
		return strings.Join(members, ", ")
	}
	newLine := s.newline + indent + s.step
	return newLine + strings.Join(members, ","+newLine) + s.newline + indent
}

// scalar leaves text unquoted only if YAML 1.1 and 1.2 both read it as text.
func scalar(text string) string {
	switch strings.ToLower(text) {
	case "y", "n", "yes", "no", "on", "off", "true", "false", "null":
		return quote(text)
	}
	word := strings.TrimPrefix(text, "--")
	unsafe := func(r rune) bool {
		return !isLetter(r) && (r < '0' || r > '9') && !strings.ContainsRune("-_./@:+=,", r)
	}
	if word == "" || (!isLetter(rune(word[0])) && word[0] != '/') ||
		strings.HasSuffix(text, ":") || strings.ContainsFunc(text, unsafe) {
		return quote(text)
	}
	return text
}

func isLetter(r rune) bool { return (r >= 'a' && r <= 'z') || (r >= 'A' && r <= 'Z') }

// quote uses only the escapes that JSON and YAML share.
func quote(text string) string {
	out := append(make([]byte, 0, len(text)+2), '"')
	for _, r := range text {
		switch i := strings.IndexRune("\"\\\n\r\t", r); {
		case i >= 0:
			out = append(out, '\\', `"\nrt`[i])
		case r <= 0xffff && !unicode.IsPrint(r):
			out = fmt.Appendf(out, `\u%04x`, r)
		default:
			out = append(out, string(r)...)
		}
	}
	return string(append(out, '"'))
}

// A style is how a document is laid out, so that new text can match it.
type style struct {
	newline    string
	lf, crlf   int    // how many lines end in each way
	step       string // how far a mapping is indented under its key
	listIndent string // the same for a list's dashes
}

// kubectlStyle applies wherever a document has no example to follow.
func kubectlStyle() style { return style{newline: "\n", step: "  "} }

func detectStyle(d *Document) style {
	s := kubectlStyle()
	if s.lf, s.crlf = countBreaks(d.text); s.crlf > s.lf {
		s.newline = "\r\n"
	} else if s.lf == 0 && strings.Contains(d.text, "\r") {
		s.newline = "\r"
	}

	if d.root.isFlow() {
		if indent, ownLines := d.root.flowIndent(); ownLines {
			s.step = indent
		}
		return s
	}
	s.step = cmp.Or(d.root.firstIndentOf(yaml.MappingNode), s.step)
	s.listIndent = d.root.firstIndentOf(yaml.SequenceNode)
	return s
}

// firstIndentOf says how far the first block collection of a kind is indented
// under its key.
func (n *Node) firstIndentOf(kind yaml.Kind) string {
	var first *Node
	n.walk(func(inner *Node) {
		if first == nil && inner.key != nil && inner.is(kind) && !inner.isFlow() {
			first = inner
		}
	})
	if first == nil {
		return ""
	}
	return strings.TrimPrefix(first.blockIndent(), first.parent.blockIndent())
}

func countBreaks(text string) (lf, crlf int) {
	crlf = strings.Count(text, "\r\n")
	return strings.Count(text, "\n") - crlf, crlf
}

func (s style) allowsBreaksOf(text string) bool {
	lf, crlf := countBreaks(text)
	return (lf == 0 || s.lf > 0 || s.crlf == 0) && (crlf == 0 || s.crlf > 0 || s.lf == 0)
}
