package yamledit

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A Change adds, replaces or removes one member of a mapping or list. It does
// nothing until it is given to [Document.Apply].
type Change struct {
	in       *Node
	old      *Node  // nil to add
	field    Field  // with no Value to remove; with no Key in a list
	fragment string // the text to write, if it fits the surrounding layout
}

// Merge returns the fewest changes that give mapping n these fields. It removes
// a field whose Value is nil, merges a [Map] in turn, and keeps all other fields.
func (n *Node) Merge(fields Map) []Change {
	var changes []Change
	for _, field := range fields {
		old := n.Get(field.Key)
		inner, isMap := field.Value.(Map)
		switch {
		case old == nil && field.Value == nil && !n.inherits():
		case isMap && old.is(yaml.MappingNode) && len(old.members) > 0:
			changes = append(changes, old.Merge(inner)...)
		case old == nil || field.Value == nil || !reflect.DeepEqual(old.data, field.Value.data()):
			changes = append(changes, Change{in: n, old: old, field: field})
		}
	}
	return changes
}

// Append returns the changes that add items to the list under key in mapping n.
func (n *Node) Append(key string, items ...Value) []Change {
	list := n.Get(key)
	if len(list.Items()) == 0 && len(items) > 0 {
		return []Change{{in: n, old: list, field: Field{key, List(items)}}}
	}
	changes := make([]Change, len(items))
	for i, item := range items {
		changes[i] = Change{in: list, field: Field{Value: item}}
	}
	return changes
}

// Replace returns the change that puts field in the place of n and its key.
func (n *Node) Replace(field Field) Change { return Change{in: n.parent, old: n, field: field} }

// Remove returns the change that takes n out of its mapping or list.
func (n *Node) Remove() Change { return Change{in: n.parent, old: n} }

// Apply makes all of the changes, or none if one of them is not safe.
func (d *Document) Apply(changes ...Change) error {
	for _, change := range changes {
		if err := change.check(); err != nil {
			return err
		}
	}
	for _, change := range changes {
		if change.old != nil {
			change.old.change = &change
		} else {
			change.in.added = append(change.in.added, change)
		}
		for n := change.in; n != nil; n = n.parent {
			n.dirty = true
		}
	}
	return nil
}

// check refuses a change that would reach another entry through an alias, or
// lose what an alias stands for.
func (c Change) check() error {
	if c.in.inherits() {
		return errShared(c.in.yaml)
	}
	for n := c.in; n != nil; n = n.parent {
		if n.doc.aliased[n.yaml] {
			return errShared(n.yaml)
		}
	}
	if c.old == nil {
		return nil
	}
	return c.in.doc.checkUnshared(c.old.yaml)
}

// inherits reports whether n has members that are written elsewhere.
func (n *Node) inherits() bool { return n.is(yaml.AliasNode) || n.Get("<<") != nil }

func (d *Document) checkUnshared(n *yaml.Node) error {
	if d.aliased[n] || n.Kind == yaml.AliasNode {
		return errShared(n)
	}
	for _, inner := range n.Content {
		if err := d.checkUnshared(inner); err != nil {
			return err
		}
	}
	return nil
}

func errShared(n *yaml.Node) error {
	return fmt.Errorf("line %d shares text with another place through a YAML anchor, alias or merge key", n.Line)
}

// intendedData is what client-go should read at n once the changes are made.
func (n *Node) intendedData() any {
	switch {
	case n.change != nil:
		return n.change.field.Value.data()
	case !n.dirty:
		return n.data
	case n.is(yaml.SequenceNode):
		return n.intendedItems()
	}
	return n.intendedFields()
}

func (n *Node) intendedItems() []any {
	items := []any{}
	for _, item := range n.members {
		if !item.removed() {
			items = append(items, item.intendedData())
		}
	}
	for _, change := range n.added {
		items = append(items, change.field.Value.data())
	}
	return items
}

func (n *Node) intendedFields() map[string]any {
	old, _ := n.data.(map[string]any)
	fields := make(map[string]any, len(old))
	maps.Copy(fields, old)
	for _, member := range n.members {
		switch {
		case member.removed():
			delete(fields, member.key)
		case member.change != nil:
			delete(fields, member.key)
			fields[member.change.field.Key] = member.intendedData()
		case member.dirty:
			fields[member.key] = member.intendedData()
		}
	}
	for _, change := range n.added {
		fields[change.field.Key] = change.field.Value.data()
	}
	return fields
}

func (n *Node) removed() bool { return n.change != nil && n.change.field.Value == nil }

// Fragment returns the exact text of n and its key, as a YAML document of its
// own: indented as it was, or in braces if it comes from a flow mapping. It is ""
// for a node that is missing.
func (n *Node) Fragment() (string, error) {
	if n == nil {
		return "", nil
	}
	if err := n.doc.checkUnshared(n.yaml); err != nil {
		return "", err
	}
	before, after := n.parent.fragmentDelimiters()
	fragment := before + n.doc.text[n.start:n.end] + after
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
	indent, _ := n.indent()
	return indent, ""
}

// verbatim returns the text of c's fragment, if it fits the surrounding layout and has every
// comment that is there now.
func (c Change) verbatim(comments []string) (string, bool) {
	before, after := c.in.fragmentDelimiters()
	text, framed := strings.CutPrefix(c.fragment, before)
	text = strings.TrimSuffix(text, after)
	lost := func(comment string) bool { return !strings.Contains(text, comment) }
	startsWithKey := framed && text != "" && text[0] != ' ' && text[0] != '{'
	return text, startsWithKey && c.in.doc.style.allowsBreaksOf(text) && !slices.ContainsFunc(comments, lost)
}
