package login_test

import (
	"bufio"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

const acmeSection = "[sso-session acme]\nsso_start_url = " + startURL + "\nsso_region = eu-west-1\nsso_registration_scopes = sso:account:access\n"

const useDeviceCode = "KUBE_CLOUD_AUTH_USE_DEVICE_CODE="

var (
	firstLogin = []string{"login", "--start-url", startURL, "--sso-region", "eu-west-1"}
	asAcme     = eksArgs("--sso-session", "acme", "--sso-account", account, "--sso-role", "Developer")
)

func TestFirstLoginFromAnEmptyHome(t *testing.T) {
	u := newUser(t)
	u.Unsetenv("AWS_ENDPOINT_URL") // the real hosts, through the fake's proxy
	wait := u.Start(u.Command("login", "-v", "--start-url", startURL+"/#/?tab=accounts", "--sso-region", "eu-west-1"))
	page := u.NextTab()
	callback := page.Query().Get("redirect_uri")
	if page.Host != "oidc.eu-west-1.amazonaws.com" || !strings.HasPrefix(callback, "http://127.0.0.1:") {
		t.Errorf("the browser was sent to %s", page)
	}
	// None of these ends the login.
	for _, other := range []string{callback, callback + "?state=x", strings.TrimSuffix(callback, "oauth/callback") + "favicon.ico?code=x"} {
		if status := u.Visit(other); status != http.StatusNotFound {
			t.Errorf("%s gave %d", other, status)
		}
	}
	u.Visit(page.String())
	u.wantSuccess(wait(), "kubeconfig add eks --all --sso-session acme")
	u.WantPrincipal(u.Run(asAcme...), u.developer())

	u.wantSuccess(u.runWithBrowser(firstLogin...), `Logged in to sso-session "acme".`)
	if config := u.read(u.Path(".aws/config")); config != acmeSection {
		t.Errorf("the config file is:\n%s", config)
	}
}

func TestLoginSelectsItsSessionAndFlow(t *testing.T) {
	const chained = "[profile admin]\nsource_profile = dev\nrole_arn = arn:aws:iam::111122223333:role/admin\n"
	for name, tc := range map[string]struct {
		session string
		prepare func(u *user)
		flags   []string
		flow    fakecloud.Op
	}{
		"profile":           {"acme", nil, []string{"--profile", "dev"}, fakecloud.SSOAuthorize},
		"source profile":    {"acme", nil, []string{"--profile", "admin"}, fakecloud.SSOAuthorize},
		"profile, no role":  {"acme", nil, []string{"--profile", "bare"}, fakecloud.SSOAuthorize},
		"session":           {"acme", nil, []string{"--sso-session", "acme"}, fakecloud.SSOAuthorize},
		"only session":      {"acme", nil, nil, fakecloud.SSOAuthorize},
		"context":           {"acme", func(u *user) { u.writeContext(asAcme...) }, []string{"--context", "prod"}, fakecloud.SSOAuthorize},
		"device flag":       {"acme", nil, []string{"--use-device-code"}, fakecloud.SSOVerifyDevice},
		"over SSH":          {"acme", func(u *user) { u.Setenv("SSH_CONNECTION=a b") }, nil, fakecloud.SSOVerifyDevice},
		"device variable":   {"acme", func(u *user) { u.Setenv(useDeviceCode + "true") }, nil, fakecloud.SSOVerifyDevice},
		"SSH, flag off":     {"acme", func(u *user) { u.Setenv("SSH_TTY=a", useDeviceCode+"true") }, []string{"--use-device-code=false"}, fakecloud.SSOAuthorize},
		"SSH, variable off": {"acme", func(u *user) { u.Setenv("SSH_TTY=a", useDeviceCode+"false") }, nil, fakecloud.SSOAuthorize},
		"legacy, variable":  {"", func(u *user) { u.Setenv("AWS_PROFILE=dev") }, nil, fakecloud.SSOVerifyDevice},
		"current context":   {"", func(u *user) { u.writeContext(eksArgs("--profile", "dev")...) }, nil, fakecloud.SSOVerifyDevice},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			login := u.saveLogin(tc.session, -time.Hour)
			u.Write(".aws/config", login.Config("dev")+chained+"[profile bare]\nsso_session = acme\n")
			if tc.prepare != nil {
				tc.prepare(u)
			}
			u.wantSuccess(u.runWithBrowser(append([]string{"login"}, tc.flags...)...), "Logged in")
			u.WantCalls(tc.flow, 1)
			u.WantPrincipal(u.Run(eksArgs("--profile", "dev")...), login.ARN)
			if renewable := strings.Contains(u.read(login.CachePath(u.Home)), "refreshToken"); renewable != (tc.session != "") {
				t.Errorf("has a refresh token: %v", renewable)
			}
		})
	}
}

func TestNoBrowserOnlyPrintsTheURL(t *testing.T) {
	u := newUser(t)
	cmd := u.Command(append(slices.Clone(firstLogin), "--no-browser")...)
	stderr, err := cmd.StderrPipe()
	check.NoError(t, err)
	check.NoError(t, cmd.Start())
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		if line := strings.TrimSpace(lines.Text()); strings.HasPrefix(line, "http") {
			u.Visit(line)
		}
	}
	check.NoError(t, cmd.Wait())
	u.WantTabs(0)
}

func TestCompanyAddressIsFollowedToThePortal(t *testing.T) {
	u := newUser(t)
	u.wantSuccess(u.runWithBrowser("login", "--start-url", u.AddRedirect("https://sso.example.com/aws", startURL+"/?from=sso"), "--sso-region", "eu-west-1"), `"sso"`)
	if config := u.read(u.Path(".aws/config")); !strings.Contains(config, "= https://sso.example.com/aws\n") {
		t.Errorf("the config file is:\n%s", config)
	}
}

func TestSlowCompanyAddressIsAnnounced(t *testing.T) {
	u := newUser(t)
	address := u.AddRedirect("https://sso.example.com/aws", startURL)
	u.Break(fakecloud.Unknown, fakecloud.Delay(3*time.Second))
	u.wantSuccess(u.runWithBrowser("login", "--start-url", address, "--sso-region", "eu-west-1"), "waiting for sso.example.com")
}

func TestDeviceFlowSlowsDownWhenAsked(t *testing.T) {
	u := newUser(t)
	u.Break(fakecloud.SSOCreateToken, fakecloud.Reply(400, "application/json", `{"__type": "SlowDownException"}`).Times(1))
	start := time.Now()
	u.wantSuccess(u.runWithBrowser(append(slices.Clone(firstLogin), "--use-device-code")...), "Check that it shows the code")
	if took := time.Since(start); took < 7*time.Second {
		t.Errorf("polled twice within %v, want after 1 s and 6 s more", took)
	}
}

func TestConfigIsOnlyAppendedTo(t *testing.T) {
	const clean = "# mine\n[default]\nregion = eu-west-1\n"
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	check.NoError(t, err)
	for name, before := range map[string]string{
		"no final newline": strings.TrimSpace(clean), "CRLF and BOM": "\ufeff" + windows, "UTF-16": utf16, "nested": clean + "s3 =\n  a = b",
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			path := u.Write("elsewhere/config", before)
			u.Setenv("AWS_CONFIG_FILE=" + path)
			u.wantSuccess(u.runWithBrowser(firstLogin...), path)
			u.WantPrincipal(u.Run(asAcme...), u.developer())
			after := u.read(path)
			if !strings.HasPrefix(after, before) || strings.Contains(before, "\r") && strings.Count(after, "\r") != strings.Count(after, "\n") {
				t.Errorf("the file is now %q", after)
			}
		})
	}
}

func TestParallelFirstLoginsAddOneSection(t *testing.T) {
	u := newUser(t)
	waits := []func() clitest.Result{u.Start(u.Command(firstLogin...)), u.Start(u.Command(firstLogin...))}
	u.NextTab() // which is abandoned
	u.Visit(u.NextTab().String())
	for _, wait := range waits {
		u.wantSuccess(wait(), "Logged in")
	}
	if config := u.read(u.Path(".aws/config")); config != acmeSection {
		t.Errorf("the config file is:\n%s", config)
	}
}

func TestBadLoginFlagsChangeNothing(t *testing.T) {
	u := newUser(t)
	config := acmeSection + "[profile keys]\n" + u.AddUser("arn:aws:iam::111122223333:user/dev").INI()
	u.Write(".aws/config", config)
	u.writeContext(eksArgs("--oidc", "github", "--role-arn", "arn:aws:iam::111122223333:role/deploy")...)
	portal := func(url string, more ...string) []string {
		return append([]string{"--start-url", url, "--sso-region", "eu-west-1"}, more...)
	}
	for _, tc := range []struct {
		flags []string
		text  string
	}{
		{[]string{"--start-url", startURL, "--sso-region", "us-east-1"}, "already exists"},
		{portal("https://other.awsapps.com/start", "--sso-session", "acme"), "already exists"},
		{portal("http://other.awsapps.com/start"), "https"},
		{portal("https://other.awsapps.com/start\ncredential_process = x"), "https"},
		{portal(startURL, "--sso-session", "a]\n[default"), "cannot name"},
		{[]string{"--start-url", startURL, "--sso-region", "eu west"}, "not the name of a region"},
		{portal(startURL, "--profile", "keys"), "one of them"},
		{[]string{"--start-url", startURL}, "--sso-region"},
		{[]string{"--profile", ""}, "empty"},
		{[]string{"--profile", "keys"}, "no SSO login"},
		{[]string{"--profile", "absent"}, "does not exist"},
		{[]string{"--sso-session", "absent"}, "acme"},
		{[]string{"--account", "dev@example.com", "--sso-session", "acme"}, "one of them"},
		{[]string{"--account", ""}, "empty"},
		{[]string{"--context", "absent"}, "no context"},
		{[]string{"--context", "prod"}, "OIDC"},
		{[]string{"--context", "prod", "--sso-session", "acme"}, "one of them"},
	} {
		u.WantFailure(u.Run(append([]string{"login"}, tc.flags...)...), plugin.ExitConfig, tc.text)
	}
	u.WantFailure(u.With(useDeviceCode+"maybe").Run(firstLogin...), plugin.ExitConfig, "true or false")
	u.WantCalls(fakecloud.Any, 0)
	if u.read(u.Path(".aws/config")) != config {
		t.Error("the config file has changed")
	}
}

func TestMistypedPortalIsNotSaved(t *testing.T) {
	u := newUser(t)
	u.Unsetenv("AWS_ENDPOINT_URL")
	u.WantFailure(u.Run("login", "--start-url", startURL, "--sso-region", "us-east-1"), plugin.ExitDenied, "InvalidRequestException: Invalid request", "check the start URL", "region")
	if _, err := os.Stat(u.Path(".aws")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("~/.aws was created: %v", err)
	}
}

func TestFailedLoginLeavesThePreviousOne(t *testing.T) {
	answer := func(u *user) { u.Visit(u.NextTab().String()) }
	reply := func(query string) func(*user) {
		return func(u *user) {
			asked := u.NextTab().Query()
			if u.Visit(asked.Get("redirect_uri")+"?"+strings.ReplaceAll(query, "STATE", asked.Get("state"))) >= http.StatusInternalServerError {
				u.T.Error("the browser got no page")
			}
		}
	}
	deny := func(p *fakecloud.SSOPortal) { p.Deny = true }
	for name, tc := range map[string]struct {
		portal  func(*fakecloud.SSOPortal)
		flag    string
		browser func(*user)
		text    string
	}{
		"refused":             {deny, "-v", answer, "refused"},
		"refused device code": {deny, "--use-device-code", answer, "refused"},
		"abandoned":           {nil, "--timeout=5s", nil, "not finished within 5s"},
		"expired device code": {func(p *fakecloud.SSOPortal) { p.DeviceCodeLifetime = 2 * time.Second }, "--use-device-code", nil, "expired"},
		"wrong state":         {nil, "-v", reply("code=abc&state=other"), "wrong state"},
		"no state":            {nil, "-v", reply("code=abc"), "wrong state"},
		"wrong code":          {nil, "-v", reply("code=made-up&state=STATE"), "InvalidGrant"},
		"described error":     {nil, "-v", reply("error=invalid_scope&error_description=Not+allowed&state=STATE"), "invalid_scope: Not allowed"},
		"other error":         {nil, "-v", reply("error=server_error%1b&state=STATE"), `"server_error\x1b"`},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			login := u.saveLogin("acme", time.Hour)
			before := u.read(login.CachePath(u.Home))
			if tc.portal != nil {
				tc.portal(&u.portal)
				u.AddSSOPortal(u.portal)
			}
			wait := u.Start(u.Command("login", tc.flag))
			if tc.browser != nil {
				tc.browser(u)
			}
			u.WantFailure(wait(), plugin.ExitLogin, tc.text)
			u.wantLoginUnchanged(login, before)
		})
	}
}

func (u *user) wantLoginUnchanged(login fakecloud.SSOLogin, before string) {
	u.T.Helper()
	if u.read(login.CachePath(u.Home)) != before {
		u.T.Error("the previous login has changed")
	}
	u.WantPrincipal(u.Run(asAcme...), login.ARN)
}

func TestLoginErrorsQuoteNoSecret(t *testing.T) {
	for _, op := range []fakecloud.Op{fakecloud.SSOStartDeviceAuthorization, fakecloud.SSOCreateToken} {
		t.Run(string(op), func(t *testing.T) {
			u := newUser(t)
			u.Break(op, fakecloud.Echo(http.StatusServiceUnavailable))
			u.WantFailure(u.Run(append(slices.Clone(firstLogin), "--use-device-code", "-v")...), plugin.ExitUnreachable, "InternalServerException")
		})
	}
}

func TestTheRegionFollowsAPortalThatHasMoved(t *testing.T) {
	const company = "https://sso.example.com/aws"
	const config = "# eu-west-1\r\n[sso-session acme]\r\nsso_start_url = " + company + "\r\nsso_region = REGION\r\n" +
		"[profile dev]\r\nsso_session = acme\r\nsso_region=REGION\r\nregion = eu-west-1\r\n[sso-session b]\r\nsso_region = eu-west-1\r\n"
	for _, portal := range []string{"https://ssoins-1.portal.us-east-2.app.aws", "https://ssoins-1.us-east-2.portal.amazonaws.com"} {
		t.Run(portal, func(t *testing.T) {
			u := newUser(t)
			u.Unsetenv("AWS_ENDPOINT_URL")
			u.portal = u.AddSSOPortal(fakecloud.SSOPortal{StartURL: portal, Region: "us-east-2"})
			u.AddRedirect(company, portal)
			u.wantSuccess(u.runWithBrowser("login", "--start-url", company, "--sso-region", "eu-west-1", "--sso-session", "acme"), "us-east-2")
			u.WantPrincipal(u.Run(asAcme...), u.developer())

			path := u.Write(".aws/config", strings.ReplaceAll(config, "REGION", "eu-west-1"))
			u.wantSuccess(u.runWithBrowser("login", "--sso-session", "acme"), "us-east-2")
			u.WantPrincipal(u.Run(asAcme...), u.developer())
			if got := u.read(path); got != strings.ReplaceAll(config, "REGION", "us-east-2") {
				t.Errorf("the config file is %q", got)
			}
		})
	}
}

func TestALoginIsNotUsedForAnotherPortal(t *testing.T) {
	u := newUser(t)
	login := u.saveLogin("acme", time.Hour)
	u.WantPrincipal(u.Run(asAcme...), login.ARN)
	u.Write(".aws/config", strings.Replace(acmeSection, startURL, startURL+"/#/", 1))
	u.WantPrincipal(u.Run(asAcme...), login.ARN)

	other := u.AddSSOPortal(fakecloud.SSOPortal{StartURL: "https://other.awsapps.com/start", Region: "eu-west-1", User: "ops@example.com"})
	u.Write(".aws/config", strings.Replace(acmeSection, startURL, other.StartURL, 1))
	u.WantFailure(u.Run(asAcme...), plugin.ExitLogin, "is for "+startURL)
	u.WantFailure(u.Run("kubeconfig", "add", "eks", "--all", "--sso-session", "acme", "--region", "eu-west-1"), plugin.ExitLogin, "is for "+startURL)
	u.WantPrincipal(u.runWithBrowser(append(slices.Clone(asAcme), "--login", "always")...), other.SessionARN(account, "Developer"))
}

func TestAStartURLSelectsThePortalsSession(t *testing.T) {
	u := newUser(t)
	u.saveLogin("work", -time.Hour)
	config := u.read(u.Path(".aws/config"))
	u.wantSuccess(u.runWithBrowser(firstLogin...), `Logged in to sso-session "work".`)
	if got := u.read(u.Path(".aws/config")); got != config {
		t.Errorf("the config file is:\n%s", got)
	}
}

// The user may be logging in to become someone else.
func TestARenewalDoesNotEndTheLoginCommand(t *testing.T) {
	u := newUser(t)
	login := u.AddSSOLogin(fakecloud.SSOLogin{Session: "acme", StartURL: startURL, Region: "eu-west-1", Lifetime: -time.Hour})
	u.Write(".aws/config", login.Config("dev"))
	check.NoError(t, login.WriteCache(u.Home))
	wait := u.Start(u.Command("login"))
	page := u.NextTab()
	u.WantPrincipal(u.Run(asAcme...), login.ARN)
	time.Sleep(time.Second)
	u.Visit(page.String())
	u.wantSuccess(wait(), "Logged in")
	u.WantCalls(fakecloud.SSOCreateToken, 2)
}

// The AWS CLI logs in with the OAuth client that it has registered before.
func TestTheLoginCommandEndsAtALoginThatCannotBeARenewal(t *testing.T) {
	for name, old := range map[string]string{
		"not due":       `"refreshToken": "r", "expiresAt": "2999-01-01T00:00:00Z"`,
		"not renewable": `"expiresAt": "2001-01-01T00:00:00Z"`,
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			u.saveLogin("acme", time.Hour)
			files, _ := filepath.Glob(u.Path(".aws/sso/cache/*.json"))
			save := func(fields string) {
				check.NoError(t, os.WriteFile(files[0], []byte(`{"startUrl": "`+startURL+`", "clientId": "cli", `+fields+`}`), 0o600))
			}
			save(`"accessToken": "old", ` + old)
			wait := u.Start(u.Command("login", "--timeout", "20s"))
			u.NextTab()
			save(`"accessToken": "new", "expiresAt": "2999-01-02T00:00:00Z"`)
			u.wantSuccess(wait(), "Logged in")
		})
	}
}
