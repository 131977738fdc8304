//go:build unix

package login_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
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
	u.installGcloudScript("echo to stdout; echo '" + string(login) + "' >\"$HOME/" + file + "\"")
}

func (u *user) installGcloudScript(script string) {
	script = "#!/bin/sh\nPATH=/bin:/usr/bin\necho \"$*\" >>\"$HOME/gcloud.log\"\n" + script + "\n"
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
		entry                     []string
		hint, file, login, logout string
	}{
		"gcloud": {[]string{"gke"}, "--account " + email, gcloudLogin, "auth login " + email + " --force --no-activate --no-launch-browser", "auth revoke " + email + " --quiet"},
		"ADC":    {[]string{"gke", "--source", "adc"}, "--source adc", adcFile, "auth application-default login --no-launch-browser", "auth application-default revoke --quiet"},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			u.saveExpiredGoogleLogins()
			u.writeContext(tc.entry...)
			u.WantFailure(u.Run(append(tc.entry, "--login", "always")...), plugin.ExitLogin, "hint: run: kube-cloud-auth login "+tc.hint+"; or run: gcloud auth")
			u.WantFailure(u.Run("login", "--context", "prod"), plugin.ExitConfig, "needs gcloud", "https://cloud.google.com/sdk/docs/install")

			u.installGcloud(tc.file)
			u.wantSuccess(u.Run(strings.Fields("login --no-browser "+tc.hint)...), "Logged in to Google")
			u.wantSuccess(u.With("KUBE_CLOUD_AUTH_USE_DEVICE_CODE=1").Run("login", "--context", "prod"), "Logged in to Google")
			u.WantPrincipal(u.Run(tc.entry...), email)
			u.wantSuccess(u.Run("logout"), "Logged out of Google")
			u.wantGcloudRuns(tc.login, tc.login, tc.logout)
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
	u.WantFailure(u.Run("gke", "--login", "always"), plugin.ExitLogin, "no Google credentials", "kube-cloud-auth login --source gcloud;")

	u.writeContext("gke", "--source", "adc")
	key := u.Write("key.json", string(u.AddServiceAccountKey("ci@acme.iam.gserviceaccount.com").JSON()))
	u.WantFailure(u.With("GOOGLE_APPLICATION_CREDENTIALS="+key).Run("login"), plugin.ExitConfig, "not a browser login")

	u.writeContext("gke")
	u.wantSuccess(u.Run("logout"), "not logged in")
	u.wantSuccess(u.Run("login"), "Logged in")
	u.wantSuccess(u.Run("login", "--source", "gcloud"), "Logged in")
	u.wantGcloudRuns("auth login", "auth login")
}

func TestWaitersGoOnWhenAnotherGcloudHasLoggedIn(t *testing.T) {
	u := newUser(t)
	u.saveExpiredGoogleLogins()
	u.installGcloudScript("exec sleep 600")
	waits := u.startMany(3, "gke", "--login", "always")
	u.WaitFor("gcloud", func() bool { return u.read(u.Path("gcloud.log")) != "" })
	u.Write(gcloudLogin, string(u.AddGoogleUser(email).JSON()))
	for _, wait := range waits {
		u.WantPrincipal(wait(), email)
	}
	u.wantGcloudRuns("auth login " + email + " --force --no-activate")
}

func TestGcloudMayFinishAfterItHasSavedTheLogin(t *testing.T) {
	u := newUser(t)
	u.installGcloudScript("mkdir -p ~/.config/gcloud; echo {} >~/" + adcFile + "; sleep 1; echo finished >>~/gcloud.log")
	u.wantSuccess(u.Run("login", "--source", "adc"), "Logged in")
	u.wantGcloudRuns("auth application-default login", "finished")
}

func TestGcloudIsRunThreeTimesAtMost(t *testing.T) {
	u := newUser(t)
	u.saveExpiredGoogleLogins()
	u.installGcloudScript("kill -KILL $PPID")
	for range 3 {
		_ = u.Command("gke", "--login", "always").Run()
	}
	u.WantFailure(u.Run("gke", "--login", "always"), plugin.ExitLogin, "last 3 logins")
	u.wantGcloudRuns(slices.Repeat([]string{"auth login " + email + " --force --no-activate"}, 3)...)
}

// revoking is what gcloud does for "revoke".
const revoking = `cd "$CLOUDSDK_CONFIG"; case $2 in
revoke) rm -r "legacy_credentials/$3"; : >configurations/config_default;;
*) rm application_default_credentials.json;;
esac`

func TestLogoutFailsIfTheContextGoesOnWithADC(t *testing.T) {
	u := newUser(t)
	u.saveExpiredGoogleLogins()
	u.installGcloudScript(revoking)
	u.writeContext("gke")
	u.WantFailure(u.Run("logout"), plugin.ExitConfig, "now signs in with", "kube-cloud-auth logout --source adc")
	u.wantSuccess(u.Run("logout", "--source", "adc"), "Logged out")
	u.WantFailure(u.Run("gke"), plugin.ExitLogin, "no Google credentials")
}

func TestLogoutOfEverything(t *testing.T) {
	u := newUser(t)
	u.saveExpiredGoogleLogins()
	check.NoError(t, u.AddServiceAccountKey("ci@acme.iam.gserviceaccount.com").WriteGcloud(u.Path(".config/gcloud"), "ci"))
	check.NoError(t, u.AddGoogleUser("ops@example.com").WriteGcloud(u.Path("work"), "default"))
	u.writeContext("gke")
	u.Write(".kube/config", u.read(u.Path(".kube/config"))+"      env: [{name: CLOUDSDK_CONFIG, value: '"+u.Path("work")+"'}, {name: PATH, value: /absent}]\n")
	u.installGcloudScript(revoking)
	u.saveLogin("acme", time.Hour)
	unlisted := u.AddSSOLogin(fakecloud.SSOLogin{StartURL: "https://old.awsapps.com/start", Region: "us-east-2"})
	check.NoError(t, unlisted.WriteCache(u.Home))
	registration := u.Write(".aws/sso/cache/client.json", `{"clientId": "c"}`)
	u.WantCredential(u.Run(asAcme...))

	u.WantFailure(u.Run("logout", "--all", "--profile", "dev"), plugin.ExitConfig, "one of them")
	r := u.With("CLOUDSDK_AUTH_ACCESS_TOKEN=ya29.other").Run("logout", "--all")
	u.wantSuccess(r, `Logged out of sso-session "acme".`+"\nLogged out of "+unlisted.StartURL+".\n")
	u.wantGcloudRuns("auth application-default revoke --quiet", "auth revoke "+email+" --quiet", "auth revoke ops@example.com --quiet")
	u.WantCalls(fakecloud.SSOLogout, 2)
	u.wantFiles(".aws/sso/cache", filepath.Base(registration))
	u.wantSuccess(u.Run("logout", "--all"), "not logged in")

	u.Write(".aws/login/cache/console.json", "{}")
	u.WantFailure(u.Run("logout", "--all"), plugin.ExitConfig, "aws logout --all")
}

func TestACommandWaitsForALoginThatIsBeingWritten(t *testing.T) {
	u := newUser(t)
	u.saveExpiredGoogleLogins()
	sso, google := u.saveLogin("acme", time.Hour), string(u.AddGoogleUser(email).JSON())
	for _, tc := range []struct {
		path, text, principal string
		args                  []string
	}{
		{u.Path(gcloudLogin), google, email, []string{"gke"}},
		{u.Path(adcFile), google, email, []string{"gke", "--source", "adc"}},
		{sso.CachePath(u.Home), u.read(sso.CachePath(u.Home)), sso.ARN, asAcme},
	} {
		check.NoError(t, os.Truncate(tc.path, 0))
		wait := u.Start(u.Command(tc.args...))
		time.Sleep(400 * time.Millisecond)
		check.NoError(t, os.WriteFile(tc.path, []byte(tc.text), 0o600))
		u.WantPrincipal(wait(), tc.principal)
	}
}

// The manual names all that a login leaves in gcloud's directory.
func TestAGoogleLoginLeavesOnlyItsLockInGcloudsDirectory(t *testing.T) {
	u := newUser(t)
	u.saveExpiredGoogleLogins()
	u.installGcloud(gcloudLogin)
	names := func() []string {
		paths, err := fs.Glob(os.DirFS(u.Path(".config/gcloud")), "*")
		check.NoError(t, err)
		return paths
	}
	before := names()
	u.WantFailure(u.Run("gke"), plugin.ExitLogin)
	u.wantFiles(".config/gcloud", before...)

	const lock = "kube-cloud-auth-login.lock"
	u.WantPrincipal(u.Run("gke", "--login", "always"), email)
	u.wantFiles(".config/gcloud", slices.Sorted(slices.Values(append(before, lock)))...)
	check.Contains(t, u.read("../../docs/reference/login.md"), lock)
}
