package credfile

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// gcloud never nests impersonation, and each level costs a call.
const maxNesting = 4

// Parse reads text, and checks that it has what its type needs. Errors call it name.
func Parse(name, text string) (*File, error) {
	f, err := parse([]byte(text), 1)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, syntaxError(name, text, syntax)
	}
	if err != nil {
		return nil, token.ErrConfig.Errorf("%s is not usable as Google credentials: %w", name, err).
			WithRemedy("give a service account key, or a file that gcloud wrote for Application Default Credentials")
	}
	return f, nil
}

// parse goes through a map. Unmarshalling into File makes encoding/json analyse
// all its types first, which adds a tenth to the instructions of a cache hit.
func parse(data []byte, depth int) (*File, error) {
	var object map[string]json.RawMessage
	if err := json.Unmarshal(data, &object); err != nil {
		if _, ok := errors.AsType[*json.SyntaxError](err); ok {
			return nil, err
		}
		return nil, errors.New("it is not a JSON object")
	}
	f := new(File)
	for field, value := range reflect.ValueOf(f).Elem().Fields() {
		name := field.Tag.Get("json")
		if raw, ok := object[name]; ok && name != "-" && json.Unmarshal(raw, value.Addr().Interface()) != nil {
			return nil, errors.New(name + " holds the wrong type of value")
		}
	}
	err := f.check()
	switch source := object["source_credentials"]; {
	case err != nil, f.Type != Impersonated:
	case len(source) == 0 || source[0] != '{':
		err = errors.New("source_credentials is missing")
	case depth == maxNesting:
		err = errors.New("source_credentials is nested too deeply")
	default:
		f.Source, err = parse(source, depth+1)
	}
	return f, err
}

func syntaxError(name, text string, err *json.SyntaxError) error {
	line := 1 + strings.Count(text[:err.Offset], "\n")
	if strings.Contains(err.Error(), "unexpected end") {
		return token.ErrConfig.Errorf("%s, line %d: the JSON is empty or cut short", name, line).
			WithRemedy("download or create the credentials again")
	}
	return token.ErrConfig.Errorf("%s, line %d: this is not valid JSON", name, line).
		WithRemedy("remove any comment, trailing comma or other added text, or download the credentials again")
}
