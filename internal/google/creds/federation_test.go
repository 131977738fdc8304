package creds

import (
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpconfig"
)

const (
	jwt  = `"token_type": "urn:ietf:params:oauth:token-type:jwt", "id_token": "SECRET"`
	saml = `"token_type": "urn:ietf:params:oauth:token-type:saml2", "saml_response": "SECRET"`
)

// responses maps a program's output at time 100 to a phrase of its error, or "".
func responses() map[string]string {
	return map[string]string{
		`{"version": 1, "success": true, ` + jwt + `}`:                          "",
		`{"version": 1, "success": true, "expiration_time": 101, ` + saml + `}`: "",
		`{"version": 1, "success": true, "expiration_time": 100, ` + jwt + `}`:  "expired",
		`{"version": 2, "success": true, ` + jwt + `}`:                          "version 1",
		`{"version": 1, "success": false, "message": "SECRET"}`:                 "failure",
		`{"version": 1, "success": true, "id_token": "SECRET"}`:                 "token_type",
		`SECRET`: "not the JSON",
	}
}

func TestAProgramsResponseIsChecked(t *testing.T) {
	for output, want := range responses() {
		got, err := parseResponse([]byte(output), time.Unix(100, 0), false)
		if want == "" && got != "SECRET" || want != "" && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s: got %q, %v", output, got, err)
		}
	}
}

func FuzzResponse(f *testing.F) {
	for output := range responses() {
		f.Add([]byte(output), false)
	}
	f.Fuzz(func(t *testing.T, output []byte, needExpiry bool) {
		got, err := parseResponse(output, time.Unix(100, 0), needExpiry)
		if (got == "") == (err == nil) || err != nil && strings.Contains(err.Error(), "SECRET") {
			t.Errorf("got %q, %v", got, err)
		}
	})
}

func FuzzExtract(f *testing.F) {
	f.Add(`{"value": "token"}`, "value")
	f.Add(`{"value": {"value": 1}}`, "value")
	f.Add(" token\r\n", "")
	f.Fuzz(func(t *testing.T, text, field string) {
		if got := (gcpconfig.Format{}).Extract(text); !strings.Contains(text, got) || got != strings.TrimSpace(got) {
			t.Errorf("got %q as text", got)
		}
		got := gcpconfig.Format{Type: "json", Field: field}.Extract(text)
		if got != "" && !strings.HasPrefix(strings.TrimSpace(text), "{") {
			t.Errorf("got %q from what is not an object", got)
		}
	})
}
