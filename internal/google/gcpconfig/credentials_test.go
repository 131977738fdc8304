package gcpconfig

import (
	"errors"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	user        = `{"type": "authorized_user", "client_id": "id", "client_secret": "SECRET", "refresh_token": "SECRET"}`
	key         = `{"type": "service_account", "client_email": "ci@example.com", "private_key": "SECRET"}`
	generateURL = "https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/deploy@example.com:generateAccessToken"
)

func external(source string) string {
	return `{"type": "external_account", "audience": "a", "subject_token_type": "t", "credential_source": ` + source + `}`
}

func impersonated(source string) string {
	return `{"type": "impersonated_service_account", "service_account_impersonation_url": "` + generateURL + `", "source_credentials": ` + source + `}`
}

func malformed() map[string]string {
	return map[string]string{
		"":                              "key.json, line 1",
		"{\n\"private_key\":\n\"SECRET": "key.json, line 3: this is not valid JSON, or is cut short",
		`{"private_key": "SECRET",}`:    "line 1: this is not valid JSON",
		`["SECRET"]`:                    "not a JSON object",
		`null`:                          "type is missing",
		`{"installed": {}}`:             "type is missing",
		`{"type": "SECRET"}`:            "its type is none of",
		`{"type": "service_account"}`:   "client_email is missing",
		`{"refresh_token": ["SECRET"]}`: "refresh_token holds the wrong type",
		user[:len(user)-1] + `, "token_uri": "SECRET"}`: "token_uri is malformed",
		external(`{}`):                                                    "credential_source names no",
		external(`{"environment_id": "aws2"}`):                            "environment_id",
		external(`{"headers": {"SECRET": 1}}`):                            "credential_source holds the wrong type",
		external(`{"executable": {"command": " "}}`):                      "command is missing",
		external(`{"executable": {"command": "a", "timeout_millis": 1}}`): "timeout_millis",
		external(`{"file": "a", "format": {"type": "json"}}`):             "subject_token_field_name",
		impersonated("null"):                                              "source_credentials is missing",
		impersonated(impersonated(impersonated(impersonated(user)))):      "nested too deeply",
	}
}

func TestErrorsNameTheFaultAndQuoteNothing(t *testing.T) {
	for text, want := range malformed() {
		_, err := parseCredentials("key.json", text)
		if !errors.Is(err, token.ErrConfig) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestOnlyImpersonatedCredentialsHaveASource(t *testing.T) {
	text := strings.Replace(external(`{"file": "a"}`), "{", `{"source_credentials": `+impersonated(user)+`, `, 1)
	if f, err := parseCredentials("key.json", text); err != nil || f.Source != nil {
		t.Errorf("got %+v, %v", f, err)
	}
}

func TestOnlyGooglesSignInServersCount(t *testing.T) {
	for url, want := range map[string]bool{
		"https://oauth2.googleapis.com/token":        true,
		"https://accounts.google.com/o/oauth2/token": true,
		generateURL:                                        true,
		"http://oauth2.googleapis.com/token":               false,
		"https://oauth2.googleapis.com:8443/token":         false,
		"https://oauth2.googleapis.com.example.com/token":  false,
		"https://oauth2.googleapis.com@example.com/token":  false,
		"https://example.com/oauth2.googleapis.com":        false,
		"https://storage.googleapis.com/bucket/token.json": false,
	} {
		if IsGoogle(url) != want {
			t.Errorf("IsGoogle(%q) is %v", url, !want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range []string{user, key, impersonated(key), external(`{"file": "a"}`)} {
		f.Add(text)
	}
	for text := range malformed() {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		file, err := parseCredentials("key.json", text)
		if err != nil {
			if !errors.Is(err, token.ErrConfig) || strings.Contains(err.Error(), "\n") {
				t.Errorf("want one line of configuration error: %q", err)
			}
			return
		}
		base := file.Base()
		if file.Type == TypeImpersonated && file.Target() == "" {
			t.Error("impersonation has no target")
		}
		if file.checkUntrusted() == nil && (base.Type == TypeExternal || base.TokenURI != "" && !IsGoogle(base.TokenURI)) {
			t.Errorf("%s passes the check for untrusted input", text)
		}
	})
}
