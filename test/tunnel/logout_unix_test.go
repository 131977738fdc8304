//go:build unix

package tunnel_test

import (
	"net"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/sshtest"
)

func TestLogoutStopsOnlyATunnelThatMayComeFromTheLogin(t *testing.T) {
	for name, left := range map[string]int{"ssm": 0, "proxy command": 0, "ssh": 1} {
		t.Run(name, func(t *testing.T) {
			script, _ := opensPort(t, sshtest.Echo)
			u := newSSMUser(t, script)
			login := u.Cloud.AddSSOLogin(fakecloud.SSOLogin{Session: "acme"})
			u.Write(".aws/config", login.Config("sso"))
			check.NoError(t, login.WriteCache(u.Home))
			switch name {
			case "ssm":
				u.mustSignIn("--bastion", "ssm://"+instance)
			case "proxy command": // as for SSH over Systems Manager or IAP
				host, port, _ := net.SplitHostPort(u.bastion.Addr)
				relay := u.WriteExecutable("relay", "#!/bin/bash\nexec 3<>/dev/tcp/"+host+"/"+port+"\n/bin/cat <&3 &\n/bin/cat >&3\nkill $!\n")
				u.WriteExecutable("openssh/ssh", "#!/bin/sh\nprintf 'hostname "+host+"\\nport "+port+"\\nuser dev\\nidentityfile ~/.ssh/id_ed25519\\nproxycommand "+relay+"\\n'\n")
				u.Setenv("PATH=" + u.Path("openssh"))
				u.mustSignIn()
			default:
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
