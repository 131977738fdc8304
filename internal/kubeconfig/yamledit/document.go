// Package yamledit changes a YAML or JSON document by splicing its own text, so
// that every byte outside the changed members stays as it was.
//
// The YAML library finds where nodes start, and this package where they end.
// Neither is trusted: [Document.Bytes] reads the result as client-go would, and
// returns it only if it holds the intended changes and no other.
package yamledit

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
)

// ErrLayout means that the text is written in a way that cannot be edited safely.
var ErrLayout = errors.New("it uses a form of YAML that cannot be edited safely")

// A Document is the first one in a file, which is all that client-go reads.
type Document struct {
	original []byte
	text     string // in UTF-8, with no byte order mark
	root     *Node
	style    style
}

// Parse reads a document that is a mapping, or empty. Its errors quote nothing.
func Parse(original []byte) (*Document, error) {
	text := safefile.DecodeText(original)
	d := &Document{original: original, text: text}
	data, err := readData(original)
	var parsed yaml.Node
	if err != nil || yaml.Unmarshal([]byte(text), &parsed) != nil || !bytes.Equal(d.encode(text), original) {
		return nil, ErrLayout
	}

	switch data.(type) {
	case nil:
		d.root = &Node{doc: d, yaml: &yaml.Node{Kind: yaml.MappingNode}, start: len(text), data: map[string]any{}}
	case map[string]any:
		if len(parsed.Content) == 0 {
			return nil, ErrLayout
		}
		d.root = newIndexer(d).index(parsed.Content[0], nil, data)
	default:
		return nil, errors.New("it is not a mapping")
	}
	d.style = detectStyle(d)
	return d, nil
}

// Root returns the top-level mapping. Nodes always show the document as it was
// parsed, whatever has been applied since.
func (d *Document) Root() *Node { return d.root }

// Bytes returns the text with the changes that were applied, in its own encoding.
func (d *Document) Bytes() ([]byte, error) {
	if !d.root.dirty {
		return d.original, nil
	}
	text, ok := d.spliced()
	if !ok {
		return nil, ErrLayout
	}
	result := d.encode(text)
	if got, err := readData(result); err != nil || !reflect.DeepEqual(got, d.root.intendedData()) {
		return nil, ErrLayout
	}
	return result, nil
}

// readData takes the first step of client-go's loader, after which unknown
// fields are still there to be compared.
func readData(text []byte) (data any, err error) {
	asJSON, err := kubeyaml.YAMLToJSON(text)
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(asJSON))
	decoder.UseNumber()
	err = decoder.Decode(&data)
	return data, err
}

func (d *Document) encode(text string) []byte {
	mark, encode := safefile.Encoding(d.original)
	return append(mark, encode(text)...)
}

// A Node is a value in a document. A nil Node is one that is missing, and can
// still be read from.
type Node struct {
	doc      *Document
	yaml     *yaml.Node
	data     any // what client-go reads here, as encoding/json would hold it
	start    int // offset in the text of its anchor or tag, or else of itself
	parent   *Node
	key      *Node   // if the parent is a mapping
	previous *Node   // if the parent is a list
	members  []*Node // a list's items, or a mapping's values
	aliased  bool    // an alias repeats it elsewhere

	dirty  bool     // it, or something in it, has changed members
	change *Change  // replaces or removes it
	added  []Change // new members
}

// Get returns the value written under key in a mapping, or nil.
func (n *Node) Get(key string) *Node {
	if !n.is(yaml.MappingNode) {
		return nil
	}
	for _, member := range slices.Backward(n.members) {
		if member.key.yaml.Value == key {
			return member
		}
	}
	return nil
}

// Items returns the items written in a list.
func (n *Node) Items() []*Node {
	if !n.is(yaml.SequenceNode) {
		return nil
	}
	return n.members
}

// Text returns the string that a mapping has under key, even through an alias.
func (n *Node) Text(key string) string {
	if n == nil {
		return ""
	}
	fields, _ := n.data.(map[string]any)
	text, _ := fields[key].(string)
	return text
}

// Value returns what n holds, with the keys of its mappings sorted, or nil.
func (n *Node) Value() Value {
	if n == nil {
		return nil
	}
	return valueOf(n.data)
}

func (n *Node) is(kind yaml.Kind) bool { return n != nil && n.yaml.Kind == kind }
func (n *Node) isFlow() bool           { return n.yaml.Style&yaml.FlowStyle != 0 }

// An indexer turns the library's lines and columns into offsets. Nodes come in
// the order of the text, so one pass is enough even for JSON on a single line.
type indexer struct {
	doc                  *Document
	offset, line, column int
	anchors              map[*yaml.Node]*Node
}

func newIndexer(d *Document) *indexer {
	return &indexer{doc: d, line: 1, column: 1, anchors: map[*yaml.Node]*Node{}}
}

func (x *indexer) index(parsed *yaml.Node, parent *Node, data any) *Node {
	n := &Node{doc: x.doc, yaml: parsed, data: data, parent: parent, start: x.seek(parsed.Line, parsed.Column)}
	if parsed.Anchor != "" {
		x.anchors[parsed] = n
	}
	if anchor := x.anchors[parsed.Alias]; anchor != nil {
		anchor.aliased = true
	}

	switch parsed.Kind {
	case yaml.MappingNode:
		fields, _ := data.(map[string]any)
		for pair := range slices.Chunk(parsed.Content, 2) {
			key := x.index(pair[0], n, nil)
			value := x.index(pair[1], n, fields[pair[0].Value])
			value.key = key
			n.members = append(n.members, value)
		}
	case yaml.SequenceNode:
		items, _ := data.([]any)
		for i, item := range parsed.Content {
			var itemData any
			if i < len(items) {
				itemData = items[i]
			}
			n.members = append(n.members, x.index(item, n, itemData))
			if i > 0 {
				n.members[i].previous = n.members[i-1]
			}
		}
	}
	return n
}

func (x *indexer) seek(line, column int) int {
	text := x.doc.text
	for x.offset < len(text) && (x.line < line || (x.line == line && x.column < column)) {
		r, size := utf8.DecodeRuneInString(text[x.offset:])
		x.column++
		if isBreak(r) && !strings.HasPrefix(text[x.offset:], "\r\n") {
			x.line, x.column = x.line+1, 1
		}
		x.offset += size
	}
	return x.offset
}
