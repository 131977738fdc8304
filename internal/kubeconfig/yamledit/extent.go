package yamledit

import (
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// memberStart is the offset of n's key, of its dash, or else of n.
func (n *Node) memberStart() int {
	switch {
	case n.key != nil:
		return n.key.start
	case n.parent.isFlow():
		return n.start
	case n.previous != nil:
		return skipSpaceAndComments(n.doc.text, n.previous.end())
	}
	return n.parent.contentStart()
}

// contentStart is the offset of n itself, after its anchor and tag.
func (n *Node) contentStart() int {
	if n.yaml.Anchor == "" && n.yaml.Style&yaml.TaggedStyle == 0 {
		return n.start
	}
	return skipSpaceAndComments(n.doc.text, n.propertiesEnd())
}

func (n *Node) propertiesEnd() int {
	text, end := n.doc.text, n.start
	for next := end; next < len(text) && (text[next] == '&' || text[next] == '!'); next = skipSpaceAndComments(text, end) {
		end = scanTo(text, next, func(r rune) bool { return isSpace(r) || strings.ContainsRune(",]}", r) })
	}
	return end
}

// end is the offset after n's last character. A trailing comment is not part of n.
func (n *Node) end() int {
	text := n.doc.text
	switch {
	case n.is(yaml.AliasNode):
		return min(len(text), n.start+len("*")+len(n.yaml.Value))
	case n.is(yaml.ScalarNode):
		return n.scalarEnd()
	case !n.isBracketed():
		return n.membersEnd()
	}
	end := skipSpaceAndComments(text, n.membersEnd())
	if strings.HasPrefix(text[end:], ",") {
		end = skipSpaceAndComments(text, end+1)
	}
	return min(len(text), end+len("]"))
}

// isBracketed is false of block collections, and of the mapping in [key: value].
func (n *Node) isBracketed() bool {
	return n.isFlow() && (n.is(yaml.SequenceNode) || strings.HasPrefix(n.doc.text[n.contentStart():], "{"))
}

func (n *Node) membersEnd() int {
	if len(n.members) == 0 {
		return min(len(n.doc.text), n.contentStart()+len("["))
	}
	return n.members[len(n.members)-1].end()
}

func (n *Node) scalarEnd() int {
	text, start := n.doc.text, n.contentStart()
	switch style := n.yaml.Style; {
	case style&(yaml.DoubleQuotedStyle|yaml.SingleQuotedStyle) != 0:
		return quotedEnd(text, start)
	case style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
		return lineEnd(text, skipContent(text, lineEnd(text, start), n.yaml.Value))
	case n.yaml.Value != "":
		return skipContent(text, start, n.yaml.Value)
	case start != n.start || n.key == nil:
		return n.propertiesEnd()
	}
	// Nothing is written, so the member ends with its colon, if it has one.
	end := n.key.end()
	if colon := skipSpaceAndComments(text, end); strings.HasPrefix(text[colon:], ":") {
		return colon + 1
	}
	return end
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

// skipContent advances past a scalar that has no escapes. Folding changes only
// white space, so its other characters are in the text one for one.
func skipContent(text string, at int, value string) int {
	for _, r := range value {
		if !isSpace(r) {
			at = min(len(text), scanTo(text, at, isContent)+utf8.RuneLen(r))
		}
	}
	return at
}

// comments returns those between the start of member n and its end.
func (n *Node) comments() []string {
	var found []string
	text, at := n.doc.text, n.memberStart()
	collectUpTo := func(limit int) {
		for at < limit {
			hash := strings.IndexByte(text[at:limit], '#')
			if hash < 0 {
				return
			}
			start := at + hash
			at = lineEnd(text, start)
			found = append(found, text[start:at])
		}
	}
	n.walk(func(inner *Node) {
		if inner.is(yaml.ScalarNode) {
			collectUpTo(inner.start)
			at = max(at, inner.end())
		}
	})
	collectUpTo(n.end())
	return found
}

// walk visits n's key, n, and all within, in the order of the text.
func (n *Node) walk(visit func(*Node)) {
	if n.key != nil {
		n.key.walk(visit)
	}
	visit(n)
	for _, member := range n.members {
		member.walk(visit)
	}
}

// skipSpaceAndComments advances past white space and comments.
func skipSpaceAndComments(text string, at int) int {
	at = scanTo(text, at, isContent)
	for strings.HasPrefix(text[at:], "#") {
		at = scanTo(text, lineEnd(text, at), isContent)
	}
	return at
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
