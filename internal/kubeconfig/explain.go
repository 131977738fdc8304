package kubeconfig

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/textfile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// explain stands in for an error of client-go's loader. Those often give no
// line, and some quote the file: the one for a repeated name prints every token.
func explain(path string, data []byte, loadErr error) error {
	text, err := textfile.Decode(data)
	if err != nil {
		return token.ErrConfig.Errorf("%s: %w", path, err).WithRemedy("save the file as UTF-8")
	}
	line, cause := findFault(text, loadErr)
	return token.ErrConfig.Errorf("%s:%d: %s", path, line, cause).
		WithRemedy("correct the file; kubectl cannot read it either")
}

func findFault(text string, loadErr error) (line int, cause string) {
	if at := strings.IndexFunc(text, forbiddenInYAML); at >= 0 {
		return lineAt(text, at), "a control character, or text that is not UTF-8"
	}
	var doc yaml.Node
	if yaml.Unmarshal([]byte(text), &doc) != nil || len(doc.Content) == 0 {
		return syntaxFault(text, loadErr.Error())
	}
	root := doc.Content[0]
	if root.Kind != yaml.MappingNode {
		return root.Line, "not a kubeconfig, which is a mapping with clusters, users and contexts"
	}
	if name := repeatedName(root); name != nil {
		return name.Line, fmt.Sprintf("the name %q is used twice in one list", name.Value)
	}
	switch field, at := narrow(root, root); {
	case field == "":
		return at.Line, "not a valid kubeconfig"
	case strings.EqualFold(field, "kind"):
		return at.Line, "kind has to be Config"
	case strings.EqualFold(field, "apiVersion") && at == root.Content[0]:
		return at.Line, "apiVersion has to be v1"
	case strings.HasSuffix(field, "-data"):
		return at.Line, field + " is not base64"
	default:
		return at.Line, field + " has a value of the wrong type (a number, or a word such as yes, needs quotes to be text)"
	}
}

func forbiddenInYAML(r rune) bool {
	return r == utf8.RuneError || (unicode.IsControl(r) && !strings.ContainsRune("\t\r\n\u0085", r))
}

func lineAt(text string, offset int) int { return 1 + strings.Count(text[:offset], "\n") }

// syntaxFault reads the YAML library's message. Those that come with a line
// number are fixed phrases, and so are safe to repeat.
func syntaxFault(text, message string) (line int, cause string) {
	if _, rest, ok := strings.Cut(message, "yaml: unknown anchor '"); ok {
		name, _, _ := strings.Cut(rest, "'")
		return lineAt(text, max(0, strings.Index(text, "*"+name))), "an alias (*) that has no anchor"
	}
	if message == "yaml: found character that cannot start any token" { // it gives no number for the first line
		return 1, strings.TrimPrefix(message, "yaml: ")
	}
	rest, ok := strings.CutPrefix(message, "yaml: line ")
	number, cause, _ := strings.Cut(rest, ": ")
	line, err := strconv.Atoi(number)
	if !ok || err != nil {
		return 1, "not valid YAML or JSON"
	}
	// The library's parser counts lines from 0, and its scanner from 1.
	for _, expected := range []string{"key", "node content", "'-' indicator", "',' or", "<document start>"} {
		if strings.HasPrefix(cause, "did not find expected "+expected) {
			line++
		}
	}
	return min(line, lineAt(text, len(strings.TrimRight(text, "\r\n")))), cause
}

// repeatedName finds the second use of a name in a list of entries.
func repeatedName(root *yaml.Node) *yaml.Node {
	for _, section := range []string{"clusters", "users", "contexts", "extensions"} {
		entries := lookup(root, section)
		if entries == nil {
			continue
		}
		seen := map[string]bool{}
		for _, entry := range entries.Content {
			if name := lookup(entry, "name"); name != nil {
				if seen[name.Value] {
					return name
				}
				seen[name.Value] = true
			}
		}
	}
	return nil
}

// lookup returns the value of key in a mapping, or nil.
func lookup(mapping *yaml.Node, key string) *yaml.Node {
	if mapping.Kind != yaml.MappingNode {
		return nil
	}
	for i := 0; i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return mapping.Content[i+1]
		}
	}
	return nil
}

// narrow cuts the tree under root down to one member of n at a time, until it
// has the innermost field that client-go refuses. Since client-go ignores the
// fields that it does not know, the field's name is not the user's text.
func narrow(root, n *yaml.Node) (field string, at *yaml.Node) {
	members, width := n.Content, 1
	if n.Kind == yaml.MappingNode {
		width = 2
	}
	if n.Content = nil; refused(root) {
		return "", n
	}
	for i := 0; i < len(members); i += width {
		if n.Content = members[i : i+width]; !refused(root) {
			continue
		}
		field, at = narrow(root, members[i+width-1])
		if field == "" && n.Kind == yaml.MappingNode {
			return members[i].Value, members[i]
		}
		return field, at
	}
	return "", n
}

func refused(root *yaml.Node) bool {
	data, err := yaml.Marshal(root)
	if err != nil {
		return false
	}
	_, err = clientcmd.Load(data)
	// An alias may have been cut off from its anchor.
	return err != nil && !strings.Contains(err.Error(), "unknown anchor")
}
