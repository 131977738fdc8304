package kubeconfig

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// explain replaces an error of client-go's loader, because some of those quote
// the file: the one for a repeated name prints every token.
func explain(path string, data []byte, loadErr error) error {
	text, err := safefile.DecodeText(data)
	if err != nil {
		return token.ErrConfig.Errorf("%s: %w", path, err).WithRemedy("save the file as UTF-8")
	}
	line, cause := findCause(text, loadErr)
	if line > 0 {
		path += ":" + strconv.Itoa(line)
	}
	return token.ErrConfig.Errorf("%s: %s", path, cause).WithRemedy("correct the file; kubectl cannot read it either")
}

// findCause returns 0 for the line where the parser gives none.
func findCause(text string, loadErr error) (line int, cause string) {
	var lists map[string]yaml.Node
	message := loadErr.Error()
	switch err := yaml.Unmarshal([]byte(text), &lists); {
	case strings.HasPrefix(message, "yaml: "):
		return syntaxError(text, message)
	case err != nil:
		return 0, "not a kubeconfig, which is a mapping with clusters, users and contexts"
	}
	for _, list := range []string{"clusters", "users", "contexts", "extensions"} {
		seen := map[string]bool{}
		for _, node := range lists[list].Content {
			var entry struct{ Name string }
			if node.Decode(&entry) == nil && seen[entry.Name] {
				return node.Line, fmt.Sprintf("the name %q is used twice in one list", entry.Name)
			}
			seen[entry.Name] = true
		}
	}
	if wrongType, ok := errors.AsType[*json.UnmarshalTypeError](loadErr); ok {
		return 0, wrongType.Field + " has a value of the wrong type (a number, or a word such as yes, needs quotes to be text)"
	}
	if _, ok := errors.AsType[base64.CorruptInputError](loadErr); ok {
		return 0, "a field whose name ends in -data is not base64"
	}
	return 0, "not a valid kubeconfig, which has apiVersion v1 and kind Config"
}

// syntaxError reads the YAML library's message. Those that come with a line
// number are fixed phrases, and so are safe to repeat.
func syntaxError(text, message string) (line int, cause string) {
	rest, ok := strings.CutPrefix(message, "yaml: line ")
	number, cause, _ := strings.Cut(rest, ": ")
	line, err := strconv.Atoi(number)
	switch {
	case strings.HasPrefix(message, "yaml: unknown anchor"):
		return 0, "an alias (*) has no anchor"
	case !ok || err != nil:
		return 0, "not valid YAML or JSON in UTF-8"
	}
	// The library's parser counts lines from 0, and its scanner from 1.
	for _, expected := range []string{"key", "node content", "'-' indicator", "',' or", "<document start>"} {
		if strings.HasPrefix(cause, "did not find expected "+expected) {
			line++
		}
	}
	return min(line, 1+strings.Count(strings.TrimRight(text, "\r\n"), "\n")), cause
}
