// Package login_test runs the binary's ways to sign in from nothing: the login
// command, the login that the plugin starts, and a CI job's OIDC token.
package login_test

import (
	"fmt"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

// With this variable set, the test binary is a browser. It appends the URL to the
// named file, and the test decides what to do with the page.
const tabsVariable = "LOGIN_TEST_TABS"

func TestMain(m *testing.M) {
	if path := os.Getenv(tabsVariable); path != "" {
		if tabs, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0); err == nil {
			fmt.Fprintln(tabs, os.Args[len(os.Args)-1])
		}
		return
	}
	clitest.Main(m)
}

const (
	startURL = "https://acme.awsapps.com/start"
	account  = "111122223333"
)

func eksArgs(flags ...string) []string {
	return append([]string{"eks", "--cluster-name", clitest.Cluster, "--region", "eu-west-1"}, flags...)
}

// A user has a browser, and a portal to log in to.
type user struct {
	*clitest.User
	portal  fakecloud.SSOPortal
	visited int // tabs
}

func newUser(t *testing.T) *user {
	t.Parallel()
	u := &user{User: clitest.New(t)}
	u.portal = u.AddSSOPortal(fakecloud.SSOPortal{StartURL: startURL, Region: "eu-west-1"})
	self, err := os.Executable()
	check.NoError(t, err)
	u.Setenv("BROWSER="+self, tabsVariable+"="+u.Write("tabs", ""))
	return u
}

// saveLogin gives the user the profile "dev" and its login. Once that has expired,
// it cannot be renewed.
func (u *user) saveLogin(session string, lifetime time.Duration) fakecloud.SSOLogin {
	login := u.AddSSOLogin(fakecloud.SSOLogin{Session: session, StartURL: startURL, Region: "eu-west-1", Lifetime: lifetime})
	u.Revoke(login.RefreshToken)
	u.Write(".aws/config", login.Config("dev"))
	check.NoError(u.T, login.WriteCache(u.Home))
	return login
}

func (u *user) read(path string) string {
	u.T.Helper()
	data, err := os.ReadFile(path)
	check.NoError(u.T, err)
	return string(data)
}

func (u *user) tabs() []string { return strings.Fields(u.read(u.Path("tabs"))) }

func (u *user) waitFor(what string, done func() bool) {
	u.T.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			u.T.Fatalf("timed out waiting for %s", what)
		}
	}
}

// nextTab waits for the browser to be opened.
func (u *user) nextTab() *url.URL {
	u.T.Helper()
	u.waitFor("a browser tab", func() bool { return len(u.tabs()) > u.visited })
	page, err := url.Parse(u.tabs()[u.visited])
	check.NoError(u.T, err)
	u.visited++
	return page
}

func (u *user) visit(page string) (status int) {
	u.T.Helper()
	resp, err := u.Client().Get(page)
	check.NoError(u.T, err)
	defer resp.Body.Close()
	return resp.StatusCode
}

// runWithBrowser runs the binary, and answers on the page that it opens.
func (u *user) runWithBrowser(args ...string) clitest.Result {
	u.T.Helper()
	wait := u.Start(u.Command(args...))
	u.visit(u.nextTab().String())
	return wait()
}

func (u *user) wantSuccess(r clitest.Result, text string) {
	u.T.Helper()
	if r.Code != 0 || !strings.Contains(r.Stdout+r.Stderr, text) {
		u.T.Fatalf("want success and %q, got %+v", text, r)
	}
	u.WantNoSecret(r.Stdout + r.Stderr)
}

func (u *user) wantTabs(want int) {
	u.T.Helper()
	if got := len(u.tabs()); got != want {
		u.T.Errorf("%d tabs were opened, want %d", got, want)
	}
}

// developer is who the portal's role signs in as.
func (u *user) developer() string { return u.portal.SessionARN(account, "Developer") }

// writeContext makes "prod" the current context, with these arguments for the plugin.
func (u *user) writeContext(args ...string) {
	u.Write(".kube/config", `current-context: prod
contexts: [{name: prod, context: {cluster: prod, user: prod}}]
clusters: [{name: prod, cluster: {server: "https://127.0.0.1:1"}}]
users:
- name: prod
  user:
    exec:
      apiVersion: client.authentication.k8s.io/v1
      interactiveMode: IfAvailable
      command: kube-cloud-auth
      args: ['`+strings.Join(args, "', '")+"']\n")
}
