package yamledit

import (
	"fmt"
	"maps"
	"reflect"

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
		return errShared(c.in)
	}
	for n := c.in; n != nil; n = n.parent {
		if n.aliased {
			return errShared(n)
		}
	}
	if c.old == nil {
		return nil
	}
	return c.old.checkUnshared()
}

// inherits reports whether n has members that are written elsewhere.
func (n *Node) inherits() bool { return n.is(yaml.AliasNode) || n.Get("<<") != nil }

func (n *Node) checkUnshared() (err error) {
	n.walk(func(inner *Node) {
		if err == nil && (inner.aliased || inner.is(yaml.AliasNode)) {
			err = errShared(inner)
		}
	})
	return err
}

func errShared(n *Node) error {
	return fmt.Errorf("line %d shares text with another place through a YAML anchor, alias or merge key", n.yaml.Line)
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
		switch key := member.key.yaml.Value; {
		case member.removed():
			delete(fields, key)
		case member.change != nil:
			delete(fields, key)
			fields[member.change.field.Key] = member.intendedData()
		case member.dirty:
			fields[key] = member.intendedData()
		}
	}
	for _, change := range n.added {
		fields[change.field.Key] = change.field.Value.data()
	}
	return fields
}

func (n *Node) removed() bool { return n.change != nil && n.change.field.Value == nil }
