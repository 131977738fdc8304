package signin_test

import (
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

func TestAWSCLICannotSignInAfterLogout(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	login := l.Cloud.AddSSOLogin(fakecloud.SSOLogin{Session: "acme", StartURL: startURL, Region: "eu-west-1"})
	admin := l.Cloud.AddRole(fakecloud.Role{ARN: "arn:aws:iam::111122223333:role/admin", Trust: []string{login.ARN}})
	user := l.NewUser(t, "aws")
	user.Setenv("AWS_REGION=eu-west-1")
	user.WriteFile(".aws/config", login.Config("dev")+"[profile admin]\nsource_profile = dev\nrole_arn = "+admin.ARN+"\n")
	check.NoError(t, login.WriteCache(user.Home))
	user.MustRun("aws", "sts", "get-caller-identity", "--profile", "admin") // which caches both roles

	user.MustRun(lab.Plugin, "logout", "--sso-session", "acme")
	l.Cloud.ResetCalls()
	for _, profile := range []string{"dev", "admin"} {
		if result := user.Run("aws", "sts", "get-caller-identity", "--profile", profile); result.Code == 0 {
			t.Errorf("the profile %s still signs in: %v", profile, result)
		}
	}
	if calls := l.Cloud.Calls(fakecloud.Any); len(calls) > 0 {
		t.Errorf("the AWS CLI still had something to send: %+v", calls)
	}
}
