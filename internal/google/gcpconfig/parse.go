package gcpconfig

import (
	"cmp"
	"encoding/json"
	"errors"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// gcloud never nests impersonation, and each level costs a call.
const maxNesting = 4

// ParseCredentials reads text, and checks that it has what its type needs. Errors call it name.
func ParseCredentials(name, text string) (*Credentials, error) {
	f, err := parseCredentials([]byte(text), 1)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, syntaxError(name, text, syntax)
	}
	if err != nil {
		return nil, token.ErrConfig.Errorf("%s is not usable as Google credentials: %w", name, err).
			WithRemedy("give a service account key, or a file that gcloud wrote for Application Default Credentials")
	}
	return f, nil
}

func parseCredentials(data []byte, depth int) (*Credentials, error) {
	var parsed struct {
		Credentials
		Source json.RawMessage `json:"source_credentials"`
	}
	err := json.Unmarshal(data, &parsed)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field == "" {
		return nil, errors.New("it is not a JSON object")
	} else if ok {
		field, _, _ := strings.Cut(strings.TrimPrefix(wrong.Field, "Credentials."), ".") // a header's name follows
		return nil, errors.New(field + " holds the wrong type of value")
	}
	f := &parsed.Credentials
	switch err = cmp.Or(err, f.check()); {
	case err != nil, f.Type != TypeImpersonated:
	case len(parsed.Source) == 0 || parsed.Source[0] != '{':
		err = errors.New("source_credentials is missing")
	case depth == maxNesting:
		err = errors.New("source_credentials is nested too deeply")
	default:
		f.Source, err = parseCredentials(parsed.Source, depth+1)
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
