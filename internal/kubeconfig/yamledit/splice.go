package yamledit

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A splicer copies a document's text from start to end, and makes the changes on the way.
type splicer struct {
	*Document
	out    strings.Builder
	copied int // the offset up to which the text has been copied or replaced
}

func (d *Document) spliced() string {
	s := splicer{Document: d}
	s.changeMembers(d.root)
	return s.out.String() + d.text[s.copied:]
}

func (s *splicer) replace(start, end int, text string) {
	s.out.WriteString(s.text[s.copied:max(s.copied, start)])
	s.out.WriteString(text)
	s.copied = end
}

// changeMembers makes removal the exact inverse of addition, so that undoing a
// change gives back the same bytes.
func (s *splicer) changeMembers(n *Node) {
	anyKept := false
	for i, member := range n.members {
		switch {
		case member.removed() && n.isFlow():
			// It takes with it the comma before, or else the one after.
			if anyKept {
				s.removeGap(n.members[i-1], member)
			}
			s.replace(member.start, member.end, "")
			if !anyKept && i+1 < len(n.members) {
				s.removeGap(member, n.members[i+1])
			}
		case member.removed():
			s.removeLines(member)
		case member.change != nil:
			s.replace(member.start, member.end, member.change.render())
		case member.dirty:
			s.changeMembers(member)
		}
		anyKept = anyKept || !member.removed()
	}
	if len(n.added) > 0 {
		s.addMembers(n, anyKept)
	}
}

// removeGap takes out what is between two members, or only the comma if there is a comment.
func (s *splicer) removeGap(before, after *Node) {
	start, end := before.end, after.start
	if strings.Contains(s.text[start:end], "#") {
		start = gapEnd(s.text, start)
		end = min(end, start+len(","))
	}
	s.replace(start, end, "")
}

func (s *splicer) removeLines(n *Node) {
	blanks, startsLine := indentBefore(s.text, n.start)
	above, end := s.text[:n.start-len(blanks)], lineEnd(s.text, n.end)
	if !startsLine || above == "" || strings.TrimSpace(s.text[n.end:end]) != "" {
		s.replace(n.start, n.end, "") // the line stays, for its dash or comment
		return
	}
	s.replace(len(strings.TrimSuffix(strings.TrimSuffix(above, "\n"), "\r")), end, "")
}

// addMembers starts each new member with its separator, rather than ending it
// with one, which keeps a file that has no final line break as it is.
func (s *splicer) addMembers(n *Node, anyKept bool) {
	at, separator := n.membersEnd, ", "
	switch indent, ownLines := n.indent(); {
	case !n.isFlow():
		at, separator = lineEnd(s.text, at), s.style.newline+indent
	case ownLines:
		separator = "," + s.style.newline + indent
	}
	var members []string
	for _, change := range n.added {
		members = append(members, change.render())
	}
	added := strings.Join(members, separator)

	needsSeparator := anyKept || !n.isFlow()
	if !n.isFlow() && len(n.members) == 0 { // an empty document
		at = len(s.text)
		added += s.style.newline
		blanks, startsLine := indentBefore(s.text, at)
		needsSeparator = !startsLine || blanks != ""
	}
	if needsSeparator {
		added = separator + added
	}
	s.replace(at, at, added)
}

// render writes the new member, from its key or dash on. Comments inside the
// member that it replaces move to just after the key.
func (c Change) render() string {
	var comments []string
	if c.old != nil {
		comments = c.old.comments
	}
	if text, ok := c.verbatim(comments); ok {
		return text
	}

	s, isList := c.in.doc.style, c.in.is(yaml.SequenceNode)
	indent, ownLines := c.in.indent()
	colon := ":" + s.afterColon(comments, indent+s.step, false)
	switch {
	case c.in.isFlow() && isList:
		return s.flow(c.field.Value, indent, ownLines)
	case c.in.isFlow():
		return quote(c.field.Key) + colon + s.flow(c.field.Value, indent, ownLines)
	case isList:
		return s.block(List{c.field.Value}, indent)
	case c.old != nil && c.old.isFlow() && len(c.old.members) > 0:
		return scalar(c.field.Key) + colon + Inline(c.field.Value)
	}
	return s.blockField(c.field, indent, comments)
}

// indent is the indentation of n's members, if they are on lines of their own.
func (n *Node) indent() (indent string, ownLines bool) {
	if len(n.members) == 0 {
		return "", false
	}
	start := n.members[len(n.members)-1].start
	if n.isFlow() {
		return indentBefore(n.doc.text, start)
	}
	// The dash of an outer list may be on the same line.
	return strings.Repeat(" ", start-len(strings.TrimRight(n.doc.text[:start], " -"))), true
}

// A style is how a document is laid out, so that new text can match it.
type style struct {
	newline    string
	lf, crlf   int    // how many lines end in each way
	step       string // how far a mapping is indented under its key
	listIndent string // the same for a list's dashes
}

// kubectlStyle applies wherever a document has no example to follow.
var kubectlStyle = style{newline: "\n", step: "  "}

// Format writes fields as a YAML document in kubectl's style.
func Format(fields Map) string { return kubectlStyle.block(fields, "") + "\n" }

func detectStyle(d *Document) style {
	s := kubectlStyle
	s.lf, s.crlf = countBreaks(d.text)
	if s.crlf > s.lf {
		s.newline = "\r\n"
	} else if s.lf == 0 && strings.Contains(d.text, "\r") {
		s.newline = "\r"
	}

	step, _ := d.root.firstIndentOf(yaml.MappingNode)
	s.step = cmp.Or(step, s.step)
	s.listIndent, _ = d.root.firstIndentOf(yaml.SequenceNode)
	if indent, ownLines := d.root.indent(); d.root.isFlow() && ownLines {
		s.step = indent
	}
	return s
}

// firstIndentOf says how far the first block collection of a kind within n is
// indented under its key.
func (n *Node) firstIndentOf(kind yaml.Kind) (indent string, found bool) {
	for _, member := range n.members {
		if n.is(yaml.MappingNode) && member.is(kind) && !member.isFlow() {
			outer, _ := n.indent()
			inner, _ := member.indent()
			return strings.TrimPrefix(inner, outer), true
		}
		if indent, found := member.firstIndentOf(kind); found {
			return indent, true
		}
	}
	return "", false
}

func countBreaks(text string) (lf, crlf int) {
	crlf = strings.Count(text, "\r\n")
	return strings.Count(text, "\n") - crlf, crlf
}

// allowsBreaksOf is false if text would bring a second kind of line end into the document.
func (s style) allowsBreaksOf(text string) bool {
	lf, crlf := countBreaks(text)
	isMixed := s.lf > 0 && s.crlf > 0
	return isMixed || s.lf+lf == 0 || s.crlf+crlf == 0
}

// block writes v as YAML. Its first line is not indented.
func (s style) block(v Value, indent string) string {
	var lines []string
	switch v := v.(type) {
	case Text:
		return scalar(string(v))
	case List:
		for _, item := range v {
			lines = append(lines, "- "+s.block(item, indent+"  "))
		}
	case Map:
		for _, field := range v.written() {
			lines = append(lines, s.blockField(field, indent, nil))
		}
	}
	if len(lines) == 0 {
		return Inline(v)
	}
	return strings.Join(lines, s.newline+indent)
}

func (s style) blockField(field Field, indent string, comments []string) string {
	items, _ := field.Value.(List)
	fields, _ := field.Value.(Map)
	inner := indent + s.step
	if len(items) > 0 {
		inner = indent + s.listIndent
	}
	below := len(items) > 0 || len(fields.written()) > 0
	return scalar(field.Key) + ":" + s.afterColon(comments, inner, below) + s.block(field.Value, inner)
}

// afterColon is what goes before a value, which starts a line if it is below or follows comments.
func (s style) afterColon(comments []string, indent string, below bool) string {
	if len(comments) == 0 && !below {
		return " "
	}
	text := s.newline + indent
	for _, comment := range comments {
		text += comment + s.newline + indent
	}
	return text
}

// flow writes v as JSON, on one line or with each member on its own.
func (s style) flow(v Value, indent string, ownLines bool) string {
	var lines bytes.Buffer
	if !ownLines || json.Indent(&lines, []byte(Inline(v)), indent, s.step) != nil {
		return Inline(v)
	}
	return strings.ReplaceAll(lines.String(), "\n", s.newline)
}
