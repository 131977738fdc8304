package login_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func TestNoLoginStartsWithoutATerminal(t *testing.T) {
	u := newUser(t)
	u.saveLogin("acme", -time.Hour)
	u.WantFailure(u.Run(eksArgs("--profile", "dev")...), plugin.ExitLogin, "hint: run: kube-cloud-auth login --profile dev;")

	// Not by doctor or the library either, whatever the entry says.
	u.writeContext(eksArgs("--profile", "dev", "--login", "always")...)
	if r := u.Run("doctor"); r.Code != plugin.ExitLogin {
		t.Errorf("doctor gave %+v", r)
	}
	src, _ := eks.New(eks.Config{Cluster: "prod", Profile: "dev", Env: u.Env.With("KUBE_CLOUD_AUTH_LOGIN=always"), SaveLogins: true, Helpers: &token.Helpers{}})
	_, err := src.Token(t.Context())
	u.WantError(err, token.ErrLogin, "expired")
	u.WantCalls(fakecloud.SSORegisterClient, 0)
}

func (u *user) startMany(n int, args ...string) (waits []func() clitest.Result) {
	for range n {
		waits = append(waits, u.Start(u.Command(args...)))
	}
	return waits
}

func TestParallelCommandsOpenOneTab(t *testing.T) {
	for _, mode := range []string{"file", "none"} {
		t.Run("cache "+mode, func(t *testing.T) {
			u := newUser(t)
			login := u.saveLogin("acme", -time.Hour)
			waits := u.startMany(5, eksArgs("--profile", "dev", "--login", "always", "--cache", mode)...)
			page := u.NextTab()
			// Each has tried to renew the login, and the first has tried again.
			u.WaitFor("every command", func() bool { return u.Count(fakecloud.SSOCreateToken) > len(waits) })
			u.Visit(page.String())
			for _, wait := range waits {
				u.WantPrincipal(wait(), login.ARN)
			}
			u.WantTabs(1)
		})
	}
}

func TestRefusedLoginIsNotStartedAgainByOtherCommands(t *testing.T) {
	u := newUser(t)
	u.saveLogin("acme", -time.Hour)
	u.portal.Deny = true
	u.AddSSOPortal(u.portal)
	u.Setenv("KUBE_CLOUD_AUTH_LOGIN=always")
	waits := u.startMany(3, asAcme...)
	u.Visit(u.NextTab().String())
	for _, wait := range waits {
		u.WantFailure(wait(), plugin.ExitLogin)
	}
	u.WantTabs(1)
}

func TestPluginLogsInWhenAWSHasEndedTheSession(t *testing.T) {
	u := newUser(t)
	login := u.saveLogin("acme", time.Hour)
	u.Revoke(login.AccessToken)
	u.WantPrincipal(u.runWithBrowser(eksArgs("--profile", "dev", "--login", "always")...), login.ARN)
}

func TestPluginStartsNoLoginThatWouldNotHelp(t *testing.T) {
	u := newUser(t)
	login := u.saveLogin("acme", time.Hour)
	u.Write(".aws/config", login.Config("dev")+
		"[profile mfa]\nsource_profile = dev\nrole_arn = arn:aws:iam::111122223333:role/admin\nmfa_serial = arn:aws:iam::111122223333:mfa/dev\n")
	u.WantFailure(u.Run(eksArgs("--profile", "mfa", "--login", "always")...), plugin.ExitLogin, "MFA")
	u.WantFailure(u.Run(eksArgs("--sso-session", "acme", "--sso-account", account, "--sso-role", "Other", "--login", "always")...), plugin.ExitDenied)
	u.WantCalls(fakecloud.SSORegisterClient, 0)
}

func TestWaitersGoOnWhenAnyProgramHasLoggedIn(t *testing.T) {
	for name, logIn := range map[string]func(*user){
		"the login command": func(u *user) { u.wantSuccess(u.runWithBrowser("login"), "Logged in") },
		"the AWS CLI":       func(u *user) { u.saveLogin("acme", time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			login := u.saveLogin("acme", -time.Hour)
			u.Setenv("KUBE_CLOUD_AUTH_LOGIN=always")
			first := u.Start(u.Command(asAcme...))
			u.NextTab() // which is abandoned

			second := u.Command(asAcme...)
			messages, err := os.Create(u.Path("messages"))
			check.NoError(t, err)
			defer messages.Close()
			second.Stderr = messages
			check.NoError(t, second.Start())
			u.WaitFor("the remedy", func() bool {
				return strings.Contains(u.read(messages.Name()), "kube-cloud-auth login --sso-session acme")
			})

			logIn(u)
			u.WantPrincipal(first(), login.ARN)
			check.NoError(t, second.Wait())
		})
	}
}

func TestThePluginStopsAskingUntilALoginSucceeds(t *testing.T) {
	u := newUser(t)
	u.saveLogin("acme", -time.Hour)
	u.Setenv("KUBE_CLOUD_AUTH_LOGIN=always")
	for range 3 {
		cmd := u.Command(asAcme...)
		check.NoError(t, cmd.Start())
		u.NextTab()
		check.NoError(t, cmd.Process.Kill())
		_ = cmd.Wait()
	}
	u.WantFailure(u.Run(asAcme...), plugin.ExitLogin, "last 3 logins", "kube-cloud-auth login --sso-session acme")
	u.WantTabs(3)

	login := u.saveLogin("acme", -time.Hour) // another program's login, which has ended since
	u.Setenv(useDeviceCode + "true")
	u.WantPrincipal(u.runWithBrowser(asAcme...), login.ARN)
	u.WantCalls(fakecloud.SSOVerifyDevice, 1)
}

func TestARenewalThatTheAWSCLIWinsStillGivesAToken(t *testing.T) {
	u := newUser(t)
	renewed := u.AddSSOLogin(fakecloud.SSOLogin{Session: "acme", StartURL: startURL, Region: "eu-west-1"})
	u.saveLogin("acme", -time.Hour)
	wait := u.Start(u.Command(asAcme...))
	u.WaitFor("the refusal", func() bool { return u.Count(fakecloud.SSOCreateToken) > 0 })
	time.Sleep(100 * time.Millisecond)
	check.NoError(t, renewed.WriteCache(u.Home))
	u.WantPrincipal(wait(), renewed.ARN)
}

func TestARefusedOIDCTokenIsDescribed(t *testing.T) {
	u := newUser(t)
	role := u.AddRole(fakecloud.Role{ARN: "arn:aws:iam::111122223333:role/deploy", OIDCSubjects: []string{"main"}})
	u.Setenv("ID_TOKEN=" + u.AddOIDCToken("pull_request", "sts.amazonaws.com"))
	const claims = `iss "https://ci.example.com", aud "sts.amazonaws.com" and sub "pull_request"`
	u.WantFailure(u.Run(eksArgs("--oidc", "env:ID_TOKEN", "--role-arn", role.ARN)...), plugin.ExitDenied, claims, "trust policy")
	u.WantFailure(u.Run("gke", "--oidc", "env:ID_TOKEN", "--workload-identity-provider", "projects/1/locations/global/workloadIdentityPools/ci/providers/ci"),
		plugin.ExitLogin, claims)
}
