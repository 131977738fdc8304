package windows_test

import (
	"os"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

func TestLoginAndLogout(t *testing.T) {
	const account = "111122223333"
	for name, flags := range map[string][]string{"browser": nil, "device code": {"--use-device-code"}} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			u.Setenv("BROWSER=" + os.Args[0])
			portal := u.AddSSOPortal(fakecloud.SSOPortal{
				StartURL: "https://acme.awsapps.com/start", Region: "eu-west-1",
				Accounts: []fakecloud.SSOAccount{{ID: account, Roles: []string{"Developer"}}},
			})
			getToken := eksArgs("--sso-session", "acme", "--sso-account", account, "--sso-role", "Developer")

			mustRun(u, append([]string{"login", "--start-url", portal.StartURL, "--sso-region", portal.Region}, flags...)...)
			u.WantPrincipal(u.Run(getToken...), portal.SessionARN(account, "Developer"))

			// The second login replaces a file that is locked, and so open.
			mustRun(u, append([]string{"login", "--sso-session", "acme"}, flags...)...)
			u.WantPrincipal(u.Run(getToken...), portal.SessionARN(account, "Developer"))

			mustRun(u, "logout", "--sso-session", "acme")
			u.WantFailure(u.Run(getToken...), 3, "login")
		})
	}
}
