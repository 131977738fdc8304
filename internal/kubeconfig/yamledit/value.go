package yamledit

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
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

// Inline writes a value as JSON on one line, which is also right inside YAML.
func Inline(v Value) string {
	var members []string
	switch v := v.(type) {
	case Text:
		return quote(string(v))
	case Bool, Number:
		return fmt.Sprint(v)
	case List:
		for _, item := range v {
			members = append(members, Inline(item))
		}
		return "[" + strings.Join(members, ", ") + "]"
	case Map:
		for _, field := range v.written() {
			members = append(members, quote(field.Key)+": "+Inline(field.Value))
		}
		return "{" + strings.Join(members, ", ") + "}"
	}
	return "null"
}

// scalar leaves text unquoted only if YAML 1.1 and 1.2 both read it as text.
func scalar(text string) string {
	const first = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ/"
	const later = first + "0123456789-_.@:+=,"
	switch strings.ToLower(text) {
	case "y", "n", "yes", "no", "on", "off", "true", "false", "null":
		return quote(text)
	}
	startsWell := strings.IndexAny(strings.TrimPrefix(text, "--"), first) == 0
	if !startsWell || strings.Trim(text, later) != "" || strings.HasSuffix(text, ":") {
		return quote(text)
	}
	return text
}

// quote uses only the escapes that JSON and YAML share.
func quote(text string) string {
	out := []byte{'"'}
	for _, r := range text {
		switch i := strings.IndexRune("\"\\\n\r\t", r); {
		case i >= 0:
			out = append(out, '\\', `"\nrt`[i])
		case r <= 0xffff && !unicode.IsPrint(r):
			out = fmt.Appendf(out, `\u%04x`, r)
		default:
			out = append(out, string(r)...)
		}
	}
	return string(append(out, '"'))
}
