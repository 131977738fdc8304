package credfile

import (
	"encoding/json"
	"errors"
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

// parse decodes a field at a time. It runs on every cache hit, and for
// encoding/json to learn a struct as large as File would take longer than all the
// rest of the key.
func parse(data []byte, depth int) (*File, error) {
	var object map[string]json.RawMessage
	if err := json.Unmarshal(data, &object); err != nil {
		if _, ok := errors.AsType[*json.SyntaxError](err); ok {
			return nil, err
		}
		return nil, errors.New("it is not a JSON object")
	}
	f := new(File)
	for _, field := range f.fields() {
		if value, ok := object[field.name]; ok && json.Unmarshal(value, field.pointer) != nil {
			return nil, errors.New(field.name + " holds the wrong type of value")
		}
	}
	if err := f.check(); err != nil || f.Type != Impersonated {
		return f, err
	}

	var err error
	switch source := object["source_credentials"]; {
	case len(source) == 0 || source[0] != '{':
		err = errors.New("source_credentials is missing")
	case depth == maxNesting:
		err = errors.New("source_credentials is nested too deeply")
	default:
		f.Source, err = parse(source, depth+1)
	}
	return f, err
}

type field struct {
	name    string
	pointer any
}

func (f *File) fields() []field {
	return []field{
		{"type", &f.Type},
		{"universe_domain", &f.Universe},
		{"project_id", &f.Project},
		{"quota_project_id", &f.QuotaProject},
		{"token_uri", &f.TokenURI},
		{"client_email", &f.ClientEmail},
		{"private_key", &f.PrivateKey},
		{"private_key_id", &f.PrivateKeyID},
		{"account", &f.Account},
		{"client_id", &f.ClientID},
		{"client_secret", &f.ClientSecret},
		{"refresh_token", &f.RefreshToken},
		{"audience", &f.Audience},
		{"subject_token_type", &f.SubjectTokenType},
		{"token_url", &f.TokenURL},
		{"workforce_pool_user_project", &f.UserProject},
		{"credential_source", &f.Subject},
		{"service_account_impersonation_url", &f.ImpersonationURL},
		{"service_account_impersonation", &f.Impersonation},
		{"delegates", &f.Delegates},
	}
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
