package yamledit

import (
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// A Value is something to write: a [Text], [Bool], [Number], [List] or [Map].
type Value interface {
	// data returns the value as encoding/json would hold it.
	data() any
}

type (
	// Text is a string. It is quoted wherever a reader could take it for more.
	Text string

	// Bool is true or false.
	Bool bool

	// Number is a number, spelled as in JSON.
	Number string

	// A List is a sequence.
	List []Value

	// A Map is a mapping, in order. Fields whose Value is nil are not written.
	Map []Field

	null struct{}
)

// A Field is a member of a [Map].
type Field struct {
	Key   string
	Value Value
}

// Texts makes a [List] of strings.
func Texts(texts []string) List {
	list := make(List, len(texts))
	for i, text := range texts {
		list[i] = Text(text)
	}
	return list
}

func (t Text) data() any   { return string(t) }
func (b Bool) data() any   { return bool(b) }
func (n Number) data() any { return json.Number(n) }
func (null) data() any     { return nil }

func (l List) data() any {
	items := make([]any, len(l))
	for i, item := range l {
		items[i] = item.data()
	}
	return items
}

func (m Map) data() any {
	fields := make(map[string]any, len(m))
	for _, field := range m.written() {
		fields[field.Key] = field.Value.data()
	}
	return fields
}

func (m Map) written() Map {
	return slices.DeleteFunc(slices.Clone(m), func(f Field) bool { return f.Value == nil })
}

func valueOf(data any) Value {
	switch data := data.(type) {
	case string:
		return Text(data)
	case bool:
		return Bool(data)
	case json.Number:
		return Number(data)
	case []any:
		list := make(List, len(data))
		for i, item := range data {
			list[i] = valueOf(item)
		}
		return list
	case map[string]any:
		fields := Map{}
		for _, key := range slices.Sorted(maps.Keys(data)) {
			fields = append(fields, Field{key, valueOf(data[key])})
		}
		return fields
	}
	return null{}
}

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
