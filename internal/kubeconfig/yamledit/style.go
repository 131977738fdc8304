package yamledit

import (
	"cmp"
	"strings"

	"go.yaml.in/yaml/v3"
)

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
