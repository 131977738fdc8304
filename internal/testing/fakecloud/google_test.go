package fakecloud_test

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

const (
	devEmail    = "dev@example.com"
	ciEmail     = "ci@example-project.iam.gserviceaccount.com"
	deployEmail = "deploy@example-project.iam.gserviceaccount.com"
)

func oauthContext(t *testing.T, cloud *fakecloud.Cloud) context.Context {
	return context.WithValue(t.Context(), oauth2.HTTPClient, cloud.Client())
}

// mint gets a token for a credentials file through x/oauth2.
func mint(t *testing.T, cloud *fakecloud.Cloud, file []byte, scopes ...string) (string, error) {
	t.Helper()
	if scopes == nil {
		scopes = []string{fakecloud.ScopeCloudPlatform, fakecloud.ScopeEmail}
	}
	var kind struct{ Type google.CredentialsType }
	check.NoError(t, json.Unmarshal(file, &kind))
	creds, err := google.CredentialsFromJSONWithType(oauthContext(t, cloud), file, kind.Type, scopes...)
	check.NoError(t, err)
	token, err := creds.TokenSource.Token()
	if err != nil {
		return "", err
	}
	return token.AccessToken, nil
}

func nameOf(t *testing.T, cloud *fakecloud.Cloud, file []byte, scopes ...string) string {
	t.Helper()
	token, err := mint(t, cloud, file, scopes...)
	check.NoError(t, err)
	who, err := cloud.VerifyGoogle(token)
	check.NoError(t, err)
	return who.Name
}

// addKey names Google's own endpoint, as a real key does. x/oauth2 makes that the
// JWT's audience, and no other is accepted.
func addKey(cloud *fakecloud.Cloud, email string) fakecloud.ServiceAccountKey {
	key := cloud.AddServiceAccountKey(email)
	key.TokenURI = google.JWTTokenURL
	return key
}

func TestEveryCredentialsFileSignsIn(t *testing.T) {
	cloud := start(t)
	user, workforce := cloud.AddGoogleUser(devEmail), cloud.AddWorkforceUser("dev")
	workload := cloud.AddFederation(fakecloud.WorkloadAudience, "job")
	tokenFile := filepath.Join(t.TempDir(), "token")
	check.NoError(t, os.WriteFile(tokenFile, []byte(workload.SubjectToken), 0o600))
	cloud.AllowImpersonation(ciEmail, devEmail, workload.Principal)
	cloud.AllowImpersonation(deployEmail, ciEmail)

	gcloud := t.TempDir()
	check.NoError(t, user.WriteGcloud(gcloud, "default"))
	login, err := os.ReadFile(filepath.Join(gcloud, "legacy_credentials", devEmail, "adc.json"))
	check.NoError(t, err)

	for _, tc := range []struct {
		file []byte
		want string
	}{
		{user.JSON(), devEmail},
		{login, devEmail},
		{addKey(cloud, ciEmail).JSON(), ciEmail},
		{workforce.JSON(), workforce.Principal},
		{workload.JSON(tokenFile, ""), workload.Principal},
		{workload.JSON(tokenFile, ciEmail), ciEmail},
		{cloud.ImpersonatedJSON(user.JSON(), deployEmail, ciEmail), deployEmail},
	} {
		if got := nameOf(t, cloud, tc.file); got != tc.want {
			t.Errorf("signed in as %s, want %s", got, tc.want)
		}
	}

	_, err = mint(t, cloud, cloud.ImpersonatedJSON(user.JSON(), deployEmail))
	expect(t, "without the delegate", err, "PERMISSION_DENIED")
	_, err = mint(t, cloud, cloud.AddFederation(fakecloud.WorkforceAudience, "job").JSON(tokenFile, ""))
	expect(t, "another audience", err, "invalid_grant")
}

func TestServiceAccountKeys(t *testing.T) {
	cloud := start(t)
	key := addKey(cloud, ciEmail)
	if name := nameOf(t, cloud, key.JSON(), fakecloud.ScopeCloudPlatform); strings.Trim(name, "0123456789") != "" {
		t.Errorf("without the email scope the name is %s, want a number", name)
	}
	_, err := mint(t, cloud, key.JSON(), "cloud-platform")
	expect(t, "bad scope", err, "invalid_scope")

	config, err := google.JWTConfigFromJSON(key.JSON(), fakecloud.ScopeEmail)
	check.NoError(t, err)
	config.TokenURL = cloud.URL + "/token" // a private endpoint
	_, err = config.TokenSource(oauthContext(t, cloud)).Token()
	expect(t, "another audience", err, "audience")

	other := addKey(cloud, deployEmail)
	other.Email = ciEmail
	_, err = mint(t, cloud, other.JSON())
	expect(t, "another account's key", err, "Invalid JWT Signature")

	cloud.SetClockOffset(-time.Hour)
	_, err = mint(t, cloud, key.JSON())
	expect(t, "skewed clock", err, "reasonable timeframe")

	cloud.Revoke(key.ID)
	_, err = mint(t, cloud, key.JSON())
	expect(t, "revoked key", err, "Invalid JWT Signature")
}

func TestRefreshTokenRefusals(t *testing.T) {
	cloud := start(t)
	for wantErr, spoil := range map[string]func(*fakecloud.GoogleUser){
		"invalid_grant":  func(u *fakecloud.GoogleUser) { cloud.Revoke(u.RefreshToken) },
		"invalid_rapt":   func(u *fakecloud.GoogleUser) { cloud.RequireReauth(u.RefreshToken) },
		"invalid_client": func(u *fakecloud.GoogleUser) { u.ClientSecret = "wrong" },
	} {
		user := cloud.AddGoogleUser(devEmail)
		spoil(&user)
		_, err := mint(t, cloud, user.JSON())
		expect(t, "refresh", err, wantErr)
	}
}

func TestTokensRepeatUntilTheyExpire(t *testing.T) {
	cloud := start(t)
	file := cloud.AddGoogleUser(devEmail).JSON()
	next := func() string {
		token, err := mint(t, cloud, file)
		check.NoError(t, err)
		return token
	}
	cloud.SetTokenLifetime(10 * time.Minute)
	first, second := next(), next()
	cloud.RepeatTokens(true)
	if first == second || next() != second {
		t.Error("tokens should repeat when asked to, and only then")
	}
	cloud.SetClockOffset(10 * time.Minute)
	_, err := cloud.VerifyGoogle(second)
	expect(t, "after its life", err, "expired")
	if next() == second {
		t.Error("an expired token was repeated")
	}
}

func TestMetadataServer(t *testing.T) {
	cloud := start(t)
	url := cloud.URL + "/computeMetadata/v1/instance/service-accounts/default/token"
	_, err := fetch(t.Context(), cloud, "GET", url, "", "Metadata-Flavor", "Google")
	expect(t, "no account", err, "404")

	cloud.SetGCEAccount(ciEmail)
	_, err = fetch(t.Context(), cloud, "GET", url, "")
	expect(t, "no header", err, "403")

	body, err := fetch(t.Context(), cloud, "GET", url, "", "Metadata-Flavor", "Google")
	check.NoError(t, err)
	var token oauth2.Token
	check.NoError(t, json.Unmarshal([]byte(body), &token))
	if who, err := cloud.VerifyGoogle(token.AccessToken); err != nil || who.Name != ciEmail {
		t.Errorf("got %+v, %v", who, err)
	}
}

func TestGKEChecksTheToken(t *testing.T) {
	cloud := start(t)
	cluster := cloud.AddGKECluster(fakecloud.GKECluster{
		Project: "p", Location: "europe-west1", Name: "prod", DNSEndpoint: "prod.gke.goog", Denied: []string{ciEmail},
	})
	dev := cloud.AddAccessToken(devEmail)
	for _, tc := range []struct{ path, token, wantErr string }{
		{cluster.ID(), dev, ""},
		{"projects/p/locations/-/clusters", dev, ""},
		{cluster.ID() + "2", dev, "NOT_FOUND"},
		{cluster.ID(), "ya29.unknown", "UNAUTHENTICATED"},
		{cluster.ID(), cloud.AddAccessToken(devEmail, fakecloud.ScopeEmail), "scopes"},
		{cluster.ID(), cloud.AddAccessToken(ciEmail), "container.clusters.get"},
	} {
		body, err := fetch(t.Context(), cloud, "GET", "https://container.googleapis.com/v1/"+tc.path, "", "Authorization", "Bearer "+tc.token)
		expect(t, tc.path, err, tc.wantErr)
		if err == nil && !strings.Contains(body, cluster.DNSEndpoint) {
			t.Errorf("%s: no DNS endpoint in %s", tc.path, body)
		}
	}
}
