package gke_test

import (
	"context"
	"os"
	"testing"
	"testing/fstest"

	"golang.org/x/oauth2"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
)

// The first release computed these keys. A change would orphan users' tokens.
func TestKeysAreThoseOfTheFirstRelease(t *testing.T) {
	const user = `{"type": "authorized_user", "client_id": "id", "client_secret": "secret", "refresh_token": "refresh"}`
	external := func(source string) *fstest.MapFile {
		return &fstest.MapFile{Data: []byte(`{"type": "external_account", "audience": "a", "subject_token_type": "t", "credential_source": ` + source + `}`)}
	}
	t.Chdir(t.TempDir())
	if err := os.CopyFS(".", fstest.MapFS{
		"gcloud/legacy_credentials/dev@example.com/adc.json": {Data: []byte(user)},

		"key":        {Data: []byte(`{"type": "service_account", "client_email": "ci@example.com", "private_key": "key"}`)},
		"subject":    {Data: []byte("subject\n")},
		"file":       external(`{"file": "subject"}`),
		"url":        external(`{"url": "http://127.0.0.1:1", "headers": {"Authorization": "Bearer job"}}`),
		"aws":        external(`{"environment_id": "aws1"}`),
		"executable": external(`{"executable": {"command": "helper"}}`),
	}); err != nil {
		t.Fatal(err)
	}
	const adc = "GOOGLE_APPLICATION_CREDENTIALS="
	oidc := func(context.Context) (string, error) { return "", nil }
	for _, tc := range []struct {
		want     string
		variable string
		cfg      gke.Config
	}{
		{"24343eed8700434a", "", gke.Config{Account: "dev@example.com"}},
		{"58651842ef397bfa", "", gke.Config{Account: "machine@example.com"}},
		{"4fe3d80dbf86fd25", "", gke.Config{CacheOpaque: true}},
		{"be948937d1d8935e", "CLOUDSDK_CONTEXT_AWARE_USE_CLIENT_CERTIFICATE=1", gke.Config{Account: "dev@example.com"}},
		{"8f9e3f817fc07665", "CLOUDSDK_AUTH_ACCESS_TOKEN=token", gke.Config{Impersonate: []string{"a@example.com", "b@example.com"}}},
		{"0011a9c576ef9831", adc + "key", gke.Config{}},
		{"2dabb63ac7211eb1", adc + "file", gke.Config{}},
		{"4a5dd26c63daebdb", adc + "url", gke.Config{CacheOpaque: true}},
		{"62f47ad9b403e38a", adc + "aws", gke.Config{CacheOpaque: true}},
		{"df2cc0bdb1b77a5c", adc + "executable", gke.Config{CacheOpaque: true}},
		{"17c5df4f5dc24f36", "CLOUDSDK_AUTH_TOKEN_HOST=http://127.0.0.1:1/token", gke.Config{CredentialsJSON: []byte(user)}},
		{"2a0dc43e5f8ba135", "", gke.Config{TokenSource: oauth2.StaticTokenSource(nil), CacheKey: "a"}},
		{"af44aa194de3d3bd", "CLOUDSDK_API_ENDPOINT_OVERRIDES_STS=http://127.0.0.1:1/", gke.Config{Federation: &gke.Federation{Audience: "a", Token: oidc}, CacheKey: "a"}},
	} {
		tc.cfg.Env = []string{"CLOUDSDK_CONFIG=gcloud", "GCE_METADATA_HOST=127.0.0.1:1", "AWS_ACCESS_KEY_ID=id", "AWS_SESSION_TOKEN=session", "PATH=bin", tc.variable}
		src, err := gke.New(tc.cfg)
		if err != nil {
			t.Fatal(err)
		}
		if key, err := src.Key(); err != nil || key.String()[:16] != tc.want {
			t.Errorf("got %.16s, want %s (%v)", key, tc.want, err)
		}
	}
}
