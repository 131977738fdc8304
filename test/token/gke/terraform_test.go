package gke_test

import (
	"encoding/base64"
	"runtime"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
)

func TestTerraformsVariablesAreTriedInTheProvidersOrder(t *testing.T) {
	u := newUser(t)
	u.login(ops, "default")
	u.writeADC(u.AddGoogleUser(ops).JSON()) // in CLOUDSDK_CONFIG, where the provider does not look
	credentials := func(principal string) string { return string(u.AddGoogleUser(principal).JSON()) }
	defaultDir := ".config/gcloud"
	if runtime.GOOS == "windows" {
		defaultDir = "AppData/Roaming/gcloud"
	}
	for _, step := range []struct {
		principal string
		add       func(principal string)
	}{
		{ci, u.SetGCEAccount},
		{"adc@example.com", func(p string) { u.Write(defaultDir+"/application_default_credentials.json", credentials(p)) }},
		{"adc-variable@example.com", func(p string) { u.Setenv("GOOGLE_APPLICATION_CREDENTIALS=" + u.Write("adc.json", credentials(p))) }},
		{"gcloud-keyfile@example.com", func(p string) { u.Setenv("GCLOUD_KEYFILE_JSON=" + credentials(p)) }},
		{"cloud-keyfile@example.com", func(p string) { u.Setenv("GOOGLE_CLOUD_KEYFILE_JSON=" + u.Write("key.json", credentials(p))) }},
		{"json@example.com", func(p string) { u.Setenv("GOOGLE_CREDENTIALS=\n" + credentials(p)) }},
		{"other-json@example.com", func(p string) { u.Setenv("GOOGLE_CREDENTIALS=" + credentials(p)) }},
		{"path@example.com", func(p string) { u.Write("home.json", credentials(p)); u.Setenv("GOOGLE_CREDENTIALS=~/home.json") }},
		{"token-file@example.com", func(p string) { u.Setenv("GOOGLE_OAUTH_ACCESS_TOKEN=" + u.Write("token", u.AddAccessToken(p))) }},
		{dev, func(p string) { u.Setenv("GOOGLE_OAUTH_ACCESS_TOKEN=" + u.AddAccessToken(p)) }},
		{deploy, func(p string) {
			u.AllowImpersonation(p, dev)
			u.Setenv("GOOGLE_IMPERSONATE_SERVICE_ACCOUNT=" + p)
		}},
	} {
		step.add(step.principal)
		u.wantToken(step.principal, "--source", "terraform")
	}
	u.AllowImpersonation(relay, dev)
	u.wantToken(relay, "--source", "terraform", "--impersonate-service-account", relay)
	u.wantToken(ops)
}

func TestABadTerraformVariableIsNamedAndNotQuoted(t *testing.T) {
	u := newUser(t)
	u.SetGCEAccount(ci)
	data := u.AddGoogleUser(dev).JSON()
	encoded := base64.StdEncoding.EncodeToString(data)
	for _, value := range []string{string(data[:len(data)-5]), encoded, u.Path("gone.json")} {
		result := u.With("GOOGLE_CREDENTIALS="+value).Run("gke", "--source", "terraform")
		if u.WantFailure(result, plugin.ExitConfig, "GOOGLE_CREDENTIALS"); strings.Contains(result.Stderr, encoded[:20]) {
			t.Errorf("the value is in: %s", result.Stderr)
		}
	}
	u.WantFailure(u.With("GOOGLE_IMPERSONATE_SERVICE_ACCOUNT=a,b").Run("gke", "--source", "terraform"), plugin.ExitConfig, "GOOGLE_IMPERSONATE_SERVICE_ACCOUNT")
	u.WantFailure(u.Run("gke", "--source", "terraform", "--account", dev), plugin.ExitConfig, "remove --account")
}

func TestAMissingTokenFileIsNotTakenForAToken(t *testing.T) {
	u := newUser(t)
	u.Setenv("GOOGLE_OAUTH_ACCESS_TOKEN=" + u.Path("missing"))
	u.WantFailure(u.Run("gke", "--source", "terraform"), plugin.ExitConfig, "named by GOOGLE_OAUTH_ACCESS_TOKEN")
}

func TestAKeyInBase64WithAByteOrderMarkIsNotQuoted(t *testing.T) {
	u := newUser(t)
	u.Setenv("GOOGLE_CREDENTIALS=" + base64.StdEncoding.EncodeToString(append([]byte("\uFEFF"), u.AddServiceAccountKey(ci).JSON()...)))
	u.WantFailure(u.Run("gke", "--source", "terraform"), plugin.ExitConfig, "GOOGLE_CREDENTIALS seems to hold credentials")
}
