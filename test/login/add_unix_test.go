//go:build unix

package login_test

import (
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

func TestAddLogsInOnATerminal(t *testing.T) {
	for _, flags := range []string{"prod --profile dev", "--all --profile dev", "--all --sso-session acme --sso-role Developer"} {
		t.Run(flags, func(t *testing.T) {
			u := newUser(t)
			u.saveLogin("acme", -time.Hour)
			u.AddEKSCluster(fakecloud.EKSCluster{ARN: "arn:aws:eks:eu-west-1:" + account + ":cluster/prod"})
			args := strings.Fields("kubeconfig add eks --region eu-west-1 " + flags)

			u.WantFailure(u.Run(args...), plugin.ExitLogin, "kube-cloud-auth login")
			_, wait := u.startOnTerminal(append(args, "--login", "never")...)
			u.WantFailure(wait(), plugin.ExitLogin)
			_, wait = u.startOnTerminal(args...)
			u.visit(u.nextTab().String())
			u.wantSuccess(wait(), "cluster/prod")
			u.wantTabs(1)
		})
	}
}

func TestAddRunsGcloudForAnExpiredLogin(t *testing.T) {
	u := newUser(t)
	u.saveExpiredGoogleLogins()
	u.installGcloud(gcloudLogin)
	u.AddGKECluster(fakecloud.GKECluster{Project: "acme", Location: "europe-west1", Name: "prod"})
	_, wait := u.startOnTerminal("kubeconfig", "add", "gke", "--all", "--project", "acme")
	u.wantSuccess(wait(), "1 added")
	u.wantGcloudRuns("auth login " + email + " --force --no-activate")
}

func TestAMistypedSessionIsNotTheDefaultProfiles(t *testing.T) {
	u := newUser(t)
	login := u.saveLogin("acme", time.Hour)
	u.Write(".aws/config", login.Config("dev")+"\n[default]\nsso_session = acme\n")
	u.WantFailure(u.Run("kubeconfig", "add", "eks", "--all", "--sso-session", "typo"), plugin.ExitConfig, `"typo"`)
	u.WantFailure(u.Run("logout", "--sso-session", "typo"), plugin.ExitConfig, `"typo"`)
	u.WantCalls(fakecloud.Any, 0)
}
