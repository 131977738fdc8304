package login_test

import (
	"errors"
	"io/fs"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
)

func (u *user) cachedSubjects(dir string) (subjects []string) {
	u.T.Helper()
	entries, err := cache.NewDir(dir).List(u.T.Context())
	check.NoError(u.T, err)
	for _, entry := range entries {
		subjects = append(subjects, entry.Token.Subject)
	}
	return subjects
}

func TestLogoutEndsOneSessionAndRemovesItsCacheEntries(t *testing.T) {
	u := newUser(t)
	acme := u.saveLogin("acme", time.Hour)
	other := u.AddSSOLogin(fakecloud.SSOLogin{Session: "not acme", User: "ops@example.com"})
	check.NoError(t, other.WriteCache(u.Home))
	u.Write(".aws/config", acme.Config("dev")+strings.Replace(other.Config("other"), "not acme]", "'not acme']", 1))
	admin := u.AddRole(fakecloud.Role{ARN: "arn:aws:iam::111122223333:role/admin", Trust: []string{acme.ARN}})

	u.WantPrincipal(u.Run(eksArgs("--profile", "other")...), other.ARN)
	u.WantCredential(u.Run(eksArgs("--profile", "dev", "--role-arn", admin.ARN)...))
	u.wantSuccess(u.runWithBrowser("login", "--profile", "dev"), "Logged in") // new cache keys
	u.WantCredential(u.Run(asAcme...))
	saved := u.read(acme.CachePath(u.Home))

	u.wantSuccess(u.Run("logout", "--sso-session", "acme"), `Logged out of sso-session "acme".`)
	if left := u.cachedSubjects(u.CacheDir()); len(left) > 0 {
		t.Errorf("the cache still has %q", left)
	}
	u.WantFailure(u.Run(asAcme...), plugin.ExitLogin, "hint: run: kube-cloud-auth login --sso-session acme;")
	u.wantSuccess(u.Run("logout", "--profile", "dev"), "not logged in")
	u.WantPrincipal(u.Run(eksArgs("--profile", "other", "--refresh")...), other.ARN)

	check.NoError(t, os.WriteFile(acme.CachePath(u.Home), []byte(saved), 0o600))
	u.WantFailure(u.Run(asAcme...), plugin.ExitLogin, "UnauthorizedException")
}

func TestLogoutRenewsAnExpiredTokenToEndItsSession(t *testing.T) {
	u := newUser(t)
	login := u.AddSSOLogin(fakecloud.SSOLogin{Session: "acme", Lifetime: -time.Hour})
	u.Write(".aws/config", login.Config("dev"))
	check.NoError(t, login.WriteCache(u.Home))
	u.wantSuccess(u.Run("logout"), "Logged out")
	if calls := u.Calls(fakecloud.SSOLogout); len(calls) != 1 || calls[0].Status != http.StatusOK {
		t.Errorf("AWS got %+v", calls)
	}
}

func TestLogoutRemovesEverythingLocalWhenAWSIsDown(t *testing.T) {
	u := newUser(t)
	login := u.saveLogin("", time.Hour)
	args := eksArgs("--profile", "dev", "--cache-dir", u.Path("own cache"))
	u.writeContext(args...)
	u.WantCredential(u.Run(args...))

	u.Break(fakecloud.SSOLogout, fakecloud.Echo(http.StatusServiceUnavailable))
	u.WantFailure(u.Run("logout", "--context", "prod"), plugin.ExitUnreachable, "the login is removed", "sign out at "+startURL)
	if _, err := os.Stat(login.CachePath(u.Home)); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the login is still there: %v", err)
	}
	if left := u.cachedSubjects(u.Path("own cache")); len(left) > 0 {
		t.Errorf("the cache has %q", left)
	}
}

func TestAMistypedSessionIsNotTheDefaultProfiles(t *testing.T) {
	u := newUser(t)
	login := u.saveLogin("acme", time.Hour)
	u.Write(".aws/config", login.Config("dev")+"\n[default]\nsso_session = acme\n")
	u.WantFailure(u.Run("kubeconfig", "add", "eks", "--all", "--sso-session", "typo"), plugin.ExitConfig, `"typo"`)
	u.WantFailure(u.Run("logout", "--sso-session", "typo"), plugin.ExitConfig, `"typo"`)
	u.WantCalls(fakecloud.Any, 0)
}

// wantFiles requires that a directory holds exactly these files.
func (u *user) wantFiles(dir string, want ...string) {
	u.T.Helper()
	entries, err := os.ReadDir(u.Path(dir))
	check.NoError(u.T, err)
	var got []string
	for _, entry := range entries {
		got = append(got, entry.Name())
	}
	if !slices.Equal(got, want) {
		u.T.Errorf("%s holds %q, want %q", dir, got, want)
	}
}

func TestLogoutRemovesTheCopiesThatOthersHaveLeft(t *testing.T) {
	u := newUser(t)
	login := u.saveLogin("acme", time.Hour)
	u.Write(".aws/config", login.Config("dev")+`
[profile hub]
source_profile = dev
role_arn = arn:aws:iam::111122223333:role/team/hub
[profile admin]
source_profile = hub
role_arn = arn:aws:iam::444455556666:role/admin
[profile mfa]
source_profile = mfa
role_arn = arn:aws:iam::111122223333:role/admin
`+u.AddUser("arn:aws:iam::111122223333:user/dev").INI())
	u.Write(".aws/cli/cache/sso.json", `{"ProviderType": "sso"}`)
	for name, role := range map[string]string{"hub": "111122223333:assumed-role/hub", "admin": "444455556666:assumed-role/admin", "mfa": "111122223333:assumed-role/admin"} {
		u.Write(".aws/cli/cache/"+name+".json", `{"AssumedRoleUser": {"Arn": "arn:aws:sts::`+role+`/botocore-session-1"}}`)
	}
	check.NoError(t, os.WriteFile(login.CachePath(u.Home)+safefile.TempMark+"1", []byte(u.read(login.CachePath(u.Home))), 0o600))
	args := eksArgs("--profile", "dev", "--cache-dir", u.Path("own cache"))
	u.writeContext(args...)
	u.WantCredential(u.Run(args...))

	u.wantSuccess(u.Run("logout", "--sso-session", "acme"), "Logged out")
	u.wantFiles(".aws/cli/cache", "mfa.json")
	u.wantFiles(".aws/sso/cache")
	if left := u.cachedSubjects(u.Path("own cache")); len(left) > 0 {
		t.Errorf("the context's cache has %q", left)
	}
}

func TestLogoutFailsIfItCannotReadTheKubeconfig(t *testing.T) {
	u := newUser(t)
	u.saveLogin("acme", time.Hour)
	u.Write(".kube/config", "users: [")
	if r := u.Run("logout", "--all"); r.Code != plugin.ExitConfig || !strings.Contains(r.Stderr, "a cache of its own") {
		t.Errorf("got %+v", r)
	}
	u.WantCalls(fakecloud.SSOLogout, 1)
}
