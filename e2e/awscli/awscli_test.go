// Package awscli_test gives the same files, variables and arguments to the real
// AWS CLI or aws-iam-authenticator and to the plugin, and compares who signs the token.
package awscli_test

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

const (
	account = "111122223333"
	cluster = "prod"

	// refused is the outcome of a run that gives no token that a cluster accepts.
	refused = "refused"
)

// A machine is a user and a cloud that serve one run.
type machine struct {
	*lab.User
	t     *testing.T
	cloud *fakecloud.Cloud

	command, flags []string
}

// newMachine leaves the real host names in place, behind the fake's proxy: the
// AWS CLI would sign for a configured endpoint, and no cluster accepts that.
func newMachine(t *testing.T) *machine {
	l := lab.New(t)
	m := &machine{User: l.NewUser(t, "aws", "sh"), t: t, cloud: l.Cloud}
	m.command = []string{"eks", "get-token", "--cluster-name", cluster, "--output", "json"}
	m.Unsetenv("AWS_ENDPOINT_URL")
	m.Setenv("AWS_DEFAULT_REGION=eu-west-1", "AWS_METADATA_SERVICE_TIMEOUT=60")
	// A program that skips a broken source ends up with this role.
	m.cloud.SetInstance(roleARN("node"), "")
	return m
}

func (m *machine) flag(flags ...string) { m.flags = append(m.flags, flags...) }

func (m *machine) config(lines ...string) { m.WriteFile(".aws/config", strings.Join(lines, "\n")+"\n") }

func (m *machine) credentials(lines ...string) {
	m.WriteFile(".aws/credentials", strings.Join(lines, "\n")+"\n")
}

func (m *machine) user(name string) fakecloud.Credentials {
	return m.cloud.AddUser("arn:aws:iam::" + account + ":user/" + name)
}

func (m *machine) keys(name string) string { return m.user(name).INI() }

func roleARN(name string) string { return "arn:aws:iam::" + account + ":role/" + name }

// role returns the setting for a role that the whole account may assume, as may
// the token in ~/oidc.
func (m *machine) role(name string) string {
	m.WriteFile("oidc", "some.oidc.token")
	m.cloud.AddRole(fakecloud.Role{
		ARN: roleARN(name), Trust: []string{"arn:aws:iam::" + account + ":root"}, WebIdentityTokens: []string{"some.oidc.token"},
	})
	return "role_arn = " + roleARN(name)
}

func (m *machine) podIdentity() {
	m.role("pod")
	m.Setenv("AWS_ROLE_ARN="+roleARN("pod"), "AWS_WEB_IDENTITY_TOKEN_FILE="+m.Home+"/oidc")
}

func (m *machine) process() string {
	script := m.WriteFile("my helper.sh", "printf '%s' '"+string(m.user("helper").ProcessJSON())+"'")
	return `credential_process = sh "` + script + `"`
}

// sso returns the sections for the profile "dev".
func (m *machine) sso(session string, lifetime time.Duration) string {
	login := m.cloud.AddSSOLogin(fakecloud.SSOLogin{Session: session, Lifetime: lifetime})
	m.check(login.WriteCache(m.Home))
	return login.Config("dev")
}

func (m *machine) login(lifetime time.Duration) string {
	login := m.cloud.AddLogin("arn:aws:iam::"+account+":user/dev", lifetime)
	m.check(login.WriteCache(m.Home))
	return "login_session = " + login.ARN
}

func (m *machine) check(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

var defaultSessionName = regexp.MustCompile(`/(botocore-session-\d+|aws-go-sdk-\d+|\d{19}|kube-cloud-auth)\b`)

// outcome runs program, and returns who assumed each role, who signed the token,
// and for which host if that is not the usual one.
func (m *machine) outcome(program string) string {
	m.t.Helper()
	m.cloud.ResetCalls()
	result := m.Run(program, append(m.command, m.flags...)...)
	var answer struct{ Status struct{ Token string } }
	if result.Code != 0 {
		m.t.Logf("%s: %s", program, strings.TrimSpace(result.Stderr))
		return refused
	}
	m.check(json.Unmarshal([]byte(result.Stdout), &answer))
	who, err := m.cloud.VerifyEKS(answer.Status.Token, cluster)
	if err != nil {
		m.t.Logf("%s: %v", program, err)
		return refused
	}

	var chain []string
	for _, call := range m.cloud.Calls(fakecloud.AssumeRole) {
		chain = append(chain, shortName(call.Caller))
	}
	// aws-iam-authenticator assumes the role of -r twice.
	text := strings.Join(append(slices.Compact(chain), shortName(who.Name)), " > ")
	if who.Host != "sts.eu-west-1.amazonaws.com" {
		text += " at " + who.Host
	}
	return text
}

// shortName leaves a user's name, or a role's with any session name that was chosen.
func shortName(arn string) string {
	_, name, _ := strings.Cut(defaultSessionName.ReplaceAllString(arn, ""), "/")
	return name
}

// run gives each program a machine of its own, since a run may renew a login.
func run(t *testing.T, setUp func(*machine), wantCLI, wantPlugin string) {
	t.Parallel()
	for program, want := range map[string]string{"aws": wantCLI, lab.Plugin: wantPlugin} {
		m := newMachine(t)
		setUp(m)
		if got := m.outcome(program); got != want {
			t.Errorf("%s: %s, want %s", program, got, want)
		}
	}
}

func TestSamePrincipalAsTheCLI(t *testing.T) {
	for _, s := range sameAsCLI {
		t.Run(s.name, func(t *testing.T) { run(t, s.setUp, s.want, s.want) })
	}
}

func TestDocumentedDifferencesFromTheCLI(t *testing.T) {
	for _, s := range differentFromCLI {
		t.Run(s.name, func(t *testing.T) { run(t, s.setUp, s.peer, s.plugin) })
	}
}

// Each refresh token works once, so either tool would sign the other out by
// saving a login badly.
func TestCLIAndPluginAlternatelyRenewOneLogin(t *testing.T) {
	expiry := regexp.MustCompile(`("expiresAt": ?")\d{4}`)
	for _, s := range []struct {
		name, directory, want string
		renewal               fakecloud.Op
		config                func(*machine) string
	}{
		{"sso", "sso", ssoUser, fakecloud.SSOCreateToken, func(m *machine) string { return m.sso("corp", time.Hour) }},
		{"console", "login", "dev", fakecloud.SigninCreateToken, func(m *machine) string { return "[profile dev]\n" + m.login(time.Hour) }},
	} {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			m := newMachine(t)
			m.config(s.config(m))
			m.flag("--profile", "dev")
			m.Setenv("KUBE_CLOUD_AUTH_CACHE=none") // the plugin's last token outlives a backdated file
			directory := fmt.Sprintf(".aws/%s/cache/", s.directory)
			for _, program := range []string{lab.Plugin, "aws", lab.Plugin} {
				files, err := os.ReadDir(m.Home + "/" + directory)
				if err != nil || len(files) != 1 {
					t.Fatalf("the directory holds %v (%v)", files, err)
				}
				text, err := os.ReadFile(m.Home + "/" + directory + files[0].Name())
				m.check(err)
				m.WriteFile(directory+files[0].Name(), expiry.ReplaceAllString(string(text), "${1}2000"))

				if got := m.outcome(program); got != s.want || m.cloud.Count(s.renewal) != 1 {
					t.Fatalf("%s: %s after %d renewals", program, got, m.cloud.Count(s.renewal))
				}
			}
		})
	}
}
