//go:build unix

package login_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
)

const (
	email       = "dev@example.com"
	gcloudLogin = ".config/gcloud/legacy_credentials/" + email + "/adc.json"
	adcFile     = ".config/gcloud/application_default_credentials.json"
)

// installGcloud puts a script on PATH that records its arguments, and saves a
// new login in file.
func (u *user) installGcloud(file string) {
	login := u.AddGoogleUser(email).JSON()
	script := "#!/bin/sh\necho \"$*\" >>\"$HOME/gcloud.log\"\necho to stdout\necho '" + string(login) + "' >\"$HOME/" + file + "\"\n"
	u.Setenv("PATH=" + filepath.Dir(u.WriteExecutable("bin/gcloud", script)))
	u.Write("gcloud.log", "")
}

func (u *user) wantGcloudRuns(want ...string) {
	u.T.Helper()
	if got := strings.TrimSpace(u.read(u.Path("gcloud.log"))); got != strings.Join(want, "\n") {
		u.T.Errorf("gcloud ran with %q, want %q", got, want)
	}
}

func (u *user) saveExpiredGoogleLogins() {
	expired := u.AddGoogleUser(email)
	u.Revoke(expired.RefreshToken)
	check.NoError(u.T, expired.WriteGcloud(u.Path(".config/gcloud"), "default"))
	u.Write(adcFile, string(expired.JSON()))
}

func TestGKELoginAndLogoutRunGcloud(t *testing.T) {
	for name, tc := range map[string]struct {
		entry               []string
		file, login, logout string
	}{
		"gcloud": {[]string{"gke"}, gcloudLogin, "auth login " + email + " --force --no-activate --no-launch-browser", "auth revoke " + email + " --quiet"},
		"ADC":    {[]string{"gke", "--source", "adc"}, adcFile, "auth application-default login --no-launch-browser", "auth application-default revoke --quiet"},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			u.saveExpiredGoogleLogins()
			u.writeContext(tc.entry...)
			u.WantFailure(u.Run(append(tc.entry, "--login", "always")...), plugin.ExitLogin, "hint: run: kube-cloud-auth login --context CONTEXT; or run: gcloud auth")
			u.WantFailure(u.Run("login", "--context", "prod"), plugin.ExitConfig, "needs gcloud", "https://cloud.google.com/sdk/docs/install")

			u.installGcloud(tc.file)
			u.wantSuccess(u.Run("login", "--context", "prod", "--no-browser"), "Logged in to Google")
			u.WantPrincipal(u.Run(tc.entry...), email)
			u.wantSuccess(u.Run("logout"), "Logged out of Google")
			u.wantGcloudRuns(tc.login, tc.logout)
			if left := u.cachedSubjects(u.CacheDir()); len(left) > 0 {
				t.Errorf("the cache has %q", left)
			}
		})
	}
}

func TestPluginRunsGcloudOnceForAnExpiredLogin(t *testing.T) {
	u := newUser(t)
	u.saveExpiredGoogleLogins()
	u.installGcloud(gcloudLogin)
	u.WantFailure(u.Run("gke"), plugin.ExitLogin)
	for _, wait := range u.startMany(3, "gke", "--login", "always") {
		u.WantPrincipal(wait(), email)
	}
	u.wantGcloudRuns("auth login " + email + " --force --no-activate")
}

func TestOnlyTheUserChoosesAFirstGoogleLogin(t *testing.T) {
	u := newUser(t)
	u.installGcloud("unused")
	u.WantFailure(u.Run("gke", "--login", "always"), plugin.ExitLogin, "no Google credentials")

	u.writeContext("gke", "--source", "adc")
	key := u.Write("key.json", string(u.AddServiceAccountKey("ci@acme.iam.gserviceaccount.com").JSON()))
	u.WantFailure(u.With("GOOGLE_APPLICATION_CREDENTIALS="+key).Run("login"), plugin.ExitConfig, "not a browser login")

	u.writeContext("gke")
	u.wantSuccess(u.Run("logout"), "not logged in")
	u.wantSuccess(u.Run("login"), "Logged in")
	u.wantGcloudRuns("auth login")
}
