package credfile

import (
	"encoding/json"
	"errors"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Parse reads text, and checks that it has what its type needs. Errors call it name.
func Parse(name, text string) (*File, error) {
	f := new(File)
	err := json.Unmarshal([]byte(text), f)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, syntaxError(name, text, syntax)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mismatch.Field != "" {
		field, _, _ := strings.Cut(mismatch.Field, ".")
		err = errors.New(field + " holds the wrong type of value")
	} else if err != nil {
		err = errors.New("it is not a JSON object")
	} else if err = f.check(1); err == nil {
		return f, nil
	}
	return nil, token.ErrConfig.Errorf("%s is not usable as Google credentials: %w", name, err).
		WithRemedy("give a service account key, or a file that gcloud wrote for Application Default Credentials")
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
