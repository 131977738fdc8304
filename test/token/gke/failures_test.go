package gke_test

import (
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

func TestAnInvalidLoginIsNotRetriedAndNamesItsCommand(t *testing.T) {
	for code, invalidate := range map[string]func(*fakecloud.Cloud, string){
		"invalid_grant": (*fakecloud.Cloud).Revoke,
		"invalid_rapt":  (*fakecloud.Cloud).RequireReauth,
	} {
		t.Run(code, func(t *testing.T) {
			u := newUser(t)
			application := u.AddGoogleUser(ops)
			u.writeADC(application.JSON())
			invalidate(u.Cloud, u.login(dev, "default").RefreshToken)
			u.WantFailure(u.Run("gke"), plugin.ExitLogin, code, "run: gcloud auth login "+dev+"\n")
			u.wantCalls(fakecloud.Any, 1)

			invalidate(u.Cloud, application.RefreshToken)
			u.WantFailure(u.Run("gke", "--source", "adc"), plugin.ExitLogin, code, "run: gcloud auth application-default login\n")
			u.wantCalls(fakecloud.Any, 2)
		})
	}
}

func TestAServerErrorIsRetriedWithNoAdviceToLogIn(t *testing.T) {
	u := newUser(t)
	u.login(dev, "default")
	u.Break(fakecloud.GoogleToken, fakecloud.Status(500))
	result := u.Run("gke")
	u.WantFailure(result, plugin.ExitUnreachable, "500")
	u.wantCalls(fakecloud.GoogleToken, httpx.Attempts)
	if strings.Contains(result.Stderr, "login") {
		t.Errorf("stderr: %s", result.Stderr)
	}

	u.Break(fakecloud.GoogleToken, fakecloud.Status(500).Times(httpx.Attempts-1))
	u.wantToken(dev)
}

func TestNoCredentialsIsALoginErrorAfterOneMetadataCall(t *testing.T) {
	u := newUser(t)
	u.WantFailure(u.Run("gke"), plugin.ExitLogin, "no Google credentials", "run: gcloud auth login")
	u.wantCalls(fakecloud.Any, 1)
}

func TestImpersonationWithoutTheRoleIsDenied(t *testing.T) {
	u := newUser(t)
	u.login(dev, "default")
	u.wantToken(dev)
	u.WantFailure(u.Run("gke", "--impersonate-service-account", deploy), plugin.ExitDenied, deploy, "serviceAccountTokenCreator")
}
