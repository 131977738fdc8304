package signin_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

const startURL = "https://acme.awsapps.com/start"

func TestTwoCommandsFromAnEmptyHome(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	cluster := l.StartCluster(t, lab.ClusterOptions{Name: "prod"})
	portal := fakecloud.SSOPortal{StartURL: startURL, Region: "eu-west-1"}
	var contexts []string
	for i, region := range []string{"eu-west-1", "us-east-2", "ap-south-1"} {
		account := fmt.Sprint(111122223333 + i)
		portal.Accounts = append(portal.Accounts, fakecloud.SSOAccount{ID: account, Roles: []string{"Developer"}})
		contexts = append(contexts, "arn:aws:eks:"+region+":"+account+":cluster/prod")
		l.Cloud.AddEKSCluster(fakecloud.EKSCluster{ARN: contexts[i], Endpoint: cluster.Server, CAPEM: cluster.CAData})
	}
	portal = l.Cloud.AddSSOPortal(portal)
	user := l.NewUser(t, "kubectl")
	user.Unsetenv("AWS_ENDPOINT_URL") // the real hosts, through the fake's proxy
	tabs := l.AddBrowser(t, user)

	user.MustRun(lab.Plugin, "login", "--start-url", startURL, "--sso-region", "eu-west-1")
	user.MustRun(lab.Plugin, "kubeconfig", "add", "eks", "--all", "--sso-session", "acme", "--region", "all")
	for i, context := range contexts {
		want := portal.SessionARN(portal.Accounts[i].ID, "Developer")
		cluster.Map(want, lab.Admins)
		if got := user.WhoAmI("--context", context); got != want {
			t.Errorf("%s signs in as %s, want %s", context, got, want)
		}
	}

	user.MustRun("kubectl", "config", "use-context", contexts[0])
	user.MustRun(lab.Plugin, "logout")
	if result := user.Run("kubectl", "get", "namespaces"); result.Code == 0 || !strings.Contains(result.Stderr, "kube-cloud-auth login --sso-session acme") {
		t.Errorf("with no terminal, want the hint; got %v", result)
	}
	if screen := kubectlOnTerminal(t, user, ""); !strings.Contains(screen, "To log in to") || !strings.Contains(screen, "APIVersions") {
		t.Errorf("on a terminal, want a login and a response; got:\n%s", screen)
	}
	if got := tabs(); got != 2 {
		t.Errorf("%d tabs were opened, want 2", got)
	}
}

func TestAWSCLIAndPluginShareALogin(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		session string
		flags   []string
		page    fakecloud.Op
	}{
		"PKCE":           {"acme", nil, fakecloud.SSOAuthorize},
		"device code":    {"acme", []string{"--use-device-code"}, fakecloud.SSOVerifyDevice},
		"legacy profile": {"", nil, fakecloud.SSOVerifyDevice},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := lab.New(t)
			login := l.Cloud.AddSSOLogin(fakecloud.SSOLogin{Session: tc.session, StartURL: startURL, Region: "eu-west-1"})
			user := l.NewUser(t, "aws")
			user.Unsetenv("AWS_ENDPOINT_URL")
			user.Setenv("AWS_PROFILE=dev", "AWS_REGION=eu-west-1")
			config := strings.Replace(login.Config("dev"), "\n\n", "\nsso_registration_scopes = sso:account:access\n\n", 1)
			user.WriteFile(".aws/config", config)
			l.AddBrowser(t, user)

			user.MustRun("aws", append([]string{"sso", "login"}, tc.flags...)...)
			theirs := tokenFile(t, login.CachePath(user.Home))
			who, err := l.Cloud.VerifyEKS(user.MustRun(lab.Plugin, "eks", "--cluster-name", "prod", "--token-only"), "prod")
			if err != nil || who.Name != login.ARN {
				t.Errorf("with the AWS CLI's login, we are %q, %v", who.Name, err)
			}
			user.MustRun(lab.Plugin, "logout")

			user.MustRun(lab.Plugin, append([]string{"login"}, tc.flags...)...)
			ours := tokenFile(t, login.CachePath(user.Home))
			if got, want := slices.Sorted(maps.Keys(ours)), slices.Sorted(maps.Keys(theirs)); !slices.Equal(got, want) {
				t.Errorf("our token file has %q, and the AWS CLI's %q", got, want)
			}
			if tc.session != "" { // so that the AWS CLI has to renew it
				ours["expiresAt"] = "2020-01-01T00:00:00Z"
				data, _ := json.Marshal(ours)
				check.NoError(t, os.WriteFile(login.CachePath(user.Home), data, 0o600))
			}
			if got := user.MustRun("aws", "sts", "get-caller-identity", "--query", "Arn", "--output", "text"); got != login.ARN {
				t.Errorf("with our login, the AWS CLI is %q", got)
			}
			if pages, logouts := l.Cloud.Count(tc.page), l.Cloud.Count(fakecloud.SSOLogout); pages != 2 || logouts != 1 {
				t.Errorf("%d logins by this flow and %d logouts, want 2 and 1", pages, logouts)
			}
		})
	}
}

func TestAWSCLIUsesTheSessionThatLoginAdds(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	l.Cloud.AddSSOPortal(fakecloud.SSOPortal{StartURL: startURL, Region: "eu-west-1"})
	user := l.NewUser(t, "aws")
	user.WriteFile(".aws/config", "[default]\nsso_session = acme\nsso_account_id = 111122223333\nsso_role_name = Developer\nregion = eu-west-1")
	l.AddBrowser(t, user)
	user.MustRun(lab.Plugin, "login", "--start-url", startURL, "--sso-region", "eu-west-1")
	if got := user.MustRun("aws", "sts", "get-caller-identity"); !strings.Contains(got, "AWSReservedSSO_Developer") {
		t.Errorf("the AWS CLI is %s", got)
	}

	user.MustRun("aws", "sso", "logout")
	if result := user.Run(lab.Plugin, eksArgs("prod")...); result.Code != 3 {
		t.Errorf("after the AWS CLI's logout, got %v", result)
	}
}

func tokenFile(t *testing.T, path string) (fields map[string]string) {
	t.Helper()
	data, err := os.ReadFile(path)
	check.NoError(t, err)
	check.NoError(t, json.Unmarshal(data, &fields))
	return fields
}
