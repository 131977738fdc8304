package eks_test

import (
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

const (
	mainBranch  = "repo:acme/app:ref:refs/heads/main"
	pullRequest = "repo:acme/app:pull_request"
	deployRole  = "arn:aws:iam::111122223333:role/deploy"
	deployer    = "arn:aws:sts::111122223333:assumed-role/deploy/EKSGetTokenAuth"
)

func oidcArgs(flags ...string) []string {
	return tokenArgs(append([]string{"--region", "eu-west-1"}, flags...)...)
}

func newRunner(t *testing.T) *clitest.User {
	t.Parallel()
	u := clitest.New(t)
	u.AddRole(fakecloud.Role{ARN: deployRole, OIDCSubjects: []string{mainBranch}})
	return u
}

// Each source's function gives the runner a new job's token, and returns its --oidc.
var oidcSources = map[string]func(u *clitest.User, subject string) string{
	"github": func(u *clitest.User, subject string) string {
		u.Setenv(u.AddGitHubJob(subject).Env()...)
		return "github"
	},
	"env": func(u *clitest.User, subject string) string {
		u.Setenv("ID_TOKEN=" + u.AddOIDCToken(subject, "sts.amazonaws.com"))
		return "env:ID_TOKEN"
	},
	"file": func(u *clitest.User, subject string) string {
		return "file:" + u.Write("id token", u.AddOIDCToken(subject, "sts.amazonaws.com")+"\n")
	},
}

func TestOIDCIsCachedForOneJobOnly(t *testing.T) {
	for name, startJob := range oidcSources {
		t.Run(name, func(t *testing.T) {
			u := newRunner(t)
			u.Setenv(u.AddUser("arn:aws:iam::111122223333:user/runner").Env()...)
			u.Setenv("AWS_PROFILE=missing")
			args := oidcArgs("--oidc", startJob(u, mainBranch), "--role-arn", deployRole)
			u.WantPrincipal(u.Run(args...), deployer)

			u.ResetCalls()
			u.WantPrincipal(u.Run(args...), deployer)
			u.WantCalls(fakecloud.Any, 0)

			startJob(u, pullRequest)
			u.WantFailure(u.Run(args...), plugin.ExitDenied, "trust policy")
		})
	}
}

func TestOIDCRenewalFetchesANewToken(t *testing.T) {
	u := newRunner(t)
	u.Setenv(u.AddGitHubJob(mainBranch).Env()...)
	args := oidcArgs("--oidc", "github", "--role-arn", deployRole)
	u.WantPrincipal(u.Run(args...), deployer)

	u.SetClockOffset(6 * time.Minute) // the first OIDC token has expired
	u.WantCredential(u.Run(append(args, "--refresh")...))
	u.WantCalls(fakecloud.GitHubIDToken, 2)
	u.WantCalls(fakecloud.AssumeRoleWithWebIdentity, 2)
}

func TestOIDCAudienceAndRoleChain(t *testing.T) {
	u := newRunner(t)
	u.Setenv(u.AddGitHubJob(mainBranch).Env()...)
	china := u.AddRole(fakecloud.Role{ARN: "arn:aws-cn:iam::111122223333:role/deploy", OIDCSubjects: []string{mainBranch}, OIDCAudience: "sts.amazonaws.com.cn"})
	u.WantPrincipal(u.Run(oidcArgs("--oidc", "github", "--role-arn", china.ARN, "--region", "cn-north-1")...), china.SessionARN("EKSGetTokenAuth"))

	hub := u.AddRole(fakecloud.Role{ARN: "arn:aws:iam::111122223333:role/hub", OIDCSubjects: []string{mainBranch}, OIDCAudience: "acme"})
	admin := u.AddRole(fakecloud.Role{ARN: "arn:aws:iam::444455556666:role/admin", Trust: []string{hub.ARN}})
	u.WantPrincipal(u.Run(oidcArgs("--oidc", "github", "--oidc-audience", "acme", "--role-arn", hub.ARN, "--role-arn", admin.ARN, "--session-name", "ci")...),
		admin.SessionARN("ci"))
}

func TestBadOIDCInputNeverFallsBackToTheRunnersKeys(t *testing.T) {
	u := newRunner(t)
	u.Setenv(u.AddUser("arn:aws:iam::111122223333:user/runner").Env()...)
	secret := u.AddOIDCToken(mainBranch, "sts.amazonaws.com")
	for _, tc := range []struct {
		flags []string
		code  int
		text  string
	}{
		{[]string{"--oidc", "github"}, plugin.ExitConfig, "--role-arn"},
		{[]string{"--oidc", ""}, plugin.ExitConfig, "empty"},
		{[]string{"--oidc-audience", "acme"}, plugin.ExitConfig, "--oidc"},
		{[]string{"--oidc", "github", "--role-arn", deployRole, "--profile", "dev"}, plugin.ExitConfig, "--profile"},
		{[]string{"--oidc", secret, "--role-arn", deployRole}, plugin.ExitConfig, "env:NAME"},
		{[]string{"--oidc", "file:" + secret, "--role-arn", deployRole}, plugin.ExitConfig, "cannot read"},
		{[]string{"--oidc", "github", "--role-arn", deployRole}, plugin.ExitLogin, "id-token: write"},
		{[]string{"--oidc", "env:ID_TOKEN", "--role-arn", deployRole}, plugin.ExitLogin, "ID_TOKEN"},
	} {
		u.WantFailure(u.Run(oidcArgs(tc.flags...)...), tc.code, tc.text)
	}
	u.WantCalls(fakecloud.Any, 0)
}
