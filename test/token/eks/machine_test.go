package eks_test

import (
	"os"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

func TestTheMachineIsNotUsedInPlaceOfANamedIdentity(t *testing.T) {
	cli, authenticator := tokenArgs(), []string{"token", "-i", clitest.Cluster}
	role := "role_arn = " + roleARN("read") + "\ncredential_source = Ec2InstanceMetadata\n"
	for _, c := range []struct {
		named, env, config string
		forms              [][]string
	}{
		{"merge the two", "", "[default]\n" + role + "[profile default]\nregion = eu-west-1", [][]string{cli, authenticator}},
		{"sso_role_name", "", "[default]\nsso_start_url = https://acme.awsapps.com/start", [][]string{cli}},
		{"role_arn", "", "[default]\nsource_profile = base", [][]string{cli, authenticator}},
		{"AWS_DEFAULT_PROFILE", "AWS_DEFAULT_PROFILE=raed", "[profile read]\n" + role, [][]string{cli, authenticator}},
		{"AWS_SHARED_CREDENTIALS_FILE", "AWS_SHARED_CREDENTIALS_FILE=~/keys", "", [][]string{authenticator}},
		{"AWS_SHARED_CREDENTIALS_FILE", "AWS_SHARED_CREDENTIALS_FILE=missing", "", [][]string{cli, authenticator}},
		{"AWS_CONFIG_FILE", "AWS_CONFIG_FILE=missing", "", [][]string{cli, authenticator}},
		{"AWS_ACCESS_KEY_ID", "AWS_ACCESS_KEY_ID=AKIAEXAMPLE", "", [][]string{cli, authenticator}},
		{"AWS_SECRET_ACCESS_KEY", "AWS_SECRET_ACCESS_KEY=example", "", [][]string{cli, authenticator}},
		{"AWS_ACCESS_KEY", "AWS_ACCESS_KEY=AKIAEXAMPLE AWS_SECRET_KEY=example", "", [][]string{cli}},
		{"AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN=" + roleARN("pod"), "", [][]string{cli, authenticator}},
	} {
		t.Run(c.named, func(t *testing.T) {
			u := newUser(t)
			u.SetInstance(roleARN("node"), "")
			u.Write("keys", "[default]\n"+u.iamUser("dev").INI())
			u.config(c.config)
			u.Setenv(strings.Fields(c.env)...)
			for _, args := range c.forms {
				u.WantFailure(u.Run(args...), 2, c.named)
			}
			u.WantCalls(fakecloud.Any, 0)
		})
	}
}

func TestTheMachineIsUsedIfNothingNamesAnotherIdentity(t *testing.T) {
	u := newUser(t)
	u.SetInstance(roleARN("node"), "")
	u.config("[default]", "output = json", "[profile default]", "region = eu-west-1", "[profile dev]", u.iamUser("dev").INI())
	u.Setenv("AWS_SHARED_CREDENTIALS_FILE="+os.DevNull, "AWS_SESSION_TOKEN=")
	if who, err := u.VerifyEKS(u.WantCredential(u.token()).Token, clitest.Cluster); err != nil || !strings.Contains(who.Name, "/node/") {
		t.Errorf("signed in as %s, %v", who.Name, err)
	}
	deploy := u.role("deploy")
	u.Setenv("AWS_ROLE_ARN=" + deploy.ARN)
	u.WantPrincipal(u.token("--role-arn", deploy.ARN), deploy.SessionARN(flagSession))
}
