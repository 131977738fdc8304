//go:build unix

package eks_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

// In each of these the AWS CLI fails, or signs in as someone else. e2e/awscli
// checks the principals against the real aws-iam-authenticator.
func TestAuthenticatorFormFollowsTheGoSDK(t *testing.T) {
	for name, setUp := range map[string]func(u user) (principal string){
		"web identity beside a profile's role": func(u user) string {
			pod := u.AddRole(fakecloud.Role{ARN: roleARN("pod"), WebIdentityTokens: []string{"pod.oidc.token"}})
			u.Setenv("AWS_ROLE_ARN="+pod.ARN, "AWS_WEB_IDENTITY_TOKEN_FILE="+u.Write("token", "pod.oidc.token"))
			u.config("[default]", u.iamUser("dev").INI(), "role_arn = "+u.role("admin").ARN, "source_profile = default")
			return pod.SessionARN(profileSession)
		},
		"older names of the variables": func(u user) string {
			keys := u.iamUser("env")
			u.Setenv("AWS_ACCESS_KEY="+keys.AccessKeyID, "AWS_SECRET_KEY="+keys.SecretAccessKey)
			u.credentials("[default]", u.iamUser("other").INI())
			return keys.ARN
		},
		"keys beside SSO": func(u user) string {
			keys := u.iamUser("dev")
			u.ssoProfile(fakecloud.SSOLogin{Session: "corp"})
			u.credentials("[dev]", keys.INI())
			u.Setenv("AWS_PROFILE=dev")
			return keys.ARN
		},
		"keys beside a helper": func(u user) string {
			keys := u.iamUser("dev")
			u.helper(printing(u.iamUser("other").ProcessJSON()))
			u.config("[default]", keys.INI(), "credential_process = sh helper.sh")
			return keys.ARN
		},
		"helper that needs a shell": func(u user) string {
			keys := u.iamUser("dev")
			u.helper("read -r input", printing(keys.ProcessJSON()))
			u.config("[default]", `credential_process = echo input | sh "$HOME/helper.sh"`)
			return keys.ARN
		},
		"role with no source": func(u user) string {
			u.SetInstance(roleARN("node"), "")
			role := u.role("admin")
			u.config("[default]", "role_arn = "+role.ARN)
			return role.SessionARN(profileSession)
		},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			want := setUp(u)
			u.token() // fills the cache with the AWS CLI's choice, if it has one
			u.WantPrincipal(u.Run("token", "-i", clitest.Cluster, clitest.Cluster), want)
			u.WantPrincipal(u.As("aws-iam-authenticator").Run("token", "-i", clitest.Cluster), want)

			path := u.authenticatorKubeconfig()
			u.wantText(u.Run("doctor").Stdout, want+", in groups")
			if r := u.Run("kubeconfig", "convert"); r.Code != 0 {
				t.Fatalf("convert: %+v", r)
			}
			converted, err := clientcmd.LoadFromFile(path)
			u.check(err)
			if entry := converted.AuthInfos["prod"].Exec; entry.Args[0] != "eks" {
				t.Errorf("the entry still has %q", entry.Args)
			} else {
				u.WantPrincipal(u.Run(entry.Args...), want)
			}
		})
	}
}

func (u user) authenticatorKubeconfig() (path string) {
	server, err := u.StartAPIServer(clitest.Cluster)
	u.check(err)
	u.check(os.Symlink(u.Program, filepath.Join(u.Bin, "aws-iam-authenticator")))
	return u.Write(".kube/config", `
current-context: prod
contexts:
- {name: prod, context: {cluster: prod, user: prod}}
clusters:
- {name: prod, cluster: {server: "`+server.URL+`", certificate-authority: "`+u.CAFile+`"}}
users:
- name: prod
  user:
    exec:
      apiVersion: client.authentication.k8s.io/v1beta1
      command: aws-iam-authenticator
      args: [token, -i, prod]
`)
}

func TestCachedHelperFollowsTheVariablesInItsLine(t *testing.T) {
	u := newUser(t)
	u.helper()
	u.config("[default]", `credential_process = sh "$HOME/${TEAM:-none}.sh"`)
	for _, team := range []string{"shop", "bank"} {
		keys := u.AddSession(u.iamUser(team).ARN, time.Hour)
		u.Write(team+".sh", printing(keys.ProcessJSON()))
		u.WantPrincipal(u.With("TEAM="+team).Run("token", "-i", clitest.Cluster, "--cache"), keys.ARN)
	}
}

func TestHelperWithQuotedShellCharactersKeepsItsCacheKey(t *testing.T) {
	u := newUser(t)
	keys := u.AddSession(u.iamUser("dev").ARN, time.Hour)
	u.helper("echo run >>runs", printing(keys.ProcessJSON()))
	u.config("[default]", `credential_process = sh helper.sh 'a | $b' "https://c?d&e" f\;g 100%`)
	u.WantPrincipal(u.token("--cache-opaque"), keys.ARN)
	u.WantPrincipal(u.Run("token", "-i", clitest.Cluster, "--cache"), keys.ARN)
	if got := u.read("runs"); got != "run\n" {
		t.Errorf("the runs went %q", got)
	}
}

func TestSourceWithNoRoleNeverGivesAnotherIdentity(t *testing.T) {
	u := newUser(t)
	u.SetInstance(roleARN("node"), "")
	u.credentials("[base]", u.iamUser("base").INI())
	for _, settings := range []string{
		"source_profile = base",
		"source_profile = base\nrole_arn =",
		"source_profile = base\nrole_arn =\n" + u.iamUser("own").INI(),
		"credential_source = Ec2InstanceMetadata\nrole_arn =",
	} {
		u.config("[default]", settings)
		u.WantFailure(u.Run("token", "-i", clitest.Cluster), 2, "role_arn")
	}
}

func TestWebIdentityWinsOverASourceBesideIt(t *testing.T) {
	u := newUser(t)
	pod := u.AddRole(fakecloud.Role{ARN: roleARN("pod"), WebIdentityTokens: []string{"pod.oidc.token"}})
	u.credentials("[base]", u.iamUser("base").INI())
	u.config("[default]", "role_arn = "+pod.ARN, "source_profile = base", "web_identity_token_file = "+u.Write("token", "pod.oidc.token"))
	u.WantPrincipal(u.Run("token", "-i", clitest.Cluster), pod.SessionARN(profileSession))
}

func TestHintsForTheAuthenticatorFormNameWhatItTakes(t *testing.T) {
	u := newUser(t)
	u.Setenv("AWS_EC2_METADATA_DISABLED=true")
	u.config("[profile dev]", "role_arn = "+roleARN("admin"), u.iamUser("dev").INI())
	u.WantFailure(u.Run("token", "-i", clitest.Cluster), 3, "hint: set AWS_PROFILE to one of: dev")
	u.WantFailure(u.With("AWS_PROFILE=dev", "AWS_WEB_IDENTITY_TOKEN_FILE=token").Run("token", "-i", clitest.Cluster), 2, "hint: set AWS_ROLE_ARN")

	u.Setenv(u.iamUser("env").Env()...)
	path := u.authenticatorKubeconfig()
	u.Write(".kube/config", strings.Replace(u.read(".kube/config"), "-i, prod", "-i, other", 1))
	u.wantText(u.Run("doctor", "--kubeconfig", path).Stdout, "check -i;", "another profile or -r")
}
