package kubeconfig_test

import (
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

const (
	coreID, labID = "001122223333", "444455556666"
	teamPortal    = "https://acme.awsapps.com/start"
)

var teamContexts = []string{"core-prod-1", "core-prod-1-admin", "core-web", "data-etl", "lab-ci", "shop-store"}

// A colleague has the team file of the fixture, and the clusters that it is about.
type colleague struct {
	*clitest.User
	portal fakecloud.SSOPortal
	file   string
}

// newColleague has no logins yet. The roles are those in the account core.
func newColleague(t *testing.T, roles ...string) *colleague {
	t.Parallel()
	u := clitest.New(t)
	u.Setenv("CLOUDSDK_CONFIG=" + u.Path("gcloud"))
	for _, arn := range []string{arnOf("eu-west-1", coreID, "prod-1"), arnOf("us-east-2", coreID, "web"), arnOf("eu-west-1", labID, "ci"), arnOf("eu-west-1", labID, "sandbox-1")} {
		u.AddEKSCluster(fakecloud.EKSCluster{ARN: arn})
	}
	u.AddGKECluster(fakecloud.GKECluster{Project: "shop", Location: "europe-west1", Name: "store"})
	u.AddGKECluster(fakecloud.GKECluster{Project: "data", Location: "europe-west1", Name: "etl", PublicEndpoint: "192.0.2.1", PrivateEndpoint: "192.0.2.2"})
	portal := fakecloud.SSOPortal{StartURL: teamPortal, Region: "eu-west-1", Accounts: []fakecloud.SSOAccount{{ID: labID, Name: "lab", Roles: []string{"ReadOnly", "Developer"}}}}
	if roles != nil {
		portal.Accounts = append(portal.Accounts, fakecloud.SSOAccount{ID: coreID, Name: "core", Roles: roles})
	}
	return &colleague{u, portal, u.Write("clusters.yaml", check.ReadFile(t, "testdata/team-file-1.yaml"))}
}

func (c *colleague) loggedIn() *colleague {
	login := c.AddSSOLogin(fakecloud.SSOLogin{Session: "acme", StartURL: teamPortal, Region: "eu-west-1", Accounts: c.portal.Accounts})
	check.NoError(c.T, login.WriteCache(c.Home))
	c.Write(".aws/config", login.Config("unused"))
	check.NoError(c.T, c.AddGoogleUser(devEmail).WriteGcloud(c.Path("gcloud"), "default"))
	c.portal = login.Portal
	return c
}

func administrator(t *testing.T) *colleague {
	return newColleague(t, "Admin", "Developer", "ReadOnly").loggedIn()
}

// sync has to succeed, and to print the texts.
func (c *colleague) sync(texts ...string) string {
	c.T.Helper()
	out := kubeconfig(c.User, "sync", c.file).Stdout
	check.Contains(c.T, out, texts...)
	return out
}

// edit takes pairs of old and new text.
func (c *colleague) edit(pairs ...string) {
	c.T.Helper()
	text := check.ReadFile(c.T, c.file)
	for pair := range slices.Chunk(pairs, 2) {
		check.Contains(c.T, text, pair[0])
		text = strings.Replace(text, pair[0], pair[1], 1)
	}
	check.WriteFile(c.T, c.file, text)
}

// kubectl rewrites the kubeconfig as kubectl config does.
func (c *colleague) kubectl(change func(*clientcmdapi.Config)) {
	loaded := load(c.User)
	change(loaded)
	check.NoError(c.T, clientcmd.WriteToFile(*loaded, c.Path(config)))
}

func (c *colleague) clusterOf(context string) *clientcmdapi.Cluster {
	loaded := load(c.User)
	return loaded.Clusters[loaded.Contexts[context].Cluster]
}

func (c *colleague) wantNothingToDo() {
	c.T.Helper()
	before := check.ReadFile(c.T, c.Path(config))
	wantNone(c.T.(*testing.T), c.sync("0 added, 0 changed", "up to date"), "Wrote")
	check.File(c.T, c.Path(config), before)
}

func without(names []string, unwanted ...string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(unwanted, name) })
}

func TestSyncGivesEachClusterItsRoleNameAndBastion(t *testing.T) {
	c := administrator(t)
	check.Contains(t, kubeconfig(c.User, "sync --dry-run", c.file).Stdout, "6 added", "Nothing was written")
	wantNoKubeconfig(c.User)

	c.Setenv("KUBE_CLOUD_AUTH_BASTION=elsewhere", "KUBE_CLOUD_AUTH_TIMEOUT=50")
	c.sync("6 added, 0 changed, 0 unchanged, 0 gone, 0 skipped")
	c.Unsetenv("KUBE_CLOUD_AUTH_BASTION")
	wantContexts(c.User, teamContexts...)
	wantSigner(c.User, "core-web", "web", c.portal.SessionARN(coreID, "ReadOnly"))
	wantSigner(c.User, "shop-store", "", devEmail)
	check.Contains(t, argsOf(c.User, "core-prod-1"), "--sso-role ReadOnly", "--bastion ssm://tag:Name=bastion")
	check.Contains(t, argsOf(c.User, "core-prod-1-admin"), "--sso-account "+coreID, "--sso-role Admin", "--bastion ssm://tag:Name=bastion")
	check.Contains(t, argsOf(c.User, "data-etl"), "--bastion dev@bastion.example.com", "--ssh-host-key ssh-ed25519", "--server https://192.0.2.2")
	wantNone(t, argsOf(c.User, "lab-ci"), "--bastion", "--timeout")
	if got := len(load(c.User).Clusters); got != 5 {
		t.Errorf("got %d cluster entries for 5 clusters", got)
	}
	c.wantNothingToDo()
	c.kubectl(func(*clientcmdapi.Config) {})
	c.wantNothingToDo()
}

func TestSyncTakesTheExamplesAsWritten(t *testing.T) {
	c := newColleague(t, "ReadOnly").loggedIn()
	page, help := check.ReadFile(t, "../../docs/team.md"), kubeconfig(c.User, "sync --help").Stdout
	between := func(text, start, end string) string {
		_, text, _ = strings.Cut(text, start)
		text, _, _ = strings.Cut(text, end)
		return text
	}
	for _, example := range [][2]string{
		{between(page, "```yaml", "```"), "5 added"},
		{between(page, "echo '", "'"), "5 gone"},
		{between(help, `"add --all":`, "Usage:"), "6 added"},
	} {
		check.WriteFile(t, c.file, example[0])
		c.sync(example[1])
	}
}

func TestSyncReadsTheDefaultFile(t *testing.T) {
	c := administrator(t)
	c.Setenv("XDG_CONFIG_HOME="+c.Path("settings"), "AppData="+c.Path("settings"))
	path := "settings/kube-cloud-auth/clusters.yaml"
	if runtime.GOOS == "darwin" {
		path = "Library/Application Support/kube-cloud-auth/clusters.yaml"
	}
	c.WantFailure(c.Run("kubeconfig", "sync"), plugin.ExitConfig, filepath.FromSlash(path), "name the team's file")
	c.Write(path, check.ReadFile(t, c.file))
	check.Contains(t, kubeconfig(c.User, "sync -o json").Stdout, `"name": "core-web"`)
}

func TestSyncGivesAColleagueWhatTheyMayUse(t *testing.T) {
	t.Run("without a role", func(t *testing.T) {
		c := newColleague(t, "Developer", "ReadOnly").loggedIn()
		c.sync("5 added", "skipped    account "+coreID, "since you do not have Admin")
		wantContexts(c.User, without(teamContexts, "core-prod-1-admin")...)
		c.edit("sandbox-*", "[sandbox-*, web]")
		c.sync("gone       core-web")
	})
	for _, written := range []string{"Core Prod", "core-prod"} {
		t.Run("an account written as "+written, func(t *testing.T) {
			c := newColleague(t, "ReadOnly", "Admin")
			c.portal.Accounts[1].Name = "Core Prod"
			c.loggedIn().edit("- account: "+coreID, "- account: "+written)
			c.sync("6 added")
			check.Contains(t, argsOf(c.User, "Core-Prod-prod-1"), "--bastion ssm://")
			c.edit("sandbox-*", "[sandbox-*, "+written+"]")
			c.sync("2 gone")
		})
	}
	t.Run("without an account", func(t *testing.T) {
		c := newColleague(t).loggedIn()
		c.sync("3 added", "you have no role in it", "unused     the rule at ", "clusters.yaml:19: it applies to no cluster")
	})
}

func TestSyncFollowsTheFileAndTheClouds(t *testing.T) {
	c := administrator(t)
	c.sync()
	c.kubectl(func(k *clientcmdapi.Config) { k.Contexts["core-web"].Namespace = "mine" })
	kubeconfig(c.User, "set core-web --cache none")

	c.AddEKSCluster(fakecloud.EKSCluster{ARN: arnOf("us-east-2", coreID, "prod-2")})
	c.RemoveEKSCluster(arnOf("eu-west-1", labID, "ci"))
	c.edit("sso-role: ReadOnly", "sso-role: Developer", "[shop, data]", "data", "  internal-ip: true\n", "")
	c.sync("added      core-prod-2", "gone       lab-ci", "gone       shop-store", "changed    data-etl", "unchanged  core-prod-1-admin",
		"The context \"core-web\" changes who it signs in as:\n  was: ", "--sso-role ReadOnly\n  now: ",
		"its server was https://192.0.2.2, and is now https://192.0.2.1")
	wantSigner(c.User, "core-web", "web", c.portal.SessionARN(coreID, "Developer"))
	check.Contains(t, argsOf(c.User, "core-web"), "--cache none")
	check.Contains(t, argsOf(c.User, "core-prod-2"), "--bastion ssm://")
	check.Contains(t, argsOf(c.User, "data-etl"), "--server https://192.0.2.1")
	if k := load(c.User); k.Contexts["core-web"].Namespace != "mine" || len(k.Clusters) != 4 || len(k.AuthInfos) != 5 {
		t.Errorf("got %s", check.ReadFile(t, c.Path(config)))
	}
	c.wantNothingToDo()

	c.edit("bastion: ssm://tag:Name=bastion", "role-arn: "+readerRole)
	c.sync("3 changed", "its bastion was ssm://tag:Name=bastion, and is now none")
	check.Contains(t, argsOf(c.User, "core-prod-1"), "--role-arn")
	if wantNone(t, argsOf(c.User, "core-prod-1"), "--bastion"); c.clusterOf("core-prod-1").ProxyURL != "" {
		t.Error("the tunnel's port is left")
	}
	c.edit("name: prod-*", "name: none", "role-arn: "+readerRole, "alias: other-{{.Name}}")
	c.sync("3 changed", readerRole+"\n  now: ")
	wantSigner(c.User, "core-prod-2", "prod-2", c.portal.SessionARN(coreID, "Developer"))

	check.WriteFile(t, c.file, "name: acme\neks: []\n")
	c.sync("5 gone")
	if k, _ := clientcmd.LoadFromFile(c.Path(config)); len(k.Contexts)+len(k.Clusters)+len(k.AuthInfos) > 0 {
		t.Errorf("got %s", check.ReadFile(t, c.Path(config)))
	}
}

func TestSyncFollowsAClusterThatIsCreatedAgain(t *testing.T) {
	c := administrator(t)
	c.sync()
	const id = "0a1b2c3d-0000-4000-8000-000000000000"
	c.AddEKSCluster(fakecloud.EKSCluster{ARN: arnOf("us-east-2", coreID, "web"), OutpostID: id})
	c.RemoveEKSCluster(arnOf("eu-west-1", labID, "ci"))
	moved := c.AddEKSCluster(fakecloud.EKSCluster{ARN: arnOf("us-east-2", labID, "ci")})
	old := arnOf("eu-west-1", labID, "ci")
	c.sync("0 added, 2 changed", "its cluster was "+old+", and is now "+moved.ARN)
	if load(c.User).Clusters[old] != nil {
		t.Error("the old cluster's entry is left")
	}
	wantSigner(c.User, "core-web", id, c.portal.SessionARN(coreID, "ReadOnly"))
	if check.Contains(t, argsOf(c.User, "lab-ci"), "--region us-east-2"); c.clusterOf("lab-ci").Server != moved.Endpoint {
		t.Errorf("got the server %s", c.clusterOf("lab-ci").Server)
	}
	c.wantNothingToDo()
}

func TestSyncNamesTheFileThatOwnsAContext(t *testing.T) {
	c := administrator(t)
	c.sync()
	c.edit("name: acme", "name: acme-2")
	wantRefusal(c.User, "sync "+c.file, `from a file with the name "acme"`)
}

func TestSyncKeepsChoicesAcrossRenames(t *testing.T) {
	c := administrator(t)
	c.sync()
	c.kubectl(func(k *clientcmdapi.Config) {
		k.Contexts["web"], k.Contexts["shop-store"].Namespace, k.CurrentContext = k.Contexts["core-web"], "mine", "shop-store"
		delete(k.Contexts, "core-web")
	})
	c.wantNothingToDo()
	c.edit("{{.Project}}-{{.Name}}", "{{.Name}}")
	c.sync("added      store", "gone       shop-store")
	if k := load(c.User); k.Contexts["store"].Namespace != "mine" || k.CurrentContext != "store" {
		t.Errorf("got %s", check.ReadFile(t, c.Path(config)))
	}
	check.Contains(t, argsOf(c.User, "etl"), "--bastion")
}

func TestSyncTouchesNoOtherContext(t *testing.T) {
	c := administrator(t)
	const add = "add eks --sso-session acme --sso-role Developer --region eu-west-1 --sso-account "
	kubeconfig(c.User, add+coreID+" prod-1 --alias my-prod")
	kubeconfig(c.User, add+labID+" ci --alias my-ci")
	kubeconfig(c.User, "sync", c.Write("other.yaml", "name: other\ngke: {project: data}\n"))
	before := load(c.User)
	wantUntouched := func() {
		t.Helper()
		after := load(c.User)
		for name, context := range before.Contexts {
			if !reflect.DeepEqual(context, after.Contexts[name]) || !reflect.DeepEqual(before.Clusters[context.Cluster], after.Clusters[context.Cluster]) ||
				!reflect.DeepEqual(before.AuthInfos[context.AuthInfo], after.AuthInfos[context.AuthInfo]) || after.CurrentContext != "my-ci" {
				t.Errorf("%s has changed:\n%s", name, check.ReadFile(t, c.Path(config)))
			}
		}
	}

	c.sync("6 added")
	wantUntouched()
	if k := load(c.User); k.Contexts["lab-ci"].Cluster != k.Contexts["my-ci"].Cluster || k.Contexts["core-prod-1"].Cluster != k.Contexts["my-prod"].Cluster+"@acme" {
		t.Errorf("got %s", check.ReadFile(t, c.Path(config)))
	}
	c.wantNothingToDo()

	c.edit("clusters:", "clusters:\n- {name: ci, bastion: jump.example.com}")
	c.sync("1 changed")
	wantUntouched()
	if check.Contains(t, argsOf(c.User, "lab-ci"), "--bastion jump.example.com"); c.clusterOf("lab-ci").ProxyURL == "" {
		t.Error("the tunnel has no port")
	}
	c.wantNothingToDo()

	c.edit("{{.AccountName}}-{{.Name}}", "my-{{.Name}}")
	wantRefusal(c.User, "sync "+c.file, `"my-ci" (`+c.file+":3)", "rename-context")

	kubeconfig(c.User, "add gke store --project shop --location europe-west1 --alias shop-store --replace")
	kubeconfig(c.User, add+labID+" ci --alias my-ci")
	c.RemoveEKSCluster(arnOf("eu-west-1", labID, "ci"))
	check.WriteFile(t, c.file, "name: acme\neks: []\n")
	c.sync("5 gone")
	wantUntouched()
	wantContexts(c.User, "my-prod", "my-ci", "gke_data_europe-west1_etl", "shop-store")
}

func TestSyncRemovesNothingThatItCouldNotCheck(t *testing.T) {
	for name, test := range map[string]struct {
		spoil func(*colleague)
		code  int
		kept  string
	}{
		"a region fails":       {func(c *colleague) { c.Break(fakecloud.EKSListClusters, fakecloud.Garbage().In("us-east-2")) }, plugin.ExitUnreachable, "core-web"},
		"an account is denied": {func(c *colleague) { c.DenyEKS(labID) }, 0, "lab-ci"},
		"a role is misspelt":   {func(c *colleague) { c.edit("ReadOnly", "RaedOnly") }, 0, "lab-ci"},
		"a region is misspelt": {func(c *colleague) {
			c.edit("us-east-2", "us-east-9")
			c.Break(fakecloud.EKSListClusters, fakecloud.Garbage().In("us-east-9"))
		}, plugin.ExitUnreachable, "core-web"},
		"a cluster is not active": {func(c *colleague) {
			c.AddEKSCluster(fakecloud.EKSCluster{ARN: arnOf("us-east-2", coreID, "web"), Status: "CREATING"})
		}, 0, "core-web"},
		"a project is denied": {func(c *colleague) { c.Break(fakecloud.GKEListClusters, fakecloud.Status(403)) }, 0, "data-etl"},
		"Google has no login": {func(c *colleague) { check.NoError(c.T, os.RemoveAll(c.Path("gcloud"))) }, plugin.ExitLogin, "shop-store"},
		"AWS has no login":    {func(c *colleague) { check.NoError(c.T, os.RemoveAll(c.Path(".aws"))) }, plugin.ExitLogin, "core-prod-1-admin"},
		"no project is named": {func(c *colleague) {
			c.edit("project: [shop, data]", "zone: all")
			c.Setenv("CLOUDSDK_CORE_PROJECT=data")
		}, 0, "shop-store"},
	} {
		t.Run(name, func(t *testing.T) {
			c := administrator(t)
			c.sync()
			test.spoil(c)
			if r := c.Run("kubeconfig", "sync", c.file); r.Code != test.code || !strings.Contains(r.Stdout, "kept       context "+test.kept+": ") {
				t.Errorf("got %+v", r)
			}
			wantContexts(c.User, teamContexts...)
		})
	}
}

func TestSyncRemovesNothingForAMisspeltValue(t *testing.T) {
	const (
		account = "sso-account: " + coreID
		typo    = "sso-account: 001122223334"
		lookUp  = "assume-role-arn: arn:aws:iam::" + coreID + ":role/look"
	)
	for name, test := range map[string]struct {
		correct, mistake []string
		named            string
	}{
		"account":                {nil, []string{account, typo}, "kept       context core-prod-1-admin: sso-account 001122223334 at "},
		"account and alias":      {nil, []string{account, typo, "-admin", "-root"}, "sso-account 001122223334 at "},
		"account and role":       {nil, []string{account, typo, "Admin", "Amdin"}, "sso-account 001122223334 at "},
		"account in a list":      {[]string{account, "sso-account: [" + coreID + ", " + labID + "]"}, []string{"[" + coreID, "[001122223334"}, "001122223334"},
		"account, the same role": {[]string{"Admin", "ReadOnly"}, []string{account, typo}, "001122223334"},
		"account that the other search excludes": {
			[]string{"Admin", "ReadOnly", "-admin", "", "sandbox-*", "[sandbox-*, core]"}, []string{account, typo}, "001122223334"},
		"role":                {nil, []string{"Admin", "Amdin"}, "kept       context core-prod-1-admin"},
		"role in a list":      {[]string{"Admin", "[Admin, Developer]", "-admin", "-{{.Role}}"}, []string{"Admin", "Amdin"}, "sso-role Amdin at "},
		"role of the look-up": {[]string{account, account + "\n  " + lookUp}, []string{coreID + ":role", "001122223334:role"}, "kept       context core-prod-1-admin"},
		"region":              {nil, []string{"us-east-2", "us-east-1"}, "unused     region us-east-1 at "},
		"project":             {nil, []string{"shop", "shpo"}, "unused     project shpo at "},
		"location":            {[]string{"data]", "data]\n  zone: europe-west1"}, []string{"europe-west1", "europe-west2"}, "zone europe-west2 at "},
	} {
		t.Run(name, func(t *testing.T) {
			c := administrator(t)
			c.AddRole(fakecloud.Role{ARN: "arn:aws:iam::" + coreID + ":role/look", Trust: []string{"arn:aws:iam::" + coreID + ":root"}})
			c.edit(test.correct...)
			c.sync()
			before := load(c.User).Contexts
			c.edit(test.mistake...)
			c.sync("0 gone", test.named)
			c.sync("0 gone", test.named)
			for name, context := range before {
				if !reflect.DeepEqual(load(c.User).Contexts[name], context) {
					t.Errorf("%s has changed", name)
				}
			}
		})
	}
}

func TestSyncKeepsTheRoleOfAMisspeltRule(t *testing.T) {
	const reader, admin = "role-arn: '" + readerRole + "'", "role-arn: 'arn:aws:iam::111122223333:role/admin'"
	for name, test := range map[string]struct{ rules, context string }{
		"a role":           {"- {name: web, " + reader + "}", "core-web"},
		"with an alias":    {"- {name: web, alias: 'ro-{{.Name}}', " + reader + "}", "ro-web"},
		"above a stronger": {"- {name: web, " + reader + "}\n- {region: us-*, " + admin + "}", "core-web"},
		"an impersonation": {"- {name: store, impersonate-service-account: " + readerRobot + "}", "shop-store"},
	} {
		t.Run(name, func(t *testing.T) {
			c := administrator(t)
			c.AllowImpersonation(readerRobot, devEmail)
			c.edit("- project: data", test.rules+"\n- project: data")
			c.sync()
			before := argsOf(c.User, test.context)

			c.edit("- {name: ", "- {name: x")
			for range 2 {
				out := c.sync("unused     the rule at ", "kept       context "+test.context+": it would lose the role", "0 changed", "0 gone, 0 skipped")
				if wantNone(t, out, "up to date"); argsOf(c.User, test.context) != before {
					t.Errorf("got %s, want %s", argsOf(c.User, test.context), before)
				}
			}

			kubeconfig(c.User, "remove", test.context) // as the report advises
			wantNone(t, c.sync(), "kept")
		})
	}
}

func TestSyncKeepsTheRoleOfANameThatIsMisspeltInAList(t *testing.T) {
	c := administrator(t)
	c.edit("- project: data", "- {name: [web, 'ci'], role-arn: '"+readerRole+"'}\n- project: data")
	wantNone(t, c.sync(), "unused")
	before := argsOf(c.User, "core-web")

	c.edit("[web, ", "[wbe, ")
	c.sync("unused     name wbe in the rule at ", "kept       context core-web: it would lose the role", "0 changed")
	if got := argsOf(c.User, "core-web"); got != before {
		t.Errorf("got %s, want %s", got, before)
	}

	c.edit("[wbe, ", "[")
	c.sync("1 changed", readerRole+"\n  now: ")
}

func TestARuleForAnotherColleagueHoldsNothingBack(t *testing.T) {
	c := administrator(t)
	const bastion = "bastion: ssm://tag:Name=bastion"
	c.edit("- project: data", "- {account: 999988887777, role-arn: 'arn:aws:iam::999988887777:role/reader', "+bastion+"}\n- project: data")
	c.sync()
	c.edit(bastion, "role-arn: "+readerRole)
	c.sync("2 changed", "unused     the rule at ")
	c.edit("role-arn: "+readerRole, bastion)
	c.sync("2 changed", readerRole+"\n  now: ")
}

func TestSyncSaysThatTheCurrentContextIsGone(t *testing.T) {
	c := administrator(t)
	c.sync()
	c.kubectl(func(config *clientcmdapi.Config) { config.CurrentContext = "core-web" })
	check.WriteFile(t, c.file, "{name: acme, eks: []}")
	c.sync("6 gone", "There is no current context.")
}

func TestSyncStillRemovesForAColleagueWhoLacksAPlace(t *testing.T) {
	const search = "- {sso-session: acme, region: eu-west-1, sso-role: Developer, alias: 'dev-{{.Name}}'}\n"
	for name, roles := range map[string][]string{"an account": nil, "a role": {"ReadOnly"}} {
		t.Run(name, func(t *testing.T) {
			c := newColleague(t, roles...).loggedIn()
			c.AddEKSCluster(fakecloud.EKSCluster{ARN: arnOf("us-east-2", labID, "far")})
			c.AddEKSCluster(fakecloud.EKSCluster{ARN: arnOf("eu-west-1", labID, "old")})
			c.AddEKSCluster(fakecloud.EKSCluster{ARN: arnOf("eu-west-1", labID, "dull")})
			c.edit("gke:\n", search+"gke:\n- {project: secret, alias: '{{.Project}}-{{.Name}}'}\n")
			c.sync()
			c.RemoveEKSCluster(arnOf("eu-west-1", labID, "old"))
			c.sync("gone       lab-old")
			for _, step := range [][3]string{
				{search, "", "dev-ci"},
				{"sandbox-*", "[sandbox-*, dull]", "lab-dull"},
				{"[eu-west-1, us-east-2]", "eu-west-1", "lab-far"},
				{"{{.AccountName}}-{{.Name}}", "{{.Name}}", "lab-ci"},
				{"[shop, data]", "[shop, data]\n  exclude: store", "shop-store"},
			} {
				c.edit(step[0], step[1])
				c.sync("gone       " + step[2])
			}
		})
	}
}

func TestSyncInAnotherShellKeepsEachSource(t *testing.T) {
	u := awsUser(t)
	u.Write(".aws/config", "[profile other]\n"+u.AddUser("arn:aws:iam::"+labID+":user/other").INI())
	c := &colleague{User: u, file: u.Write("clusters.yaml", "name: acme\neks: {region: eu-west-1}\n")}
	c.sync("1 added")
	u.Setenv("AWS_PROFILE=default")
	c.wantNothingToDo()
	u.Setenv("AWS_PROFILE=other")
	c.sync("0 gone", "kept")
	wantSigner(u, prodARN, "prod", devARN)
}

func TestSyncPinsTheShellWhenTheFileDropsItsSource(t *testing.T) {
	c := administrator(t)
	c.sync()
	c.Write(".aws/credentials", "[dev]\n"+c.AddUser("arn:aws:iam::"+labID+":user/dev").INI())
	c.Setenv("AWS_PROFILE=dev")
	check.WriteFile(t, c.file, "name: acme\neks: {region: eu-west-1, alias: 'lab-{{.Name}}', exclude: sandbox-*}\n")
	c.sync("changed    lab-ci", "was: ")
	check.Contains(t, argsOf(c.User, "lab-ci"), "--profile dev")
	wantNone(t, c.sync("0 added, 0 changed", "0 gone", "kept       context core-web"), "Wrote")
}

func TestSyncRefusesBadInputWithItsLine(t *testing.T) {
	c := administrator(t)
	original := check.ReadFile(t, c.file)
	const exclude, bastion = "exclude: sandbox-*", "bastion: dev@bastion.example.com"
	tests := [][3]string{
		{"gke:", "aks:", `:15: a team file cannot have the key "aks"`},
		{exclude, "exlude:\n  - a", `:9: a team file cannot have the key "exlude"`},
		{exclude, "internal-ip: true", `:9: a team file cannot have the key "internal-ip"`},
		{exclude, "region: us-east-1", `line 9: mapping key "region" already defined`},
		{exclude, "role-arn:", ":9: role-arn needs text"},
		{exclude, "role-arn: []", ":9: role-arn is empty"},
		{exclude, "exclude: '['", `:9: exclude cannot be "["`},
		{exclude, "exclude: a: b", ":9: mapping values"},
		{"sso-role: ReadOnly", `sso-role: ""`, ":7: sso-role needs text"},
		{"- sso-session: acme\n  start", "- start", ":3: start-url and sso-region need each other, and sso-session"},
		{"- project: [shop, data]", "-\n- project: shop", ":16: expected keys"},
		{`"{{.Project}}-{{.Name}}"`, "{{.Name}}", ":17: alias needs text"},
		{"{{.Project}}-", "--kubeconfig=", ":17: alias needs text"},
		{"{{.Project}}", "{{.Team}}", `:17: the alias has "{{.Team"`},
		{bastion, "bastion: -oProxyCommand=id", ":23: bastion needs text"},
		{bastion, "bastion: dev@-oProxyCommand=id", ":23: a bastion's name or user cannot start"},
		{bastion, "bastion: ssm://i-1", ":23: an ssm:// bastion is not for gke"},
		{bastion, "bastion: tag:Name=bastion", "for Systems Manager, write it as in ssm://tag:Name=bastion"},
		{bastion, bastion + "\n  tunnel-idle-timeout: 1s", ":24: the idle timeout is so short"},
		{"ssh-host-key: ssh-ed25519 ", "ssh-host-key: ssh-ed25519 x", ":24: "},
		{"- project: [shop, data]", "- projects: shop", "use any of source, project, region, location, zone, exclude, alias, impersonate-service-account, bastion,"},
		{"=bastion\n", "=bastion\n  tunnel-idle-timeout: 1s\n", ":22: the idle timeout is so short"},
		{"=bastion\n", "=bastion\n  duration: 5x\n", `:22: duration cannot be "5x"`},
		{"internal-ip: true", "internal-ip: yes", ":25: internal-ip is true or false"},
		{bastion, "name: etl", ":22: the settings of a tunnel need a bastion"},
		{"ssh-host-key: ", "ssh-host-key: |\n    SHA256:x\n    ", ":24: ssh-host-key needs text"},
		{"name: acme", "name:", ":1: name is needed"},
		{"gke:", "---\ngke:", ":15: a team file is one YAML document"},
		{original, "name: acme\n", ":1: eks or gke is needed"},
		{original, "", ":1: a team file is one YAML document"},
		{original, original + strings.Repeat("#", 1<<20), "1 MiB"},
	}
	for _, key := range strings.Fields("command profile account oidc server proxy-url certificate-authority ssh-key ssh-config ssh-known-hosts ssh-accept-new ssm-document cache-dir kubeconfig user-alias") {
		tests = append(tests, [3]string{exclude, key + ": x", `:9: a team file cannot have the key "` + key})
	}
	refuse := func(tests ...[3]string) {
		for _, test := range tests {
			check.WriteFile(t, c.file, original)
			c.edit(test[0], test[1])
			c.WantFailure(c.Run("kubeconfig", "sync", c.file), plugin.ExitConfig, "clusters.yaml", test[2])
		}
		wantNoKubeconfig(c.User)
	}
	refuse(tests...)
	c.WantCalls(fakecloud.Any, 0)
	refuse(
		[3]string{"-admin", "", "clusters.yaml:10"},
		[3]string{"=bastion\n", "=bastion\n  role-arn: Reader\n", ":19: "},
		[3]string{exclude, "role-arn: Reader", ":3: "},
		[3]string{"internal-ip: true", "internal-ip: true\n  dns-endpoint: true", ":22: "},
		[3]string{"us-east-2", "europe", `:3: "europe" is not an AWS region`},
		[3]string{"acme.awsapps", "evil.awsapps", `:3: the sso-session "acme" already exists`},
		[3]string{"- project: data", "- name: ci", ":25: internal-ip is not for eks"},
	)
}

func TestSyncReadsTheFileHoweverItIsSaved(t *testing.T) {
	c := administrator(t)
	c.sync()
	text := check.ReadFile(t, c.file)
	mark, utf16 := safefile.Encoding([]byte{0xff, 0xfe})
	for _, saved := range []string{
		"\ufeff" + strings.ReplaceAll(text, "\n", " \r\n"),
		string(append(mark, utf16(text)...)),
		strings.ReplaceAll(text, ": ", ":\u00a0"),
		"---\n" + text + "---\n",
		strings.ReplaceAll(text, coreID, `"`+coreID+`"`),
		strings.Replace(text, "[shop, data]", "shop, data", 1),
		strings.Replace(text, "ssh-host-key: ssh-ed25519 ", "ssh-host-key: >\n    ssh-ed25519\n    ", 1),
		strings.NewReplacer("- sso-session: acme\n  start", "- <<: &login {sso-session: acme}\n  start", "- sso-session: acme", "- <<: *login").Replace(text),
	} {
		check.WriteFile(t, c.file, saved)
		c.wantNothingToDo()
	}
}

func TestSyncListsEachPlaceOnceForEachIdentity(t *testing.T) {
	c := administrator(t)
	c.Setenv("KUBE_CLOUD_AUTH_CACHE=none")
	c.edit("gke:", "- {sso-session: acme, region: eu-west-1, sso-role: ReadOnly, role-arn: '"+readerRole+"', alias: 'view-{{.Name}}'}\ngke:")
	c.sync("9 added")
	c.WantCalls(fakecloud.SSOListAccounts, 1)
	c.WantCalls(fakecloud.SSOGetRoleCredentials, 3)
	c.WantCalls(fakecloud.EKSListClusters, 2*2+1)
	c.WantCalls(fakecloud.GKEListClusters, 2)
}

func TestSyncReportsAnExcludePatternThatMatchesNothing(t *testing.T) {
	c := administrator(t)
	c.edit("sandbox-*", "[sandbox-*, sandbox-1, snadbox-*]", "[shop, data]", "[shop, data]\n  exclude: [store, stoer]")
	c.sync("5 added", "unused     the exclude pattern snadbox-*: it applies to no cluster", "unused     the exclude pattern stoer: ")
}
