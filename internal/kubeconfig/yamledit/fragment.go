package yamledit

import (
	"errors"
	"reflect"
	"slices"
	"strings"
)

// Fragment returns the exact text of n and its key, as a YAML document of its
// own: indented as it was, or in braces if it comes from a flow mapping.
func (n *Node) Fragment() (string, error) {
	if err := n.checkUnshared(); err != nil {
		return "", err
	}
	start := n.memberStart()
	before, after := n.parent.fragmentDelimiters()
	fragment := before + n.doc.text[start:max(start, n.end())] + after
	if field, err := ParseFragment(fragment); err != nil || !reflect.DeepEqual(field.Value.data(), n.data) {
		return "", ErrLayout
	}
	return fragment, nil
}

// ParseFragment reads the result of [Node.Fragment].
func ParseFragment(fragment string) (Field, error) {
	data, err := readData([]byte(fragment + "\n"))
	fields, _ := valueOf(data).(Map)
	if err != nil || len(fields) != 1 {
		return Field{}, errors.New("the saved text is not one YAML field")
	}
	return fields[0], nil
}

// Restore returns the change that puts field, parsed from fragment, in the place
// of key in mapping n. The fragment's own text is used unless the document has
// been reformatted since, in which case field is written in the present style.
func (n *Node) Restore(key string, field Field, fragment string) Change {
	return Change{in: n, old: n.Get(key), field: field, fragment: fragment}
}

func (n *Node) fragmentDelimiters() (before, after string) {
	if n.isFlow() {
		return "{", "}"
	}
	return n.blockIndent(), ""
}

// verbatim returns the text of c's fragment, if it fits the surrounding layout and has every
// comment that is there now.
func (c Change) verbatim(comments []string) (string, bool) {
	before, after := c.in.fragmentDelimiters()
	text, framed := strings.CutPrefix(c.fragment, before)
	text = strings.TrimSuffix(text, after)
	lost := func(comment string) bool { return !strings.Contains(text, comment) }
	return text, framed && text != "" && text[0] != ' ' && text[0] != '{' &&
		c.in.doc.style.allowsBreaksOf(text) && !slices.ContainsFunc(comments, lost)
}
