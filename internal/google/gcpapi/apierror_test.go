package gcpapi

import (
	"strings"
	"testing"
)

func errorBodies() map[string]string {
	return map[string]string{
		`{"error": "invalid_grant", "error_description": "Token has been expired or revoked."}`:                       " invalid_grant (it has expired or was revoked)",
		`{"error": "invalid_grant", "error_subtype": "invalid_rapt"}`:                                                 " invalid_grant invalid_rapt",
		`{"error": "invalid_grant", "error_description": "reauth related error (invalid_rapt)"}`:                      " invalid_grant invalid_rapt",
		`{"error": {"status": "PERMISSION_DENIED", "message": "x", "details": [{}, {"reason": "SERVICE_DISABLED"}]}}`: " PERMISSION_DENIED SERVICE_DISABLED",
		`{"error": "ya29.token", "error_description": "ya29.token"}`:                                                  "",
		`<html>ya29.token</html>`: "",
	}
}

func TestAnAPIErrorKeepsCodesAndNoFreeText(t *testing.T) {
	for body, want := range errorBodies() {
		r := ParseAPIError("google.test", 400, []byte(body))
		if r.Error() != "google.test answered 400"+want || r.NeedsReauth() != strings.Contains(want, "rapt") {
			t.Errorf("%s: got %q, and NeedsReauth %v", body, r, r.NeedsReauth())
		}
	}
}

func FuzzParseAPIError(f *testing.F) {
	for body := range errorBodies() {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		text := ParseAPIError("google.test", 400, body).Error()
		if len(text) > 200 || !IsWord(strings.ReplaceAll(text, " ", "")) {
			t.Errorf("not a short, plain line: %q", text)
		}
	})
}
