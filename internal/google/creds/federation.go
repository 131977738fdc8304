// Package subject gets the token that federation presents to Google.
//
// x/oauth2 can do this itself, but only from the process's environment, with no
// say in whether a program runs, and with errors that quote the token.
package subject

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/api"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/credfile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/textfile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// MaxSize is the size of the largest subject token. SAML's reach tens of KiB.
const MaxSize = 1 << 20

// FromFile reads the token in a file.
func FromFile(path string, format credfile.Format) (string, error) {
	text, err := textfile.Read(path, MaxSize)
	if err != nil {
		return "", err
	}
	subjectToken := extract(text, format)
	if subjectToken == "" {
		return "", token.ErrConfig.Errorf("%s holds no subject token in the format that the credentials name", path).
			WithRemedy("check what writes that file, and the format in credential_source")
	}
	return subjectToken, nil
}

// FromURL fetches the token at a URL.
func FromURL(ctx context.Context, c *api.Client, s credfile.Subject) (string, error) {
	header := http.Header{}
	for name, value := range s.Headers {
		header.Set(name, value)
	}
	reply, err := c.Do(ctx, api.Request{URL: s.URL, Header: header})
	if refusal := api.Denial(err); refusal != nil {
		return "", token.ErrLogin.Errorf("cannot get the subject token: %w", refusal).
			WithRemedy("check the url and headers in credential_source; those of a CI job end with the job")
	}
	if err != nil {
		return "", err
	}
	subjectToken := extract(string(reply.Body), s.Format)
	if subjectToken == "" || len(subjectToken) > MaxSize {
		return "", api.Garbled(api.Host(s.URL))
	}
	return subjectToken, nil
}

// extract returns the token in text, or "".
func extract(text string, format credfile.Format) string {
	if format.Type != "json" {
		return strings.TrimSpace(text)
	}
	var fields map[string]json.RawMessage
	var value string
	if json.Unmarshal([]byte(text), &fields) != nil || json.Unmarshal(fields[format.Field], &value) != nil {
		return ""
	}
	return value
}
