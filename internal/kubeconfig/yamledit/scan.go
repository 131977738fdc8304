package yamledit

import (
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// A scanner follows the YAML library's nodes through the text, token by token,
// because the library does not say where they end.
type scanner struct {
	*Document
	at       int      // the end of the last token
	comments []string // those that it has passed
	lost     bool     // the text was not as a node said
}

// scan finds the members of every node and where they are, and reports whether it could.
func (d *Document) scan() bool {
	s := scanner{Document: d}
	for s.take("%") { // a directive
		s.at = lineEnd(s.text, s.at)
	}
	s.take("---")
	s.node(d.root)
	return !s.lost
}

func (s *scanner) node(n *Node) {
	// An anchor and a tag come in either order. Where n has no text, they may be the next node's.
	value, style := n.yaml.Value, n.yaml.Style
	for value != "" || n.yaml.Anchor != "" || style&yaml.TaggedStyle != 0 {
		if s.take("!") {
			s.at = scanTo(s.text, s.at, isSpace)
		} else if !s.take("&" + n.yaml.Anchor) {
			break
		}
	}

	switch {
	case n.is(yaml.AliasNode):
		s.aliased[n.yaml.Alias] = true
		s.take("*" + value)
	case !n.is(yaml.ScalarNode):
		s.collection(n)
	case style&(yaml.DoubleQuotedStyle|yaml.SingleQuotedStyle) != 0:
		s.at = quotedEnd(s.text, s.skipGap())
	case style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
		s.moveTo(lineEnd(s.text, s.skipGap()))
		s.words(value)
		s.at = lineEnd(s.text, s.at)
	case value != "":
		s.skipGap()
		s.words(value)
	}
	n.end = s.at
}

func (s *scanner) collection(n *Node) {
	opening, closing := "[", "]"
	if n.is(yaml.MappingNode) {
		opening, closing = "{", "}"
	}
	bracketed := n.isFlow() && s.take(opening) // the mapping in [key: value] is not

	fields, _ := n.data.(map[string]any)
	items, _ := n.data.([]any)
	for i := 0; i < len(n.yaml.Content); i++ {
		s.take(",")
		member := &Node{doc: s.Document, parent: n, start: s.skipGap()}
		earlierComments := len(s.comments)
		if n.is(yaml.MappingNode) {
			member.key = n.yaml.Content[i].Value
			member.data = fields[member.key]
			s.take("? ")
			s.node(&Node{yaml: n.yaml.Content[i]})
			s.take(":")
			i++
		} else if i < len(items) {
			member.data = items[i]
		}
		if n.is(yaml.SequenceNode) && !n.isFlow() {
			s.take("-")
		}
		member.yaml = n.yaml.Content[i]
		s.node(member)
		member.comments = s.comments[earlierComments:]
		n.members = append(n.members, member)
	}

	n.membersEnd = s.at
	if bracketed {
		s.take(",")
		s.take(closing)
	}
}

// words passes over a scalar that has no escapes. Folding changes only white space,
// so its words are in the text one for one.
func (s *scanner) words(value string) {
	for word := range strings.FieldsFuncSeq(value, isSpace) {
		rest, found := strings.CutPrefix(strings.TrimLeftFunc(s.text[s.at:], isSpace), word)
		s.at = len(s.text) - len(rest)
		s.lost = s.lost || !found
	}
}

// take passes over token, if that comes next.
func (s *scanner) take(token string) bool {
	start := gapEnd(s.text, s.at)
	found := strings.HasPrefix(s.text[start:], token)
	if found {
		s.moveTo(start + len(token))
	}
	return found
}

// skipGap moves to the next token, and returns its offset.
func (s *scanner) skipGap() int {
	s.moveTo(gapEnd(s.text, s.at))
	return s.at
}

// moveTo passes over text that holds no scalar, and notes its comments.
func (s *scanner) moveTo(end int) {
	for line := range strings.FieldsFuncSeq(s.text[s.at:end], isBreak) {
		if hash := strings.IndexByte(line, '#'); hash >= 0 {
			s.comments = append(s.comments, line[hash:])
		}
	}
	s.at = end
}

// gapEnd advances past white space and comments.
func gapEnd(text string, at int) int {
	at = scanTo(text, at, isContent)
	for strings.HasPrefix(text[at:], "#") {
		at = scanTo(text, lineEnd(text, at), isContent)
	}
	return at
}

func quotedEnd(text string, start int) int {
	for i := start + 1; i < len(text); i++ {
		switch quote := text[start]; {
		case quote == '"' && text[i] == '\\', quote == '\'' && strings.HasPrefix(text[i:], "''"):
			i++
		case text[i] == quote:
			return i + 1
		}
	}
	return len(text)
}

// indentBefore returns the blanks before an offset, and whether they start its line.
func indentBefore(text string, at int) (blanks string, startsLine bool) {
	before := strings.TrimRight(text[:at], " \t")
	last, _ := utf8.DecodeLastRuneInString(before)
	return text[len(before):at], before == "" || isBreak(last)
}

func lineEnd(text string, at int) int { return scanTo(text, at, isBreak) }

func scanTo(text string, at int, stop func(rune) bool) int {
	if i := strings.IndexFunc(text[at:], stop); i >= 0 {
		return at + i
	}
	return len(text)
}

func isBreak(r rune) bool {
	return r == '\n' || r == '\r' || r == '\u0085' || r == '\u2028' || r == '\u2029'
}

func isSpace(r rune) bool   { return r == ' ' || r == '\t' || isBreak(r) }
func isContent(r rune) bool { return !isSpace(r) }
