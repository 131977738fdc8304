package kubeconfig_test

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

func arnOf(region, account, name string) string {
	return "arn:aws:eks:" + region + ":" + account + ":cluster/" + name
}

func accountID(i int) string { return fmt.Sprintf("1000000%05d", i) }

// ssoUser is logged in to the session acme, whose accounts each have the role
// Reader and a cluster named app in each of the regions.
func ssoUser(t testing.TB, accounts int, regions ...string) (*clitest.User, fakecloud.SSOLogin) {
	var assigned []fakecloud.SSOAccount
	for i := range accounts {
		assigned = append(assigned, fakecloud.SSOAccount{ID: accountID(i), Name: fmt.Sprint("team", i), Roles: []string{"Reader"}})
	}
	return ssoUserOf(t, assigned, regions...)
}

func ssoUserOf(t testing.TB, accounts []fakecloud.SSOAccount, regions ...string) (*clitest.User, fakecloud.SSOLogin) {
	u := clitest.New(t)
	login := u.Cloud.AddSSOLogin(fakecloud.SSOLogin{Session: "acme", Region: "eu-west-1", Accounts: accounts})
	check.NoError(t, login.WriteCache(u.Home))
	u.Write(".aws/config", login.Config("unused"))
	for _, account := range accounts {
		for _, region := range regions {
			u.Cloud.AddEKSCluster(fakecloud.EKSCluster{ARN: arnOf(region, account.ID, "app")})
		}
	}
	return u, login
}

func wantContexts(u *clitest.User, want ...string) {
	u.T.Helper()
	if got := slices.Sorted(maps.Keys(load(u).Contexts)); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		u.T.Errorf("got the contexts %q, want %q", got, want)
	}
}

// wantSigner requires the principal that a context's entry for the cluster name signs as.
func wantSigner(u *clitest.User, context, name, principal string) {
	u.T.Helper()
	who, err := u.Cloud.Verify(u.WantCredential(runContext(u, context)).Token, name)
	if err != nil || who.Name != principal {
		u.T.Errorf("the context %s signs in as %q (%v), want %s", context, who.Name, err, principal)
	}
}

func TestAddAllCoversEveryAccountAndRegionOfASession(t *testing.T) {
	t.Parallel()
	u, login := ssoUser(t, 12, "eu-west-1", "us-east-1", "ap-south-1")
	u.Cloud.SetSSORateLimit(20)
	u.Cloud.DisableRegion("af-south-1")
	u.Cloud.DenyEKS(accountID(11))
	const line = "add eks --all --sso-session acme --region all"
	r := kubeconfig(u, line)
	check.Contains(t, r.Stdout, "33 added, 0 changed, 0 unchanged, 0 gone, 2 skipped", "account "+accountID(11)+" (team11)",
		"region af-south-1: not enabled", "kubectl config use-context")
	if got := load(u); len(got.Contexts) != 33 || got.CurrentContext != "" || strings.Contains(r.Stderr, "pinned") {
		t.Errorf("got %d contexts and %+v", len(got.Contexts), r)
	}
	u.WantCalls(fakecloud.SSOGetRoleCredentials, 12)
	u.WantNoSecret(r.Stdout + r.Stderr + check.ReadFile(t, u.Path(config)))
	wantSigner(u, arnOf("us-east-1", accountID(7), "app"), "app", login.Portal.SessionARN(accountID(7), "Reader"))

	check.Contains(t, kubeconfig(u, "add eks --all --sso-session acme --region us-east-1 --sso-account", accountID(7)).Stdout, "0 added, 0 changed, 1 unchanged", "up to date")
}

func TestAddAllNeverGuessesARole(t *testing.T) {
	t.Parallel()
	u, login := ssoUserOf(t, []fakecloud.SSOAccount{
		{ID: accountID(0), Roles: []string{"Admin", "Reader"}},
		{ID: accountID(1), Roles: []string{"Admin", "Developer", "Reader"}},
		{ID: accountID(2), Roles: []string{"Billing"}},
	}, "eu-west-1")
	const line = "add eks --all --sso-session acme --region eu-west-1 --alias {{.Account}}-{{.Role}}"
	u.WantFailure(u.Run(strings.Fields("kubeconfig "+line+" --sso-role Nobody")...), 2, "Admin, Reader", "Billing")
	wantNoKubeconfig(u)

	check.Contains(t, kubeconfig(u, line).Stdout, "Admin, Developer, Reader", "--sso-role", "1 added")
	check.Contains(t, kubeconfig(u, line, "--sso-role", "Developer,Reader").Stdout, "among Billing", "2 added")
	wantContexts(u, accountID(0)+"-Reader", accountID(1)+"-Developer", accountID(2)+"-Billing")
	wantSigner(u, accountID(1)+"-Developer", "app", login.Portal.SessionARN(accountID(1), "Developer"))
}

func TestAddAllWithNoLoginSaysHowToLogIn(t *testing.T) {
	t.Parallel()
	u, _ := ssoUser(t, 2, "eu-west-1")
	check.NoError(t, os.RemoveAll(u.Path(".aws/sso")))
	u.WantFailure(u.Run("kubeconfig", "add", "eks", "--all", "--sso-session", "acme", "--region", "all"), 3, "--sso-session acme")
	wantNoKubeconfig(u)
}

func TestAddAllTakesListsAndRepeatedFlags(t *testing.T) {
	u := awsUser(t)
	other := u.Cloud.AddUser("arn:aws:iam::444455556666:user/other")
	u.Write(".aws/config", "[profile other]\n"+other.INI())
	west, theirs := arnOf("us-west-2", "111122223333", "west"), arnOf("us-west-2", "444455556666", "prod")
	u.Cloud.AddEKSCluster(fakecloud.EKSCluster{ARN: west})
	u.Cloud.AddEKSCluster(fakecloud.EKSCluster{ARN: theirs})

	kubeconfig(u, "add eks --all --region eu-west-1 --region us-west-2,eu-north-1 --profile dev --profile other")
	wantContexts(u, prodARN, west, theirs)
	wantSigner(u, theirs, "prod", other.ARN)
	wantSigner(u, prodARN, "prod", devARN)
}

func TestAddAllGoesOnAfterANamedPlaceFailsAndThenReportsIt(t *testing.T) {
	u := awsUser(t)
	u.Cloud.DisableRegion("af-south-1")
	r := u.Run("kubeconfig", "add", "eks", "--all", "--region", "af-south-1,eu-west-1")
	if r.Code != 4 || !strings.Contains(r.Stderr, "af-south-1") {
		t.Errorf("got %+v", r)
	}
	wantContexts(u, prodARN)
}

func TestAWrongKeyIsNotTakenForDisabledRegions(t *testing.T) {
	u := awsUser(t)
	u.Write(".aws/credentials", "[dev]\naws_access_key_id = AKIAUNKNOWN\naws_secret_access_key = unknown\n")
	u.WantFailure(u.Run("kubeconfig", "add", "eks", "--all", "--region", "all"), 4, "access key")
}

func TestAnEmptyRegionIsNoError(t *testing.T) {
	u := awsUser(t)
	r := kubeconfig(u, "add eks --all --region us-west-2")
	check.Contains(t, r.Stdout+r.Stderr, "0 added", "found no clusters")
	wantNoKubeconfig(u)
}

func TestCollidingNamesAreAnErrorBeforeAnythingIsWritten(t *testing.T) {
	u := awsUser(t)
	u.Cloud.AddEKSCluster(fakecloud.EKSCluster{ARN: arnOf("us-west-2", "111122223333", "prod")})
	const line = "kubeconfig add eks --all --region eu-west-1,us-west-2 "
	u.WantFailure(u.Run(strings.Fields(line+"--alias {{.Name}}")...), 2, `named "prod"`, "us-west-2")
	u.WantFailure(u.Run(strings.Fields(line+"--user-alias me")...), 2, `named "me"`)
	u.WantFailure(u.Run(strings.Fields(line+"--profile dev,default")...), 2, "--profile default", "{{.Profile}}")
	wantNoKubeconfig(u)

	kubeconfig(u, "add eks --all --profile all --alias", "{{ .Name }}-{{.Profile}}")
	wantContexts(u, "prod-dev", "prod-default")
	wantSigner(u, "prod-dev", "prod", devARN)
	before := check.ReadFile(t, u.Path(config))
	u.WantFailure(u.Run(strings.Fields("kubeconfig add eks --all --region us-west-2 --alias {{.Name}}-dev")...), 2, "is taken")
	check.File(t, u.Path(config), before)
}

func TestAddAllKeepsTheRoleAndTheBastionAndRefreshesTheEndpoint(t *testing.T) {
	u := awsUser(t)
	admin := u.Cloud.AddRole(fakecloud.Role{ARN: "arn:aws:iam::111122223333:role/admin", Trust: []string{devARN}})
	kubeconfig(u, "add eks prod --bastion dev@127.0.0.1 --role-arn", admin.ARN)
	before := check.ReadFile(t, u.Path(config))
	check.Contains(t, kubeconfig(u, "add eks --all --profile default").Stdout, "1 unchanged", "keeps its own identity", admin.ARN)
	check.File(t, u.Path(config), before)

	old, recreated := load(u).Clusters[prodARN].Server, "https://new.gr7.eu-west-1.eks.amazonaws.com"
	u.Cloud.AddEKSCluster(fakecloud.EKSCluster{ARN: prodARN, Endpoint: recreated})
	check.Contains(t, kubeconfig(u, "add eks --all").Stdout, "1 changed")
	check.File(t, u.Path(config), strings.ReplaceAll(before, old, recreated))
}

func TestAddAllAppliesTheSettingsThatItIsGivenButNoIdentity(t *testing.T) {
	u := awsUser(t)
	kubeconfig(u, "add eks prod")
	kubeconfig(u, "add eks --all --profile default --cache-opaque")
	wantSigner(u, prodARN, "prod", devARN)
	kubeconfig(u, "add eks --all --bastion dev@127.0.0.1")
	got := load(u)
	check.Contains(t, strings.Join(got.AuthInfos[prodARN].Exec.Args, " "), "--cache-opaque", "--proxy-url "+got.Clusters[prodARN].ProxyURL, "--bastion")
}

func TestAddAllLeavesAnotherProgramsUserAndAForwardedPort(t *testing.T) {
	u := awsUser(t)
	text := strings.ReplaceAll(`clusters:
- {name: ARN, cluster: {server: "https://127.0.0.1:8443", insecure-skip-tls-verify: true}}
contexts:
- {name: mine, context: {cluster: ARN, user: vault}}
users:
- name: vault
  user:
    exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: other, args: [planted]}
`, "ARN", `"`+prodARN+`"`)
	u.Write(config, text)
	for _, flags := range []string{"", " -o json", " --dry-run"} {
		if r := kubeconfig(u, "add eks --all"+flags); strings.Contains(r.Stdout+r.Stderr, "planted") || !strings.Contains(r.Stdout, "mine") {
			t.Errorf("got %+v", r)
		}
	}
	check.File(t, u.Path(config), text)
}

func TestAddAllRecognisesARenamedContext(t *testing.T) {
	u := awsUser(t)
	for line, name := range map[string]string{"add eks --all": prodARN, "add eks --all --alias {{.Name}}-eu": "prod-eu"} {
		check.NoError(t, os.RemoveAll(u.Path(config)))
		kubeconfig(u, line)
		renamed := load(u)
		renamed.Contexts = map[string]*clientcmdapi.Context{"mine": renamed.Contexts[name]}
		check.NoError(t, clientcmd.WriteToFile(*renamed, u.Path(config)))
		check.Contains(t, kubeconfig(u, line).Stdout, "unchanged  mine")
		wantContexts(u, "mine")
	}
}

func TestPruneRemovesOnlyOurEntriesWhereTheListingSucceeded(t *testing.T) {
	u := awsUser(t)
	const account = "111122223333"
	gone, closed, last := arnOf("eu-west-1", account, "gone"), arnOf("eu-west-1", account, "closed"), arnOf("us-east-1", account, "last")
	failed, unasked, theirs := arnOf("af-south-1", account, "a"), arnOf("us-west-2", account, "b"), arnOf("eu-west-1", account, "theirs")
	u.Write(config, "# mine\ncontexts:\n- {name: theirs, context: {cluster: '"+theirs+"', user: aws}}\nclusters:\n- {name: '"+theirs+
		"', cluster: {server: 'https://a.example.com'}}\nusers:\n- name: aws\n  user:\n    exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: aws}\n")
	for _, arn := range []string{closed, last, failed, unasked, gone} {
		u.Cloud.AddEKSCluster(fakecloud.EKSCluster{ARN: arn})
		kubeconfig(u.With("AWS_REGION="), "add eks", arn)
		u.Cloud.RemoveEKSCluster(arn)
	}
	u.Cloud.AddEKSCluster(fakecloud.EKSCluster{ARN: closed, Denied: []string{devARN}})
	u.Cloud.DisableRegion("af-south-1")

	line := strings.Fields("kubeconfig add eks --all --region eu-west-1,af-south-1")
	check.Contains(t, u.Run(line...).Stdout, "gone       "+gone, "1 gone", "add --prune")
	before := check.ReadFile(t, u.Path(config))
	check.Contains(t, u.Run(append(line, "--prune", "--dry-run")...).Stderr, "gone       "+gone)
	check.File(t, u.Path(config), before)

	check.Contains(t, u.Run(append(line, "--prune")...).Stdout, "Removed", "no current context")
	kubeconfig(u, "add eks --all --region us-east-1 --prune") // no cluster is left there to show the account
	wantContexts(u, prodARN, closed, failed, unasked, "theirs")
	if got := check.ReadFile(t, u.Path(config)); strings.Contains(got, gone) || strings.Contains(got, last) || !strings.HasPrefix(got, "# mine\n") {
		t.Errorf("got:\n%s", got)
	}
}

func TestAddAllCoversEveryGoogleProject(t *testing.T) {
	u := googleUser(t)
	u.Cloud.AddGKECluster(fakecloud.GKECluster{Project: "shop", Location: "us-east1-b", Name: "prod"})
	u.Cloud.AddGoogleProject(fakecloud.GoogleProject{ID: "no-api", APIDisabled: true})
	u.Cloud.AddGoogleProject(fakecloud.GoogleProject{ID: "empty"})
	check.Contains(t, kubeconfig(u, "add gke --all --project all --alias {{.Project}}-{{.Name}}").Stdout, "2 added", "skipped    project no-api")
	wantContexts(u, "acme-prod", "shop-prod")
	wantSigner(u, "shop-prod", "", devEmail)

	check.Contains(t, kubeconfig(u, "add gke --all --project acme --project shop,empty").Stdout, "0 added, 0 changed, 2 unchanged")
	if r := u.Run("kubeconfig", "add", "gke", "--all", "--project", "acme,no-api"); r.Code != 4 || !strings.Contains(r.Stdout, "1 unchanged") {
		t.Errorf("got %+v", r)
	}
}

func TestAddAllKeepsAPrivateEndpoint(t *testing.T) {
	u := googleUser(t)
	cluster := fakecloud.GKECluster{Project: "acme", Location: "europe-west1", Name: "prod", PublicEndpoint: "192.0.2.1", PrivateEndpoint: "10.0.0.2"}
	u.Cloud.AddGKECluster(cluster)
	kubeconfig(u, "add gke prod --project acme --location europe-west1 --internal-ip")
	for _, cluster.PrivateEndpoint = range []string{"10.0.0.2", "10.0.0.9"} {
		u.Cloud.AddGKECluster(cluster)
		if kubeconfig(u, "add gke --all --project acme"); load(u).Clusters[prodGKE].Server != "https://"+cluster.PrivateEndpoint {
			t.Errorf("got:\n%s", check.ReadFile(t, u.Path(config)))
		}
	}
}

func TestPruneTrustsOnlyACompleteListOfAProject(t *testing.T) {
	u := googleUser(t)
	kubeconfig(u, "add gke --all --project acme")
	u.Cloud.Break(fakecloud.GKEListClusters, fakecloud.Reply(200, "application/json", `{"missingZones": ["europe-west1-b"]}`))
	u.Run("kubeconfig", "add", "gke", "--all", "--project", "acme", "--prune")
	u.Cloud.Break(fakecloud.GKEListClusters, fakecloud.Reply(200, "application/json", `{"clusters": [{"name": "prod", "location": "europe-west1"}]}`))
	kubeconfig(u, "add gke --all --project acme --prune")
	u.Cloud.Break(fakecloud.GKEListClusters, fakecloud.Reply(200, "application/json", `{}`))
	kubeconfig(u, "add gke --all --project acme --location europe-west10 --prune")
	wantContexts(u, prodGKE)

	kubeconfig(u, "add gke --all --project acme --prune")
	if got := check.ReadFile(t, u.Path(config)); strings.Contains(got, prodGKE) {
		t.Errorf("got:\n%s", got)
	}
}

func TestAnInterruptedAddLeavesTheKubeconfigAsItWas(t *testing.T) {
	u := awsUser(t)
	path := u.Write(config, oldConfig)
	u.Cloud.AddEKSCluster(fakecloud.EKSCluster{ARN: prodARN + "2"})
	u.Cloud.Break(fakecloud.EKSDescribeCluster, fakecloud.Hang().Times(1))
	cmd := u.Command("kubeconfig", "add", "eks", "--all")
	wait := u.Start(cmd)
	for u.Cloud.Count(fakecloud.EKSDescribeCluster) < 2 {
		time.Sleep(5 * time.Millisecond)
	}
	if cmd.Process.Signal(os.Interrupt) != nil { // as on Windows
		check.NoError(t, cmd.Process.Kill())
	}
	if r := wait(); r.Code != 0 {
		check.File(t, path, oldConfig)
	} else { // on a slow machine, the retry came first
		wantContexts(u, "prod", prodARN, prodARN+"2")
	}
}
