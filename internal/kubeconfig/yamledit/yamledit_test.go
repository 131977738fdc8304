package yamledit

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

func edit(text string, plan func(root *Node) []Change) (string, error) {
	doc, err := Parse([]byte(text))
	if err != nil {
		return "", err
	}
	if err := doc.Apply(plan(doc.Root())...); err != nil {
		return "", err
	}
	out, err := doc.Bytes()
	return string(out), err
}

func merging(fields Map) func(*Node) []Change {
	return func(root *Node) []Change { return root.Merge(fields) }
}

func appending(items ...Value) func(*Node) []Change {
	return func(root *Node) []Change { return root.Append("a", items...) }
}

func restoring(t *testing.T, in *Node, key, fragment string) Change {
	field, err := ParseFragment(fragment)
	if err != nil {
		t.Fatal(err)
	}
	return in.Restore(key, field, fragment)
}

func utf16File(mark, text string, order binary.AppendByteOrder) string {
	file := []byte(mark)
	for _, unit := range utf16.Encode([]rune(text)) {
		file = order.AppendUint16(file, unit)
	}
	return string(file)
}

var (
	setA    = merging(Map{{"a", Text("new")}})
	addC    = merging(Map{{"c", Map{{"d", Texts([]string{"e"})}}}})
	removeA = merging(Map{{"a", nil}})
	entry   = Map{{"name", Text("x")}, {"on", Bool(true)}}
)

var layouts = []struct {
	name, text string
	plan       func(*Node) []Change
	want       string
}{
	{"plain", "a: old # why\nb: 1\n", setA, "a: new # why\nb: 1\n"},
	{"plain over two lines", "a: one\n  two\nb: 1\n", setA, "a: new\nb: 1\n"},
	{"double quotes", `a: "x\" # y\\" # z`, setA, "a: new # z"},
	{"single quotes", "a: 'it''s' # z\n", setA, "a: new # z\n"},
	{"literal", "a: |\n  x\n\n  # y  \n# z\nb: 1\n", setA, "a: new\n# z\nb: 1\n"},
	{"comment on a literal's first line", "a: | # why\n  x\nb: 1\n", setA, "a:\n  # why\n  new\nb: 1\n"},
	{"directive and explicit key", "%YAML 1.1\n---\n? b\n: ! 1\na: old\n", setA, "%YAML 1.1\n---\n? b\n: ! 1\na: new\n"},
	{"folded", "a: >-\n  x\n  y\nb: 1\n", setA, "a: new\nb: 1\n"},
	{"nothing", "a: # why\nb: 1\n", setA, "a: new # why\nb: 1\n"},
	{"tag and unused anchor", "a: !!str &x old\nb: 1\n", setA, "a: new\nb: 1\n"},
	{"wide characters before", `{"é🙂": 1, "a": 2}`, setA, `{"é🙂": 1, "a": "new"}`},
	{"Unicode line break", "b: \"x\u2028y\"\na: old\n", setA, "b: \"x\u2028y\"\na: new\n"},
	{"same value", "a:   'new'\n", setA, "a:   'new'\n"},
	{"comments inside", "a: # one\n- x # two\n- '#'\n", merging(Map{{"a", Texts([]string{"z"})}}), "a:\n# one\n# two\n- z\n"},
	{"flow list stays one", "a: [x, [y], {z: 1}, k: v, ]\n", merging(Map{{"a", Texts([]string{"z"})}}), "a: [\"z\"]\n"},
	{"second document", "---\na: old\n---\na: other\n", setA, "---\na: new\n---\na: other\n"},

	{"empty", "", addC, "c:\n  d:\n  - e\n"},
	{"only a comment", "# mine", addC, "# mine\nc:\n  d:\n  - e\n"},
	{"only a marker", "---\n", addC, "---\nc:\n  d:\n  - e\n"},
	{"empty JSON", "{}\n", addC, `{"c": {"d": ["e"]}}` + "\n"},
	{"no final newline", "a: 1 # x", addC, "a: 1 # x\nc:\n  d:\n  - e"},
	{"CRLF", "a: 1\r\n", addC, "a: 1\r\nc:\r\n  d:\r\n  - e\r\n"},
	{"CR", "a: 1\r", addC, "a: 1\rc:\r  d:\r  - e\r"},
	{"four spaces", "a:\n    b:\n        - 1\n", addC, "a:\n    b:\n        - 1\nc:\n    d:\n        - e\n"},
	{"JSON with tabs", "{\n\t\"a\": 1\n}", addC, "{\n\t\"a\": 1,\n\t\"c\": {\n\t\t\"d\": [\n\t\t\t\"e\"\n\t\t]\n\t}\n}"},
	{"byte order mark", "\xef\xbb\xbf" + "a: old\n", setA, "\xef\xbb\xbf" + "a: new\n"},
	{"UTF-16LE", utf16File("\xff\xfe", "a: old # 🙂\r\n", binary.LittleEndian), setA, utf16File("\xff\xfe", "a: new # 🙂\r\n", binary.LittleEndian)},
	{"UTF-16BE", utf16File("\xfe\xff", "a: old\n", binary.BigEndian), setA, utf16File("\xfe\xff", "a: new\n", binary.BigEndian)},
	{"inner before outer", "a:\n  b: 1\n", merging(Map{{"z", Number("3")}, {"a", Map{{"c", Number("2")}}}}), "a:\n  b: 1\n  c: 2\nz: 3\n"},

	{"append", "a:\n  - 1 # x\n# y\nb: 1\n", appending(entry), "a:\n  - 1 # x\n  - name: x\n    \"on\": true\n# y\nb: 1\n"},
	{"append to null", "a: null\n", appending(Text("x")), "a:\n- x\n"},
	{"append to empty", "a: []\n", appending(Text("x"), Text("z")), "a:\n- x\n- z\n"},
	{"append to flow", "a: [1,]\n", appending(Text("x")), "a: [1, \"x\",]\n"},
	{"append beside an alias", "a:\n- &x 1\n- *x\n", appending(Text("z")), "a:\n- &x 1\n- *x\n- z\n"},

	{"remove", "b: 1\na:\n  c: 2\nd: 3\n", removeA, "b: 1\nd: 3\n"},
	{"remove keeps the comment", "b: 1\na: 2 # x\n", removeA, "b: 1\n # x\n"},
	{"remove first of flow", "{a: 1, b: 2}", removeA, "{b: 2}"},
	{"remove last of flow", "{b: 2, # x\n a: 1}", removeA, "{b: 2 # x\n }"},
	{"swap the only member", "{a: 1}", merging(Map{{"a", nil}, {"b", Bool(false)}}), `{"b": false}`},
}

func TestOnlyTheChangedMemberIsRewritten(t *testing.T) {
	for _, tt := range layouts {
		t.Run(tt.name, func(t *testing.T) {
			if got, err := edit(tt.text, tt.plan); err != nil || got != tt.want {
				t.Errorf("got %q, %v\nwant %q", got, err, tt.want)
			}
		})
	}
}

func TestSharedTextIsRefused(t *testing.T) {
	setInner := merging(Map{{"a", Map{{"k", Text("new")}}}})
	for name, text := range map[string]string{
		"aliased mapping": "a: &x {k: 1}\nb: *x\n",
		"aliased value":   "a: {k: &x 1}\nb: *x\n",
		"alias":           "b: &x {k: 1, other: 2}\na: *x\n",
		"merge key":       "b: &x {k: 1}\na: {<<: *x}\n",
	} {
		if got, err := edit(text, setInner); err == nil || !strings.Contains(err.Error(), "anchor") {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestAnEditThatWouldChangeSomethingElseIsRefused(t *testing.T) {
	// A line break after the block would become part of its value.
	if got, err := edit("a: |\n  x", addC); !errors.Is(err, ErrLayout) {
		t.Errorf("got %q, %v", got, err)
	}
	// Removing the last of a repeated key would make the first take effect.
	if got, err := edit("a: 1\na: 2\n", removeA); !errors.Is(err, ErrLayout) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestARefusedBatchChangesNothing(t *testing.T) {
	const text = "a: 1\nb: &x 2\nc: *x\n"
	doc, err := Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	if doc.Apply(doc.Root().Merge(Map{{"a", Text("new")}, {"b", Text("new")}})...) == nil {
		t.Error("the batch was accepted")
	}
	if got, err := doc.Bytes(); err != nil || string(got) != text {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAFragmentFollowsANewLayout(t *testing.T) {
	const fragment = "    k:\r\n      - 'x' # why\r\n      - z"
	for text, want := range map[string]string{
		"a:\r\n    k: 1\r\n": "a:\r\n" + fragment + "\r\n",
		"a:\n    k: 1\n":     "a:\n    k:\n    - x\n    - z\n",
		"a:\r\n  k: 1\r\n":   "a:\r\n  k:\r\n  - x\r\n  - z\r\n",
		`{"a": {"k": 1}}`:    `{"a": {"k": ["x", "z"]}}`,
	} {
		got, err := edit(text, func(root *Node) []Change {
			return []Change{restoring(t, root.Get("a"), "k", fragment)}
		})
		if err != nil || got != want {
			t.Errorf("in %q: got %q, %v\nwant %q", text, got, err, want)
		}
	}
}

func checkTextSurvives(t *testing.T, text string) {
	fields := Map{{"k", Text(text)}, {"list", Texts([]string{text})}}
	for _, written := range []string{Format(fields), Inline(fields)} {
		if got, err := readData([]byte(written)); err != nil || !reflect.DeepEqual(got, fields.data()) {
			t.Errorf("%q was written as %q, and read as %v, %v", text, written, got, err)
		}
	}
}

func TestAnyTextStaysText(t *testing.T) {
	pieces := []string{
		"yes", "No", "null", "~", "1", "0x", "1e3", ".inf", "2026-01-01", "-", "--", ":", " ", "#", "a", "'", `"`, `\`,
		"\n", "\r", "\t", "\x00", "\x7f", "\u0085", "\u2028", "\ufeff", "🙂", "*", "&", "!", "{", "[", ",", "<<", "=", "%", "@", "/",
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		var text strings.Builder
		for range random.IntN(4) {
			text.WriteString(pieces[random.IntN(len(pieces))])
		}
		checkTextSurvives(t, text.String())
	}
}

func FuzzText(f *testing.F) {
	for _, seed := range []string{"", "on", "a: b", "--flag=x", "\u2029"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if utf8.ValidString(text) {
			checkTextSurvives(t, text)
		}
	})
}

// FuzzEdit replaces a member and adds another. Whatever is not refused must
// hold the change, and whatever is undone must give back the same bytes.
func FuzzEdit(f *testing.F) {
	for _, tt := range layouts {
		f.Add(tt.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		doc, err := Parse([]byte(text))
		if err != nil || doc.Root().Get("a") == nil || doc.Root().Get("added") != nil {
			return
		}
		fragment, err := doc.Root().Get("a").Fragment()
		if err != nil {
			return
		}
		edited, err := edit(text, merging(Map{{"a", Texts([]string{"x", "z"})}, {"added", entry}}))
		if err != nil {
			return
		}
		var got struct{ A []string }
		if err := yaml.Unmarshal([]byte(edited), &got); err == nil && !reflect.DeepEqual(got.A, []string{"x", "z"}) {
			t.Fatalf("%q became %q", text, edited)
		}
		undone, err := edit(edited, func(root *Node) []Change {
			return []Change{restoring(t, root, "a", fragment), root.Get("added").Remove()}
		})
		if err == nil && undone != text {
			t.Fatalf("%q became %q, and then %q", text, edited, undone)
		}
	})
}
