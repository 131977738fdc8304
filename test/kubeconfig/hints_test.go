package kubeconfig_test

import (
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

func TestMissingCredentialsNameTheFlagThatFits(t *testing.T) {
	t.Parallel()
	u := clitest.New(t)
	addEKS := strings.Fields("kubeconfig add eks prod --region eu-west-1")
	u.WantFailure(u.Run(addEKS...), 3, "login --start-url")

	job := u.With("GITHUB_ACTIONS=true")
	job.WantFailure(job.Run(addEKS...), 3, "--oidc github --role-arn")
	job.WantFailure(job.Run("gke"), 3, "--oidc github --workload-identity-provider")

	u.Write(".aws/config", "[sso-session acme]\nsso_start_url = https://acme.awsapps.com/start\nsso_region = eu-west-1\n")
	u.WantFailure(u.Run(addEKS...), 3, "--sso-session with one of: acme")
}

func TestAddingOneClusterFindsItsAccountAndItsOnlyRole(t *testing.T) {
	t.Parallel()
	u, login := ssoUserOf(t, []fakecloud.SSOAccount{
		{ID: accountID(0), Name: "shop", Roles: []string{"Reader"}},
		{ID: accountID(1), Name: "bank", Roles: []string{"Admin", "Reader"}},
	}, "eu-west-1")
	const line = "kubeconfig add eks app --region eu-west-1 --sso-session acme"
	u.WantFailure(u.Run(strings.Fields(line)...), 2, "--sso-account", accountID(1)+" (bank)")
	u.WantFailure(u.Run(strings.Fields(line+" --sso-account "+accountID(1))...), 2, "account "+accountID(1), "--sso-role", "Admin, Reader")
	wantNoKubeconfig(u)

	cluster := arnOf("eu-west-1", accountID(0), "app")
	kubeconfig(u, "add eks --sso-session acme", cluster)
	wantSigner(u, cluster, "app", login.Portal.SessionARN(accountID(0), "Reader"))
}

func TestShortNamesAndThenABastion(t *testing.T) {
	t.Parallel()
	u, _ := ssoUserOf(t, []fakecloud.SSOAccount{{ID: accountID(0), Name: "Retail Prod", Roles: []string{"Reader"}}}, "eu-west-1")
	const (
		all     = "add eks --all --sso-session acme --region eu-west-1"
		byName  = "add eks app --sso-session acme --region eu-west-1 --bastion dev@127.0.0.1"
		context = "Retail-Prod-app"
	)
	cluster := arnOf("eu-west-1", accountID(0), "app")
	kubeconfig(u, all)
	check.Contains(t, kubeconfig(u, all, "--alias", "{{.AccountName}}-{{.Name}}").Stdout, "kubeconfig remove "+cluster)
	kubeconfig(u, "remove", cluster)

	check.Contains(t, kubeconfig(u, byName, "--ssh-key", "misspelt").Stderr, "--ssh-key does not exist")
	kubeconfig(u, byName, "--alias", "{{.AccountName}}-{{.Name}}", "--ssh-accept-new")
	wantContexts(u, context)
	if users := load(u).AuthInfos; len(users) != 1 {
		t.Errorf("there are %d users, want 1", len(users))
	}
	check.Contains(t, argsOf(u, context), "--bastion dev@127.0.0.1", "misspelt", "--ssh-accept-new")
}

func TestAContextWithANamespaceIsNotCalledADuplicate(t *testing.T) {
	u := awsUser(t)
	kubeconfig(u, "add eks --all")
	edited := load(u)
	edited.Contexts[prodARN].Namespace = "payments"
	check.NoError(t, clientcmd.WriteToFile(*edited, u.Path(config)))
	if out := kubeconfig(u, "add eks --all --alias {{.Name}}").Stdout; !strings.Contains(out, "1 added") || strings.Contains(out, "remove") {
		t.Errorf("got %s", out)
	}
}
