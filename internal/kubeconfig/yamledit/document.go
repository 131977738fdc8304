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
	text, err := safefile.DecodeText(original)
	if err != nil {
		return nil, err
	}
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
