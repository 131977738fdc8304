package kubeconfig_test

import (
	"os"
	"strings"
	"testing"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/entry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

const (
	defaultARN = "arn:aws:iam::111122223333:user/default"
	readerRole = "arn:aws:iam::111122223333:role/reader"
	adminEmail = "admin@example.com"
	prodID     = "projects/acme/locations/europe-west1/clusters/prod"
)

// awsReader is an [awsUser] whose shell names no profile, and who can assume readerRole.
func awsReader(t *testing.T) (u *clitest.User, session string) {
	u = awsUser(t)
	u.Unsetenv("AWS_PROFILE")
	role := u.Cloud.AddRole(fakecloud.Role{ARN: readerRole, Trust: []string{devARN, defaultARN}})
	return u, role.SessionARN("EKSGetTokenAuth")
}

// wantRefusal requires exit code 2, and the kubeconfig as it was.
func wantRefusal(u *clitest.User, line string, texts ...string) {
	u.T.Helper()
	before := check.ReadFile(u.T, u.Path(config))
	u.WantFailure(u.Run(strings.Fields("kubeconfig "+line)...), 2, texts...)
	check.File(u.T, u.Path(config), before)
}

func wantNone(t *testing.T, text string, unwanted ...string) {
	t.Helper()
	for _, part := range unwanted {
		if strings.Contains(text, part) {
			t.Errorf("%q is in:\n%s", part, text)
		}
	}
}

func TestAddingAgainChangesOnlyWhatWasTyped(t *testing.T) {
	for _, context := range []string{prodARN, "ro"} {
		t.Run(context, func(t *testing.T) {
			u, reader := awsReader(t)
			kubeconfig(u, "add eks prod --profile dev --cache none --role-arn", readerRole, "--alias", context)
			wantNone(t, kubeconfig(u.With("KUBE_CLOUD_AUTH_BASTION=dev@shell.invalid"), "add eks prod --timeout 9").Stdout, "was:", "tunnel")
			wantSigner(u, context, "prod", reader)
			kubeconfig(u, "add eks prod --bastion dev@127.0.0.1")
			kubeconfig(u, "add eks", prodARN)
			wantContexts(u, context)
			check.Contains(t, argsOf(u, context), "--profile dev --role-arn "+readerRole+" --cache none --timeout 9s --bastion dev@127.0.0.1")
			for _, call := range u.Cloud.Calls(fakecloud.EKSDescribeCluster) {
				if call.Caller != devARN {
					t.Errorf("it was looked up as %s", call.Caller)
				}
			}

			check.Contains(t, kubeconfig(u, "add eks prod --replace --alias", context).Stdout, "was: --profile dev --role-arn", "now: --profile default")
			wantSigner(u, context, "prod", defaultARN)
		})
	}
}

func TestAddingAgainKeepsTheGoogleAccount(t *testing.T) {
	u := googleUser(t)
	kubeconfig(u, "add gke --internal-ip --alias ro", prodID)
	check.NoError(t, u.Cloud.AddGoogleUser(adminEmail).WriteGcloud(u.Path("gcloud"), "default"))
	for _, line := range []string{"prod --project acme --location europe-west1", prodID, prodGKE + " --alias ro", prodID + " --source gcloud --alias ro"} {
		check.Contains(t, kubeconfig(u, "add gke "+line).Stdout, "https://192.0.2.2", "up to date")
	}
	wantSigner(u, "ro", "", devEmail)
	for _, call := range u.Cloud.Calls(fakecloud.GKEGetCluster) {
		if call.Caller != devEmail {
			t.Errorf("it was looked up as %s", call.Caller)
		}
	}
}

func TestAProfileInTheShellStillAddsAnotherAccountsCluster(t *testing.T) {
	u, _ := awsReader(t)
	other, theirs := u.Cloud.AddUser("arn:aws:iam::444455556666:user/other"), arnOf("eu-west-1", "444455556666", "prod")
	u.Write(".aws/config", "[profile other]\n"+other.INI())
	u.Cloud.AddEKSCluster(fakecloud.EKSCluster{ARN: theirs})
	kubeconfig(u, "add eks prod --profile dev --role-arn", readerRole)
	for _, add := range []func(){
		func() { kubeconfig(u.With("AWS_PROFILE=other"), "add eks prod") },
		func() { kubeconfig(u, "add eks prod --profile other") },
	} {
		add()
		u.WantPrincipal(runEntry(u), other.ARN)
		kubeconfig(u, "remove", theirs)
	}
}

func TestAddingOverAnotherPluginKeepsItsIdentityAndKeys(t *testing.T) {
	u, reader := awsReader(t)
	keys := u.Cloud.AddUser("arn:aws:iam::111122223333:user/keys")
	for principal, exec := range map[string]clientcmdapi.ExecConfig{
		devARN:   {Env: []clientcmdapi.ExecEnvVar{{Name: "AWS_PROFILE", Value: "dev"}}},
		reader:   {Args: []string{"--role", readerRole}},
		keys.ARN: {Env: []clientcmdapi.ExecEnvVar{{Name: "AWS_ACCESS_KEY_ID", Value: keys.AccessKeyID}, {Name: "AWS_SECRET_ACCESS_KEY", Value: keys.SecretAccessKey}}},
	} {
		check.NoError(t, os.RemoveAll(u.Path(config)))
		kubeconfig(u, "add eks prod")
		editByHand(u, func(c *clientcmdapi.Config) {
			exec.APIVersion, exec.Command = "client.authentication.k8s.io/v1beta1", "aws"
			exec.Args = append(strings.Fields("eks get-token --cluster-name prod"), exec.Args...)
			c.AuthInfos[prodARN].Exec = &exec
		})
		for _, line := range []string{"add eks prod --dry-run", "add eks prod -o json", "add eks prod --cache none"} {
			r := kubeconfig(u, line)
			u.WantNoSecret(r.Stdout + r.Stderr)
		}
		wantSigner(u, prodARN, "prod", principal)
		if principal != keys.ARN {
			continue
		}
		u.WantNoSecret(kubeconfig(u, "add eks prod --profile dev").Stdout)
		wantSigner(u, prodARN, "prod", devARN)
		kubeconfig(u, "set --unset profile", prodARN)
		wantSigner(u, prodARN, "prod", keys.ARN)
		kubeconfig(u, "add eks prod --replace")
		wantSigner(u, prodARN, "prod", defaultARN)
	}
}

func TestANewAccountDoesNotDeleteAnEntrysToken(t *testing.T) {
	u := googleUser(t)
	kubeconfig(u, "add gke", prodID)
	editByHand(u, func(c *clientcmdapi.Config) {
		c.AuthInfos[prodGKE].Exec.Env = []clientcmdapi.ExecEnvVar{{Name: "CLOUDSDK_AUTH_ACCESS_TOKEN", Value: "planted"}}
	})
	wantRefusal(u, "set "+prodGKE+" --account "+devEmail, "CLOUDSDK_AUTH_ACCESS_TOKEN", "--replace")
}

func TestAddKeepsAUserThatItCannotRead(t *testing.T) {
	u, _ := awsReader(t)
	kubeconfig(u, "add eks prod")
	for _, user := range []*clientcmdapi.AuthInfo{
		{Token: "planted"},
		{Exec: &clientcmdapi.ExecConfig{APIVersion: "client.authentication.k8s.io/v1beta1", Command: "aws-vault", Args: strings.Fields("exec ro -- aws eks get-token --cluster-name prod")}},
	} {
		before := editByHand(u, func(c *clientcmdapi.Config) { c.AuthInfos[prodARN] = user })
		check.Contains(t, kubeconfig(u, "add eks prod").Stdout, "keeps its own credentials")
		check.File(t, u.Path(config), before)
		wantRefusal(u, "add eks prod --profile dev", "--replace")
		wantRefusal(u, "add eks prod --bastion dev@127.0.0.1 --alias second", prodARN)
		wantRefusal(u, "set "+prodARN+" --cache none", "by hand")
	}
	editByHand(u, func(c *clientcmdapi.Config) { c.AuthInfos[prodARN] = &clientcmdapi.AuthInfo{Token: "planted"} })
	check.Contains(t, kubeconfig(u, "add eks prod --profile dev --replace").Stdout, "was: its own token")
	wantSigner(u, prodARN, "prod", devARN)
	check.Contains(t, check.ReadFile(t, u.Path(config)), "planted")
}

func TestAnAliasDoesNotTakeAnotherClustersContext(t *testing.T) {
	u, _ := awsReader(t)
	u.Cloud.AddEKSCluster(fakecloud.EKSCluster{ARN: prodARN + "2"})
	kubeconfig(u, "add eks prod2 --alias staging --profile dev")
	wantRefusal(u, "add eks prod --alias staging", "is taken", "--replace")
	kubeconfig(u, "add eks prod --alias staging --replace")
	wantSigner(u, "staging", "prod", defaultARN)
}

func TestAddNeverPicksAmongAClustersContexts(t *testing.T) {
	u, _ := awsReader(t)
	u.Cloud.AddEKSCluster(fakecloud.EKSCluster{ARN: prodARN + "2"})
	kubeconfig(u, "add eks prod --alias admin")
	kubeconfig(u, "add eks prod --alias ro --profile dev")
	check.Contains(t, kubeconfig(u, "add eks prod").Stdout, `The current context is "ro"`)
	kubeconfig(u, "add eks prod2")
	wantRefusal(u, "add eks prod", `"admin" "ro"`, "--alias")
}

func TestAClustersContextsShareOneBastion(t *testing.T) {
	u, _ := awsReader(t)
	want := func(bastion string) {
		t.Helper()
		port := load(u).Clusters[prodARN].ProxyURL
		for context, profile := range map[string]string{"ro": "dev", "admin": "default"} {
			check.Contains(t, argsOf(u, context), "--profile "+profile+" --bastion "+bastion, "--proxy-url "+port+" --ssh-accept-new")
		}
	}
	kubeconfig(u, "add eks prod --alias ro --profile dev --bastion a@127.0.0.1 --ssh-accept-new")
	kubeconfig(u.With("KUBE_CLOUD_AUTH_BASTION=dev@shell.invalid"), "add eks prod --alias admin")
	want("a@127.0.0.1")
	kubeconfig(u, "add eks prod --alias third --bastion b@127.0.0.1")
	want("b@127.0.0.1")
	check.Contains(t, kubeconfig(u, "set third --bastion c@127.0.0.1").Stdout, `Context "ro"`, `Context "admin"`)
	want("c@127.0.0.1")
	kubeconfig(u, "set admin --unset bastion")
	wantNone(t, check.ReadFile(t, u.Path(config)), "bastion", "ssh", "proxy-url")
	wantSigner(u, "ro", "prod", devARN)
}

func TestABastionDoesNotDeleteAProxysPassword(t *testing.T) {
	u := awsUser(t)
	kubeconfig(u, "add eks prod --alias a --proxy-url http://dev:planted@proxy.invalid")
	wantRefusal(u, "set a --bastion dev@127.0.0.1", "--unset proxy-url")
	kubeconfig(u, "set a --unset proxy-url")
	kubeconfig(u, "set a --bastion dev@127.0.0.1")
}

func TestAUserIsNamedAfterItsContext(t *testing.T) {
	u, _ := awsReader(t)
	kubeconfig(u, "add eks prod --alias ro --profile dev")
	editByHand(u, func(c *clientcmdapi.Config) { // as aws eks update-kubeconfig does
		c.AuthInfos[prodARN], c.Contexts[prodARN] = &clientcmdapi.AuthInfo{Token: "admin"}, &clientcmdapi.Context{Cluster: prodARN, AuthInfo: prodARN}
	})
	wantSigner(u, "ro", "prod", devARN)
}

func TestSetChangesOneContextWithNoNetwork(t *testing.T) {
	u, reader := awsReader(t)
	kubeconfig(u, "add eks prod --alias a --profile dev --role-arn", readerRole, "--session-name", "EKSGetTokenAuth")
	editByHand(u, func(c *clientcmdapi.Config) {
		c.AuthInfos["a"].Impersonate, c.AuthInfos["a"].ImpersonateGroups, c.Contexts["b"] = "auditor", []string{"readers"}, c.Contexts["a"]
	})
	calls, before := u.Cloud.Count(fakecloud.Any), check.ReadFile(t, u.Path(config))
	check.Contains(t, kubeconfig(u, "set b --profile default --dry-run").Stdout, "was: --profile dev", "now: --profile default --role-arn", "Nothing was written")
	check.File(t, u.Path(config), before)
	kubeconfig(u, "set b --profile default")
	check.Contains(t, kubeconfig(u, "set b --unset role-arn -o json").Stdout, `"after": "--profile default, as auditor"`)
	u.WantCalls(fakecloud.Any, calls)
	if got := load(u); got.CurrentContext != "a" || len(got.AuthInfos["b"].ImpersonateGroups) != 1 {
		t.Errorf("got %s", check.ReadFile(t, u.Path(config)))
	}
	wantSigner(u, "a", "prod", reader)
	wantSigner(u, "b", "prod", defaultARN)

	for line, want := range map[string]string{
		"a":                                "nothing to set",
		"nobody --cache none":              "no context",
		"a --unset nothing":                "cannot unset",
		"a --unset profile --profile dev":  "cannot unset",
		"a --unset cluster-name":           "no cluster",
		"a --profile nobody":               "nobody",
		"a --profile=":                     "empty",
		"a --account " + devEmail:          "--account",
		"a --sso-session acme":             "--sso-account",
		"a --role-arn reader":              "not the ARN",
		"a --server https://other.invalid": "kubeconfig add",
		"a --ssh-key id":                   "--bastion",
		"a --proxy-url ftp://a.invalid":    "--proxy-url",
	} {
		wantRefusal(u, "set "+line, want)
	}
}

func TestSetKeepsTheRestOfASource(t *testing.T) {
	t.Parallel()
	u, login := ssoUserOf(t, []fakecloud.SSOAccount{{ID: accountID(0), Name: "shop", Roles: []string{"Admin", "Reader"}}}, "eu-west-1")
	kubeconfig(u, "add eks app --region eu-west-1 --sso-session acme --sso-role Admin --alias {{.AccountName}}")
	kubeconfig(u, "set shop --sso-role Reader")
	kubeconfig(u, "add eks app --sso-session acme --alias shop")
	wantSigner(u, "shop", "app", login.Portal.SessionARN(accountID(0), "Reader"))
	check.Contains(t, kubeconfig(u, "add eks --all --region eu-west-1 --sso-session acme --sso-role Reader").Stdout, "unchanged  shop (", "--sso-role Reader)")
}

func TestAddAllSaysThatItKeptAnIdentity(t *testing.T) {
	u, reader := awsReader(t)
	kubeconfig(u, "add eks --all")
	out := kubeconfig(u, "add eks --all --role-arn", readerRole).Stdout
	check.Contains(t, out, "keeps its own identity --profile default", "kubeconfig set CONTEXT")
	wantNone(t, out, "up to date")
	wantSigner(u, prodARN, "prod", defaultARN)
	kubeconfig(u, "set", prodARN, "--role-arn", readerRole)
	wantSigner(u, prodARN, "prod", reader)
}

func TestRemoveDoesNotUncoverAnotherIdentity(t *testing.T) {
	u, _ := awsReader(t)
	kubeconfig(u, "add eks prod --alias prod --profile dev")
	kubeconfig(u, "add eks prod --alias prod --user-alias admin --kubeconfig second")
	wantRefusal(u.With("KUBECONFIG="+u.Path(config)+string(os.PathListSeparator)+u.Path("second")), "remove prod", "--profile default, in place of --profile dev")
}

func TestPruneKeepsAContextThatWasAddedDuringTheSearch(t *testing.T) {
	u := awsUser(t)
	u.Cloud.Break(fakecloud.EKSDescribeCluster, fakecloud.Hang().Times(1))
	wait := u.Start(u.Command("kubeconfig", "add", "eks", "--all", "--prune"))
	u.WaitFor("the listing", func() bool { return u.Cloud.Count(fakecloud.EKSDescribeCluster) > 0 })
	u.Cloud.AddEKSCluster(fakecloud.EKSCluster{ARN: arnOf("eu-west-1", "111122223333", "new")})
	kubeconfig(u, "add eks new --alias new")
	u.Cloud.Restore(fakecloud.EKSDescribeCluster)
	check.Contains(t, wait().Stdout, "0 gone")
	wantContexts(u, prodARN, "new")
}

func TestHelpShowsEachCloudItsOwnFlagsInGroups(t *testing.T) {
	t.Parallel()
	u := clitest.New(t)
	_, identity, _ := strings.Cut(kubeconfig(u, "add eks --help").Stdout, "\nWho signs in:\n")
	identity, bastion, _ := strings.Cut(identity, "\nReaching a private cluster:\n")
	check.Contains(t, identity, "--profile", "--role-arn")
	check.Contains(t, bastion, "--ssm-document")
	wantNone(t, kubeconfig(u, "add gke --help").Stdout, "ssm", "--profile")
}

func TestSetRefusesAnEmptyIdentityFlag(t *testing.T) {
	u := awsUser(t)
	kubeconfig(u, "add eks prod --alias prod --external-id planted --role-arn "+readerRole)
	before := check.ReadFile(t, u.Path(config))
	for _, provider := range entry.Clouds() {
		for _, flag := range provider.Rules.Identity() {
			u.WantFailure(u.Run("kubeconfig", "set", "prod", "--"+flag+"="), plugin.ExitConfig, flag)
		}
	}
	check.File(t, u.Path(config), before)
}
