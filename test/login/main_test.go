// Package login_test runs login and logout, and the login that a token request starts.
package login_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

func TestMain(m *testing.M) { clitest.Main(m) }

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
	*clitest.Browser
	portal fakecloud.SSOPortal
}

func newUser(t *testing.T) *user {
	t.Parallel()
	u := &user{User: clitest.New(t)}
	u.portal = u.AddSSOPortal(fakecloud.SSOPortal{StartURL: startURL, Region: "eu-west-1"})
	u.Browser = u.InstallBrowser()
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

// runWithBrowser runs the binary, and answers on the page that it opens.
func (u *user) runWithBrowser(args ...string) clitest.Result {
	u.T.Helper()
	wait := u.Start(u.Command(args...))
	u.Visit(u.NextTab().String())
	return wait()
}

func (u *user) wantSuccess(r clitest.Result, text string) {
	u.T.Helper()
	if r.Code != 0 || !strings.Contains(r.Stdout+r.Stderr, text) {
		u.T.Fatalf("want success and %q, got %+v", text, r)
	}
	u.WantNoSecret(r.Stdout + r.Stderr)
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
