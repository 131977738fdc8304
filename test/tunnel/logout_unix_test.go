//go:build unix

package tunnel_test

import (
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/sshtest"
)

func TestLogoutStopsOnlyATunnelThatHoldsAWSKeys(t *testing.T) {
	for name, left := range map[string]int{"ssm": 0, "ssh": 1} {
		t.Run(name, func(t *testing.T) {
			script, _ := opensPort(t, sshtest.Echo)
			u := newSSMUser(t, script)
			login := u.Cloud.AddSSOLogin(fakecloud.SSOLogin{Session: "acme"})
			u.Write(".aws/config", login.Config("sso"))
			check.NoError(t, login.WriteCache(u.Home))
			if name == "ssm" {
				u.mustSignIn("--bastion", "ssm://"+instance)
			} else {
				u.mustSignIn()
			}
			if r := u.Run("logout", "--sso-session", "acme"); r.Code != 0 {
				t.Fatalf("logout gave %+v", r)
			}
			if got := u.tunnels("list"); len(got) != left {
				t.Errorf("the tunnels are %+v, want %d", got, left)
			}
			u.wantNoSession()
		})
	}
}
