package yamledit

import (
	"encoding/json"
	"maps"
	"slices"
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
