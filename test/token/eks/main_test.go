// Package eks_test runs the binary with each way of signing in to AWS.
package eks_test

import (
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

const (
	account   = "111122223333"
	mfaSerial = "arn:aws:iam::" + account + ":mfa/dev"
	mfaCode   = "492817"

	// The session names of a profile's role, and of one given by --role-arn.
	profileSession = "kube-cloud-auth"
	flagSession    = "EKSGetTokenAuth"
)

func TestMain(m *testing.M) { clitest.Main(m) }

type user struct{ *clitest.User }

func newUser(t *testing.T) user {
	t.Parallel()
	u := clitest.New(t)
	u.Setenv("AWS_METADATA_SERVICE_TIMEOUT=60", "BOTO_CONFIG="+u.Path(".boto"))
	return user{u}
}

func tokenArgs(flags ...string) []string {
	return append([]string{"eks", "--cluster-name", clitest.Cluster}, flags...)
}

func (u user) token(flags ...string) clitest.Result { return u.Run(tokenArgs(flags...)...) }

func (u user) config(lines ...string) { u.Write(".aws/config", strings.Join(lines, "\n")+"\n") }

func (u user) credentials(lines ...string) {
	u.Write(".aws/credentials", strings.Join(lines, "\n")+"\n")
}

func (u user) iamUser(name string) fakecloud.Credentials {
	return u.AddUser("arn:aws:iam::" + account + ":user/" + name)
}

func roleARN(name string) string { return "arn:aws:iam::" + account + ":role/" + name }

// role adds a role that the whole account may assume.
func (u user) role(name string) fakecloud.Role {
	return u.AddRole(fakecloud.Role{ARN: roleARN(name), Trust: []string{"arn:aws:iam::" + account + ":root"}})
}

// mfaProfile sets up the profile "admin", and returns the ARN of its session.
func (u user) mfaProfile() string {
	dev := u.iamUser("dev")
	role := u.AddRole(fakecloud.Role{ARN: roleARN("admin"), Trust: []string{dev.ARN}, MFASerial: mfaSerial, MFACode: mfaCode})
	u.credentials("[base]", dev.INI())
	u.config("[profile admin]", "role_arn = "+role.ARN, "source_profile = base", "mfa_serial = "+mfaSerial)
	return role.SessionARN(profileSession)
}

func (u user) ssoProfile(login fakecloud.SSOLogin) fakecloud.SSOLogin {
	login = u.AddSSOLogin(login)
	u.check(login.WriteCache(u.Home))
	u.config(login.Config("dev"))
	return login
}

func (u user) check(err error) {
	u.T.Helper()
	check.NoError(u.T, err)
}

// runInParallel starts n runs at once, and requires each to sign in as want.
func (u user) runInParallel(n int, want string, flags func(i int) []string) {
	u.T.Helper()
	var runs []func() clitest.Result
	for i := range n {
		runs = append(runs, u.Start(u.Command(tokenArgs(flags(i)...)...)))
	}
	for _, wait := range runs {
		u.WantPrincipal(wait(), want)
	}
}

// inRegion gives each of several runs a token of its own to mint.
func inRegion(flags ...string) func(int) []string {
	return func(i int) []string { return append([]string{"--region", "eu-west-" + string(rune('1'+i))}, flags...) }
}

func (u user) wantText(text string, phrases ...string) {
	u.T.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			u.T.Errorf("%q lacks %q", text, phrase)
		}
	}
}

func (u user) wantWarning(r clitest.Result, principal string, phrases ...string) {
	u.T.Helper()
	u.WantPrincipal(r, principal)
	u.wantText(r.Stderr, append(phrases, "warning: ")...)
	u.WantNoSecret(r.Stderr)
}

// wantQuiet allows only the notices of a wait, which a busy machine can cause.
func (u user) wantQuiet(r clitest.Result, principal string) clitest.Credential {
	u.T.Helper()
	for line := range strings.Lines(r.Stderr) {
		if !strings.Contains(line, "waiting for") {
			u.T.Errorf("stderr: %s", line)
		}
	}
	cred, _ := u.WantPrincipal(r, principal)
	return cred
}
