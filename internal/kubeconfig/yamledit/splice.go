package yamledit

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A splice replaces the text from start to end.
type splice struct {
	start, end int
	text       string
}

// spliced returns the text with every change, or false if two of them overlap.
func (d *Document) spliced() (string, bool) {
	splices := d.root.appendSplices(nil)
	// Stable, so that where two collections end together the inner is extended first.
	slices.SortStableFunc(splices, func(a, b splice) int { return cmp.Compare(a.start, b.start) })

	var out strings.Builder
	out.Grow(len(d.text))
	at := 0
	for _, s := range splices {
		if s.start < at || s.end < s.start {
			return "", false
		}
		out.WriteString(d.text[at:s.start])
		out.WriteString(s.text)
		at = s.end
	}
	out.WriteString(d.text[at:])
	return out.String(), true
}

// appendSplices makes removal the exact inverse of addition, so that undoing a
// change gives back the same bytes.
func (n *Node) appendSplices(splices []splice) []splice {
	anyKept := false
	for i, member := range n.members {
		switch {
		case member.removed() && n.isFlow():
			splices = append(splices, n.flowRemoval(i, anyKept)...)
		case member.removed():
			splices = append(splices, member.blockRemoval())
		case member.change != nil:
			splices = append(splices, splice{member.memberStart(), member.end(), member.change.render()})
		case member.dirty:
			splices = member.appendSplices(splices)
		}
		anyKept = anyKept || !member.removed()
	}
	switch {
	case len(n.added) == 0:
		return splices
	case n.isFlow():
		return append(splices, n.flowAddition(anyKept))
	}
	return append(splices, n.blockAddition())
}

// blockAddition starts each new member with a line break, rather than ending it
// with one, which keeps a file that has no final one as it is.
func (n *Node) blockAddition() splice {
	text, newline := n.doc.text, n.doc.style.newline
	separator := newline + n.blockIndent()
	lines := strings.Join(n.renderAdded(), separator)
	if len(n.members) > 0 {
		at := lineEnd(text, n.membersEnd())
		return splice{at, at, separator + lines}
	}
	// Only an empty document is a block collection with no members.
	if blanks, startsLine := indentBefore(text, len(text)); !startsLine || blanks != "" {
		lines = newline + lines
	}
	return splice{len(text), len(text), lines + newline}
}

func (n *Node) blockRemoval() splice {
	text, start, end := n.doc.text, n.memberStart(), n.end()
	blanks, startsLine := indentBefore(text, start)
	lineStart := start - len(blanks)
	if !startsLine || lineStart == 0 || strings.TrimSpace(text[end:lineEnd(text, end)]) != "" {
		return splice{start, end, ""} // the line stays, for its dash or comment
	}
	above := strings.TrimSuffix(strings.TrimSuffix(text[:lineStart], "\n"), "\r")
	return splice{len(above), lineEnd(text, end), ""}
}

func (n *Node) flowAddition(anyKept bool) splice {
	separator := ", "
	if indent, ownLines := n.flowIndent(); ownLines {
		separator = "," + n.doc.style.newline + indent
	}
	members := strings.Join(n.renderAdded(), separator)
	if anyKept {
		members = separator + members
	}
	at := n.membersEnd()
	return splice{at, at, members}
}

// flowRemoval takes out member i, and the comma before it or else the one after.
func (n *Node) flowRemoval(i int, anyKeptBefore bool) []splice {
	member := splice{n.members[i].memberStart(), n.members[i].end(), ""}
	var gap splice
	switch {
	case anyKeptBefore:
		gap = splice{n.members[i-1].end(), member.start, ""}
	case i+1 < len(n.members):
		gap = splice{member.end, n.members[i+1].memberStart(), ""}
	default:
		return []splice{member}
	}
	if text := n.doc.text; gap.start < gap.end && strings.Contains(text[gap.start:gap.end], "#") {
		comma := skipSpaceAndComments(text, gap.start)
		gap = splice{comma, min(len(text), comma+1), ""}
	}
	return []splice{member, gap}
}

func (n *Node) renderAdded() []string {
	rendered := make([]string, len(n.added))
	for i, change := range n.added {
		rendered[i] = change.render()
	}
	return rendered
}

// blockIndent is the indentation of the members of a block collection.
func (n *Node) blockIndent() string {
	if len(n.members) == 0 {
		return ""
	}
	if n.is(yaml.MappingNode) {
		return strings.Repeat(" ", n.members[0].key.yaml.Column-1)
	}
	blanks, _ := indentBefore(n.doc.text, n.contentStart())
	return blanks
}

// flowIndent is the indentation of the members of a flow collection, if they are on
// lines of their own.
func (n *Node) flowIndent() (indent string, ownLines bool) {
	if len(n.members) == 0 {
		return "", false
	}
	return indentBefore(n.doc.text, n.members[len(n.members)-1].memberStart())
}
