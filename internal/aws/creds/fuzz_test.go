package creds

import (
	"strings"
	"testing"
)

func FuzzProcessOutput(f *testing.F) {
	f.Add(`{"Version":1,"AccessKeyId":"a","SecretAccessKey":"PLANTED","Expiration":"2030-01-31T12:00:00Z"}`)
	f.Add("\uFEFF" + `{"Version":1,"AccessKeyId":"a","SecretAccessKey":"b","SessionToken":null}`)
	f.Add(`{"Version":"PLANTED"}`)
	f.Add(`PLANTED`)
	f.Fuzz(func(t *testing.T, output string) {
		keys, _, err := parseProcessOutput([]byte(output))
		if err == nil && !keys.HasKeys() {
			t.Fatal("no keys and no error")
		}
		if err != nil && strings.Contains(err.Error(), "PLANTED") {
			t.Fatalf("the error quotes the output: %v", err)
		}
	})
}

func FuzzContainerReply(f *testing.F) {
	f.Add(`{"AccessKeyId":"a","SecretAccessKey":"b","Token":"c","Expiration":"2030-01-31T12:00:00Z"}`)
	f.Add(`null`)
	f.Fuzz(func(t *testing.T, body string) {
		if keys, err := parseContainerReply([]byte(body)); err == nil && (!keys.HasKeys() || !keys.CanExpire) {
			t.Fatal("incomplete credentials passed")
		}
	})
}

// A file that can be read can also be renewed, and then read again.
func FuzzLoginFiles(f *testing.F) {
	f.Add(`{"accessToken":"a","expiresAt":"2030-01-31T12:00:00UTC","refreshToken":"r","clientId":"c","clientSecret":"s","region":"eu-west-1"}`)
	f.Add(`{"accessToken":{"accessKeyId":"a","secretAccessKey":"s","sessionToken":"t","accountId":"1","expiresAt":"2030-01-31T12:00:00Z"},"refreshToken":"r","clientId":"c","dpopKey":"not PEM"}`)
	f.Add(`null`)
	f.Fuzz(func(t *testing.T, text string) {
		checkRenewal[SSOLogin](t, text)
		checkRenewal[consoleLogin](t, text)
		login, _ := parseLogin[consoleLogin](text)
		parseProofKey(login.DPoPKey)
	})
}

func checkRenewal[L savedLogin](t *testing.T, text string) {
	if login, ok := parseLogin[L](text); ok {
		patched, err := patch(text, login)
		if _, ok := parseLogin[L](string(patched)); err != nil || !ok {
			t.Fatalf("renewed to %q, %v", patched, err)
		}
	}
}
