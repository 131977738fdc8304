package protocol

import (
	"slices"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

// withDefaults returns a user who has a default identity in both clouds.
func withDefaults(t *testing.T) *clitest.User {
	t.Parallel()
	u := clitest.New(t)
	u.Write(".aws/credentials", "[default]\n"+u.AddUser(devARN).INI())
	u.Setenv("CLOUDSDK_CONFIG="+u.Path("gcloud"), "AWS_REGION=eu-west-1")
	check.NoError(t, u.AddGoogleUser("dev@example.com").WriteGcloud(u.Path("gcloud"), "default"))
	return u
}

func TestEmptyOrRepeatedIdentityFlagsAreExit2(t *testing.T) {
	u := withDefaults(t)
	for cloud, flags := range map[string][]string{
		"eks": {"--profile", "--sso-session", "--sso-account", "--sso-role", "--oidc", "--oidc-audience", "--external-id", "--session-name"},
		"gke": {"--account", "--impersonate-service-account", "--oidc", "--oidc-audience", "--workload-identity-provider"},
	} {
		request := []string{cloud}
		if cloud == "eks" {
			request = eks
		}
		for _, flag := range flags {
			for _, command := range [][]string{request, {"kubeconfig", "add", cloud, "prod"}} {
				u.WantFailure(u.Run(slices.Concat(command, []string{flag, ""})...), 2, flag, "empty")
				u.WantFailure(u.Run(slices.Concat(command, []string{flag, "one", flag, "two"})...), 2, flag, "is given")
			}
			u.WantFailure(u.Run("kubeconfig", "add", cloud, "--all", flag, ""), 2, flag, "empty")
		}
	}
	for line, named := range map[string]string{
		"gke --source adc --source gcloud":                          "twice",
		"eks --cluster-name prod --role-arn=":                       "empty",
		"eks --cluster-name prod --duration 1h --duration 2h":       "twice",
		"kubeconfig add eks prod --assume-role-arn=":                "empty",
		"kubeconfig add eks --all --sso-session s --sso-role ,Root": "empty",
		"kubeconfig add gke --all --project ,":                      "empty",
		"token --context=":                                          "empty",
	} {
		u.WantFailure(u.Run(strings.Fields(line)...), 2, named)
	}
	u.WantCalls(fakecloud.Any, 0)
	u.WantPrincipal(u.Run("gke", "--account", "dev@example.com", "--account", "dev@example.com"), "dev@example.com")
}

func TestReplacedToolsKeepTheirReadingOfEmptyAndRepeatedFlags(t *testing.T) {
	u := withDefaults(t)
	u.WantPrincipal(u.As("aws").Run("eks", "get-token", "--cluster-name", "prod", "--profile", "other", "--profile", ""), devARN)
	u.WantPrincipal(u.Run("token", "-i", "prod", "-r", "", "-e", "", "-s", ""), devARN)
	u.WantPrincipal(u.As("gke-gcloud-auth-plugin").Run("--account", "other@example.com", "--account=", "--impersonate_service_account="), "dev@example.com")
}

func TestEachRoleGetsItsOwnExternalIDAndSessionName(t *testing.T) {
	u := withDefaults(t)
	role := func(name, externalID string) fakecloud.Role {
		return u.AddRole(fakecloud.Role{ARN: "arn:aws:iam::111122223333:role/" + name, Trust: []string{"arn:aws:iam::111122223333:root"}, ExternalID: externalID})
	}
	open, a, b, b2 := role("open", ""), role("a", "one"), role("b", "two"), role("b2", "two")
	run := func(flags ...string) clitest.Result { return u.Run(slices.Concat(eks, flags)...) }

	each := []string{"--role-arn", a.ARN, "--external-id", "one", "--session-name", "first", "--role-arn", b.ARN, "--external-id", "two", "--session-name", "second"}
	u.WantPrincipal(run(each...), b.SessionARN("second"))
	u.WantPrincipal(run("--role-arn", b.ARN, "--role-arn", b2.ARN, "--external-id", "two", "--session-name", "both"), b2.SessionARN("both"))
	u.WantPrincipal(run("--role-arn", open.ARN, "--external-id", "", "--role-arn", a.ARN, "--external-id", "one"), a.SessionARN("EKSGetTokenAuth"))
	u.WantFailure(run(append(each, "--forward-session-name")...), 2, "forwarded")
	u.WantFailure(run(append(each, "--role-arn", open.ARN)...), 2, "2 times, and --role-arn 3")

	if r := u.Run(slices.Concat([]string{"kubeconfig", "add", "eks", "prod", "--alias", "chain", "--server", "https://prod.example.com", "--certificate-authority", u.Cloud.CAFile}, each)...); r.Code != 0 {
		t.Fatalf("%+v", r)
	}
	u.WantPrincipal(u.Run("token", "--context", "chain"), b.SessionARN("second"))
}
