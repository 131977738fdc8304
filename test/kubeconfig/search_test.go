package kubeconfig_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

const (
	searchSession  = "add eks --all --sso-session acme --region eu-west-1"
	searchProfiles = "add eks --all --profile all --region eu-west-1"
	searchProjects = "add gke --all --project all"
)

// searchCommand returns the arguments of a kubeconfig subcommand.
func searchCommand(line string) []string { return strings.Fields("kubeconfig " + line) }

// wantOnce requires each of the texts exactly once in a command's output.
func wantOnce(t testing.TB, r clitest.Result, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if n := strings.Count(r.Stdout+r.Stderr, text); n != 1 {
			t.Errorf("got %q %d times in:\n%s%s", text, n, r.Stdout, r.Stderr)
		}
	}
}

func wantContextCount(u *clitest.User, want int) {
	u.T.Helper()
	if got := len(load(u).Contexts); got != want {
		u.T.Errorf("got %d contexts, want %d", got, want)
	}
}

func jsonReply(body string) fakecloud.Fault { return fakecloud.Reply(200, "application/json", body) }

// projectsUser has a gcloud login, and the cluster app in each project.
func projectsUser(t *testing.T, projects int) *clitest.User {
	t.Parallel()
	u := clitest.New(t)
	u.Setenv("CLOUDSDK_CONFIG=" + u.Path("gcloud"))
	check.NoError(t, u.AddGoogleUser(devEmail).WriteGcloud(u.Path("gcloud"), "default"))
	for i := range projects {
		u.AddGKECluster(fakecloud.GKECluster{Project: fmt.Sprint("team", i), Location: "europe-west1", Name: "app"})
	}
	return u
}

// roleProfiles returns profiles that each assume a role with one cluster, from the profile base.
func roleProfiles(u *clitest.User, count int, trust string) (text string) {
	for i := range count {
		role := u.AddRole(fakecloud.Role{ARN: "arn:aws:iam::" + accountID(i) + ":role/reader", Trust: []string{trust}})
		u.AddEKSCluster(fakecloud.EKSCluster{ARN: arnOf("eu-west-1", accountID(i), "app")})
		text += fmt.Sprintf("[profile team%d]\nrole_arn = %s\nsource_profile = base\n", i, role.ARN)
	}
	return text
}

func rolesUser(t testing.TB, profiles int) *clitest.User {
	u := clitest.New(t)
	u.Write(".aws/config", "[profile base]\n"+u.AddUser(devARN).INI()+roleProfiles(u, profiles, devARN))
	return u
}

func TestTheReadmesCommandsAddEveryUsableClusterOfAMessyCompany(t *testing.T) {
	t.Parallel()
	u := clitest.New(t)
	company, browser := u.AddCompany(100), u.InstallBrowser()
	wait := u.Start(u.Command("login", "--start-url", company.Portal.StartURL, "--sso-region", company.Portal.Region))
	browser.Visit(browser.NextTab().String())
	if r := wait(); r.Code != 0 {
		t.Fatalf("got %+v", r)
	}

	r := kubeconfig(u, "add eks --all --sso-session acme --region all")
	wantContexts(u, company.Usable...)
	if lines := strings.Count(r.Stdout+r.Stderr, "\n"); lines > len(company.Usable)+10 {
		t.Errorf("got %d lines for %d clusters:\n%s%s", lines, len(company.Usable), r.Stdout, r.Stderr)
	}
	wantOnce(t, r, "region "+fakecloud.SilentRegion+": no answer", fakecloud.PolicyARN, "regions af-south-1, ap-east-1: not enabled", "not active")
	wantOnce(t, r, company.Inactive...)
	u.WantCalls(fakecloud.SSOGetRoleCredentials, 100+throttled(u, fakecloud.SSOGetRoleCredentials))
}

// throttled counts the calls that were refused for their rate.
func throttled(u *clitest.User, op fakecloud.Op) int {
	return len(slices.DeleteFunc(u.Calls(op), func(c fakecloud.Call) bool { return c.Status == 200 }))
}

func TestASilentRegionIsSkippedOnceAndNeverPruned(t *testing.T) {
	t.Parallel()
	const silent, accounts = fakecloud.SilentRegion, 12
	u, _ := ssoUser(t, accounts, "eu-west-1", silent)
	kubeconfig(u, searchSession+","+silent)
	const line = "add eks --all --sso-session acme --prune --exclude af-*,ap-*,us-* --region all"

	for _, fault := range []fakecloud.Fault{fakecloud.Hang(), fakecloud.Reset(), fakecloud.Status(503)} {
		u.Break(fakecloud.EKSListClusters, fault.In(silent))
		wantOnce(t, kubeconfig(u, line), "skipped    region "+silent, "0 gone, 1 skipped")
	}
	named := u.Run(searchCommand(line + "," + silent)...)
	if wantOnce(t, named, "skipped    region "+silent); named.Code != plugin.ExitUnreachable {
		t.Errorf("a region that was named gave %+v", named)
	}
	wantContextCount(u, 2*accounts)
}

func TestASearchFailsIfNothingAnswers(t *testing.T) {
	t.Run("eks", func(t *testing.T) {
		u := awsUser(t)
		u.Break(fakecloud.EKSListClusters, fakecloud.Reset())
		r := u.Run(searchCommand("add eks --all --region all")...)
		u.WantFailure(r, plugin.ExitUnreachable, "regions af-south-1")
		wantOnce(t, r, "hint:")
	})
	t.Run("gke", func(t *testing.T) {
		const projects = 200
		u := projectsUser(t, projects)
		u.Break(fakecloud.GKEListClusters, fakecloud.Status(503))
		r := u.Run(searchCommand(searchProjects)...)
		u.WantFailure(r, plugin.ExitUnreachable, "and 197 more")
		if wantOnce(t, r, "hint:"); u.Count(fakecloud.GKEListClusters) > projects {
			t.Errorf("it took %d calls to give up", u.Count(fakecloud.GKEListClusters))
		}
	})
}

func TestOneBadReplyDoesNotGiveUpAService(t *testing.T) {
	u := projectsUser(t, 5)
	u.Break(fakecloud.GKEListClusters, jsonReply("null").In("team0"))
	if r := u.Run(searchCommand(searchProjects)...); r.Code != plugin.ExitUnreachable {
		t.Errorf("got %+v", r)
	}
	wantContextCount(u, 4)
}

func TestASilentRegionDoesNotHideAWrongKey(t *testing.T) {
	u := awsUser(t)
	u.Write(".aws/credentials", "[dev]\naws_access_key_id = AKIAUNKNOWN\naws_secret_access_key = unknown\n")
	u.Break(fakecloud.EKSListClusters, fakecloud.Reset().In(fakecloud.SilentRegion))
	u.WantFailure(u.Run(searchCommand("add eks --all --region all")...), plugin.ExitDenied, "access key")
}

func TestAClusterThatIsNotActiveIsSkippedAndNeverPruned(t *testing.T) {
	t.Run("eks", func(t *testing.T) {
		u := awsUser(t)
		kubeconfig(u, "add eks --all")
		for _, status := range []string{"CREATING", "DELETING", "FAILED"} {
			u.AddEKSCluster(fakecloud.EKSCluster{ARN: prodARN, Status: status})
			wantOnce(t, kubeconfig(u, "add eks --all --prune"), prodARN+" ("+status+"): not active")
		}
		u.RemoveEKSCluster(prodARN) // between the list and the look-up
		u.Break(fakecloud.EKSListClusters, jsonReply(`{"clusters": ["prod"]}`))
		wantOnce(t, kubeconfig(u, "add eks --all --prune"), "not active")
		wantContexts(u, prodARN)
	})
	t.Run("gke", func(t *testing.T) {
		u := googleUser(t)
		kubeconfig(u, searchProjects)
		for _, status := range []string{"PROVISIONING", "STOPPING", "ERROR"} {
			u.AddGKECluster(fakecloud.GKECluster{Project: "acme", Location: "europe-west1", Name: "prod", Status: status})
			wantOnce(t, kubeconfig(u, searchProjects, "--prune"), prodGKE+" ("+status+"): not active")
		}
		wantContexts(u, prodGKE)
	})
}

func TestThrottledSearchesSlowDownAndLoseNothing(t *testing.T) {
	t.Run("two that share the portal", func(t *testing.T) {
		t.Parallel()
		u, _ := ssoUser(t, 120, "eu-west-1")
		u.SetSSORateLimit(20)
		var waits []func() clitest.Result
		for _, name := range []string{"one", "two"} {
			waits = append(waits, u.Start(u.Command(searchCommand(searchSession+" --cache=none --kubeconfig "+name)...)))
		}
		for _, wait := range waits {
			wantOnce(t, wait(), "120 added, 0 changed, 0 unchanged, 0 gone, 0 skipped")
		}
		if refused := throttled(u, fakecloud.SSOListAccountRoles) + throttled(u, fakecloud.SSOGetRoleCredentials); refused > 240 {
			t.Errorf("%d calls were throttled, for 480 that were needed", refused)
		}
	})
	for _, op := range []fakecloud.Op{fakecloud.AssumeRole, fakecloud.EKSListClusters, fakecloud.EKSDescribeCluster} {
		t.Run(string(op), func(t *testing.T) {
			t.Parallel()
			u := rolesUser(t, 30)
			u.Break(op, fakecloud.Quota(4))
			wantOnce(t, kubeconfig(u, searchProfiles), "30 added", "0 skipped")
		})
	}
	t.Run("gke", func(t *testing.T) {
		u := projectsUser(t, 30)
		u.Break(fakecloud.GKEListClusters, fakecloud.Quota(4))
		wantOnce(t, kubeconfig(u, searchProjects), "30 added", "0 skipped")
	})
}

func TestASearchSignsInOnceWithoutTheCache(t *testing.T) {
	t.Run("eks", func(t *testing.T) {
		t.Parallel()
		u, _ := ssoUser(t, 8, "eu-west-1", "us-east-1")
		r := kubeconfig(u, "add eks --all --sso-session acme --region all --cache-dir", u.Write("not-a-directory", ""))
		wantOnce(t, r, "16 added", "without the cache")
		u.WantCalls(fakecloud.SSOGetRoleCredentials, 8)
	})
	t.Run("a shared source", func(t *testing.T) { // which may take an MFA code
		t.Parallel()
		u := clitest.New(t)
		hub := u.AddRole(fakecloud.Role{ARN: "arn:aws:iam::111122223333:role/hub", Trust: []string{devARN}})
		u.Write(".aws/config", "[profile keys]\n"+u.AddUser(devARN).INI()+"[profile base]\nsource_profile = keys\nrole_arn = "+hub.ARN+"\n"+roleProfiles(u, 8, hub.ARN))
		wantOnce(t, kubeconfig(u, searchProfiles, "--cache-dir", u.Write("not-a-directory", "")), "8 added", "without the cache")
		u.WantCalls(fakecloud.AssumeRole, 1+8)
	})
	t.Run("gke", func(t *testing.T) {
		u := projectsUser(t, 8)
		wantOnce(t, kubeconfig(u, searchProjects, "--cache-dir", u.Write("not-a-directory", "")), "8 added")
		u.WantCalls(fakecloud.GoogleToken, 1)
	})
}

func TestRoleProfilesSignInTogether(t *testing.T) {
	t.Parallel()
	u := rolesUser(t, 20)
	u.Break(fakecloud.AssumeRole, fakecloud.Hang())
	wait := u.Start(u.Command(searchCommand(searchProfiles)...))
	u.WaitFor("every role to be asked for", func() bool { return u.Count(fakecloud.AssumeRole) >= 20 })
	u.Restore(fakecloud.AssumeRole)
	wantOnce(t, wait(), "20 added")
}

func TestAnEndedLoginIsRefusedOnce(t *testing.T) {
	t.Parallel()
	u, login := ssoUser(t, 100)
	text := login.Config("first")
	for i := range 100 {
		text += fmt.Sprintf("[profile team%d]\nsso_session = acme\nsso_account_id = %s\nsso_role_name = Reader\n", i, accountID(i))
	}
	u.Write(".aws/config", text)
	u.Revoke(login.AccessToken)
	r := u.Run(searchCommand(searchProfiles)...)
	u.WantFailure(r, plugin.ExitLogin, "and 98 more", "kube-cloud-auth login")
	wantOnce(t, r, "hint:")
	u.WantCalls(fakecloud.SSOGetRoleCredentials, 1)
}

func TestEachDenialIsReportedOnce(t *testing.T) {
	t.Run("a policy", func(t *testing.T) {
		t.Parallel()
		u, _ := ssoUser(t, 5, "eu-west-1")
		u.AllowOnlyRegions("eu-west-1")
		r := kubeconfig(u, searchSession+",all")
		if wantOnce(t, r, "denied by a service control policy: "+fakecloud.PolicyARN, "1 skipped"); strings.Contains(r.Stdout, "hint") {
			t.Errorf("got %+v", r)
		}
		for _, what := range []string{"--all", "app --sso-account " + accountID(0)} {
			r = u.Run(searchCommand("add eks --sso-session acme --region us-east-1 " + what)...)
			u.WantFailure(r, plugin.ExitDenied, fakecloud.PolicyARN, "administrators of your AWS organi")
		}
	})
	t.Run("roles", func(t *testing.T) {
		t.Parallel()
		u := clitest.New(t)
		u.Write(".aws/config", "[profile base]\n"+u.AddUser(devARN).INI()+roleProfiles(u, 9, devARN+"2"))
		wantOnce(t, kubeconfig(u, searchProfiles), "profiles team0, team1, team2 and 6 more", "1 skipped")
		check.Contains(t, kubeconfig(u, searchProfiles, "--verbose").Stderr, "skipped profile team8")
	})
	t.Run("gke", func(t *testing.T) {
		u := projectsUser(t, 1)
		for i := range 9 {
			u.AddGoogleProject(fakecloud.GoogleProject{ID: fmt.Sprint("off", i), APIDisabled: true})
			u.AddGoogleProject(fakecloud.GoogleProject{ID: fmt.Sprint("closed", i), Denied: []string{devEmail}})
		}
		wantOnce(t, kubeconfig(u, searchProjects), "projects off0, off1, off2 and 6 more", "projects closed0", "2 skipped")
	})
}

func TestASearchReadsTheCABundleOnce(t *testing.T) {
	t.Parallel()
	u, _ := ssoUser(t, 3, "eu-west-1")
	bundle := u.Write("bundle.pem", string(u.CAPEM))
	u.Setenv("AWS_CA_BUNDLE="+bundle, "AWS_ENDPOINT_URL="+u.TLSURL)
	u.Break(fakecloud.SSOListAccounts, fakecloud.Hang())
	wait := u.Start(u.Command(searchCommand(searchSession)...))
	u.WaitFor("the first call", func() bool { return u.Count(fakecloud.SSOListAccounts) > 0 })
	check.NoError(t, os.Remove(bundle))
	u.Restore(fakecloud.SSOListAccounts)
	wantOnce(t, wait(), "3 added")
}

// No one call is as slow as the timeout, but all of them together are.
func TestTheTimeoutCoversTheWholeSearch(t *testing.T) {
	wantTimeout := func(u *clitest.User, line string) {
		u.Break(fakecloud.Any, fakecloud.Delay(800*time.Millisecond))
		r := u.Run(searchCommand(line + " --timeout 2s")...)
		if r.Code != plugin.ExitUnreachable || !strings.Contains(r.Stderr, "the search did not end within 2s\nhint: allow a longer --timeout") {
			u.T.Errorf("got %+v", r)
		}
	}
	t.Run("eks", func(t *testing.T) {
		t.Parallel()
		u, _ := ssoUser(t, 5, "eu-west-1")
		wantTimeout(u, searchSession)
	})
	t.Run("gke", func(t *testing.T) { wantTimeout(projectsUser(t, 10), searchProjects) })
}

func TestAReplyThatIsNoListPrunesNothing(t *testing.T) {
	session := func(t *testing.T) *clitest.User {
		t.Parallel()
		u, _ := ssoUser(t, 1, "eu-west-1")
		return u
	}
	for op, c := range map[fakecloud.Op]struct {
		user       func(*testing.T) *clitest.User
		line, body string
	}{
		fakecloud.EKSListClusters:     {session, searchSession, "{}"},
		fakecloud.SSOListAccounts:     {session, searchSession, "{}"},
		fakecloud.SSOListAccountRoles: {session, searchSession, "{}"},
		fakecloud.GKEListClusters:     {googleUser, searchProjects, "null"}, // for Google, {} is an empty list
		fakecloud.ListProjects:        {googleUser, searchProjects, "null"},
	} {
		for _, body := range []string{"", `{"message": "blocked"}`, c.body} {
			t.Run(string(op)+" "+body, func(t *testing.T) {
				u := c.user(t)
				kubeconfig(u, c.line)
				u.Break(op, jsonReply(body))
				u.WantFailure(u.Run(searchCommand(c.line+" --prune")...), plugin.ExitUnreachable)
				wantContextCount(u, 1)
			})
		}
	}
}

func TestARoleInTheWrongCaseIsRefused(t *testing.T) {
	t.Parallel()
	u, _ := ssoUserOf(t, []fakecloud.SSOAccount{
		{ID: accountID(0), Roles: []string{"Admin"}},
		{ID: accountID(1), Roles: []string{"Admin", "ReadOnly"}},
	}, "eu-west-1")
	u.WantFailure(u.Run(searchCommand(searchSession+" --sso-role readonly,Admin")...), plugin.ExitConfig, "readonly differs only in case", "write it as ReadOnly")
	u.WantCalls(fakecloud.SSOGetRoleCredentials, 0)
	wantNoKubeconfig(u)
}

func TestExcludeLeavesOutAndNeverPrunes(t *testing.T) {
	t.Run("session", func(t *testing.T) {
		t.Parallel()
		u, _ := ssoUser(t, 3, "eu-west-1", "us-east-1")
		u.AddEKSCluster(fakecloud.EKSCluster{ARN: arnOf("eu-west-1", accountID(0), "Sandbox-1"), Status: "FAILED"})
		const line = searchSession + ",us-east-1"
		wantOnce(t, kubeconfig(u, line, "--exclude", "TEAM1,us-*, sandbox-*", "--exclude", accountID(2)), "0 skipped")
		wantContexts(u, arnOf("eu-west-1", accountID(0), "app"))
		u.WantCalls(fakecloud.SSOListAccountRoles, 1)
		u.WantCalls(fakecloud.EKSListClusters, 1)

		kubeconfig(u, line)
		u.RemoveEKSCluster(arnOf("us-east-1", accountID(0), "app"))
		kubeconfig(u, line, "--prune", "--exclude", "app,us-east-1")
		wantContextCount(u, 6)
	})
	t.Run("profiles", func(t *testing.T) {
		t.Parallel()
		u := rolesUser(t, 3)
		u.AddEKSCluster(fakecloud.EKSCluster{ARN: prodARN})
		kubeconfig(u, searchProfiles, "--exclude", "team0,111122223333,"+accountID(1))
		wantContexts(u, arnOf("eu-west-1", accountID(2), "app"))
		u.WantCalls(fakecloud.AssumeRole, 1)
	})
	t.Run("gke", func(t *testing.T) {
		u := projectsUser(t, 2)
		u.AddGKECluster(fakecloud.GKECluster{Project: "team0", Location: "us-east1-b", Name: "app"})
		u.AddGKECluster(fakecloud.GKECluster{Project: "team0", Location: "europe-west1", Name: "sandbox-1"})
		const exclude = "--exclude=team1,us-*,sandbox-*"
		kubeconfig(u, searchProjects, exclude)
		wantContexts(u, "gke_team0_europe-west1_app")
		u.WantCalls(fakecloud.GKEListClusters, 1)

		kubeconfig(u, searchProjects)
		kubeconfig(u, searchProjects, "--prune", exclude)
		wantContextCount(u, 4)
	})
	t.Run("bad input", func(t *testing.T) {
		u := awsUser(t)
		for _, flags := range []string{"--all --exclude [a", "--all --exclude=", "prod --exclude a"} {
			u.WantFailure(u.Run(searchCommand("add eks "+flags)...), plugin.ExitConfig, "--exclude")
		}
		u.WantCalls(fakecloud.Any, 0)
	})
}

func TestTheHintAddsAFleetMemberOutsideGKEAndPruneKeepsIt(t *testing.T) {
	u := googleUser(t)
	const line = "add gke factory --project acme --location global"
	r := u.Run(searchCommand(line + " --connect-gateway")...)
	const number = "$(gcloud projects describe acme --format='value(projectNumber)')"
	const server = "https://connectgateway.googleapis.com/v1/projects/" + number + "/locations/global/memberships/factory"
	u.WantFailure(r, plugin.ExitConfig, `--server "`+server+`"`)

	kubeconfig(u, line, "--server", strings.Replace(server, number, "123456789012", 1))
	kubeconfig(u, searchProjects, "--prune")
	wantContexts(u, prodGKE, "connectgateway_acme_global_factory")
	wantSigner(u, "connectgateway_acme_global_factory", "", devEmail)
}
