// Package yamledit changes a YAML or JSON document by splicing its own text, so
// that every byte outside the changed members stays as it was.
//
// The YAML library finds the nodes, and this package where each is written.
// Neither is trusted: [Document.Bytes] reads the result as client-go would, and
// returns it only if it holds the intended changes and no other.
package yamledit

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"slices"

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
	aliased  map[*yaml.Node]bool // the nodes that an alias repeats elsewhere
	style    style
}

// Parse reads a document that is a mapping, or empty. Its errors quote nothing.
func Parse(original []byte) (*Document, error) {
	d := &Document{original: original, text: safefile.DecodeText(original), aliased: map[*yaml.Node]bool{}}
	data, err := readData(original)
	var parsed yaml.Node
	lossless := bytes.Equal(d.encode(d.text), original)
	if err != nil || !lossless || yaml.Unmarshal([]byte(d.text), &parsed) != nil {
		return nil, ErrLayout
	}

	d.root = &Node{doc: d, yaml: &yaml.Node{Kind: yaml.MappingNode}, data: data}
	if data != nil && len(parsed.Content) > 0 {
		d.root.yaml = parsed.Content[0]
	}
	if !d.root.is(yaml.MappingNode) || !d.scan() {
		return nil, ErrLayout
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
	result := d.encode(d.spliced())
	if got, err := readData(result); err != nil || !reflect.DeepEqual(got, d.root.intendedData()) {
		return nil, ErrLayout
	}
	return result, nil
}

// readData takes the first step of client-go's loader, after which unknown
// fields are still there to be compared.
func readData(text []byte) (data any, err error) {
	err = kubeyaml.Unmarshal(text, &data, func(decoder *json.Decoder) *json.Decoder {
		decoder.UseNumber()
		return decoder
	})
	return data, err
}

func (d *Document) encode(text string) []byte {
	mark, encode := safefile.Encoding(d.original)
	return append(mark, encode(text)...)
}

// A Node is a value in a document. A nil Node is one that is missing, and can
// still be read from.
type Node struct {
	doc     *Document
	yaml    *yaml.Node
	data    any // what client-go reads here, as encoding/json would hold it
	parent  *Node
	key     string  // if the parent is a mapping
	members []*Node // a list's items, or a mapping's values

	start      int      // the offset of its key or its dash, or else of itself
	end        int      // the offset after its last character, and before any comment
	membersEnd int      // the end of its last member, or else of its opening bracket
	comments   []string // those between start and end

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
		if member.key == key {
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
