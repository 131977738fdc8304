package setup

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/entry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
)

func TestAddCreatesAValidKubeconfig(t *testing.T) {
	e := kubeconfig.Editor{Path: filepath.Join(t.TempDir(), ".kube", "config")}
	report := add(t, e, withBastion(newEntry("b")), newEntry("a"))
	check.File(t, e.Path, Preview(report))
	config := load(t, e)
	check.NoError(t, clientcmd.Validate(*config))
	if config.CurrentContext != "a" || config.Clusters["b"].ProxyURL == "" || !config.AuthInfos["b"].Exec.ProvideClusterInfo {
		t.Errorf("got %s", check.ReadFile(t, e.Path))
	}
	if again := add(t, e, withBastion(newEntry("b")), newEntry("a")); len(again.Files) != 0 {
		t.Errorf("a second run wrote %v", again.Files)
	}
}

func TestAddKeepsWhatIsNotOursToSet(t *testing.T) {
	e := editorOf(t, `clusters:
- name: a
  cluster:
    certificate-authority: old.crt
    proxy-url: http://dev:planted@proxy.example.com
    server: https://old.example.com # the first one
contexts:
- name: a
  context: {cluster: a, user: a, namespace: web}
users:
- name: a
  user:
    as: auditor
    exec:
      command: aws
      env:
      - {name: AWS_PROFILE, value: old}
      - {name: HTTPS_PROXY, value: planted}
      - {name: AWS_USE_FIPS_ENDPOINT, value: "true"}
      - {name: AWS_CA_BUNDLE, value: /ca.pem}
`)
	report := add(t, e, replacing(newEntry("a")))
	config := load(t, e)
	check.NoError(t, clientcmd.Validate(*config))
	cluster, user := config.Clusters["a"], config.AuthInfos["a"]
	if cluster.Server != "https://a.example.com" || cluster.ProxyURL == "" || config.Contexts["a"].Namespace != "web" ||
		user.Impersonate != "auditor" || strings.Join(execentry.Env(nil, user.Exec), " ") != "HTTPS_PROXY=planted AWS_USE_FIPS_ENDPOINT=true AWS_CA_BUNDLE=/ca.pem" ||
		!strings.Contains(check.ReadFile(t, e.Path), "# the first one") {
		t.Errorf("got %s", check.ReadFile(t, e.Path))
	}
	if strings.Contains(Preview(report), "planted") {
		t.Errorf("the preview shows a secret:\n%s", Preview(report))
	}
}

func TestAddLeavesEachEntryInItsFile(t *testing.T) {
	first, second := editorOf(t, "# mine\n"), editorOf(t, "")
	add(t, second, newEntry("other"), newEntry("old"))
	both := kubeconfig.Editor{Env: listOf(first.Path, second.Path)}

	moved := newEntry("other")
	moved.Server, moved.Context = "https://moved.example.com", "alias"
	moved.User = "alias"
	add(t, both, newEntry("new"), moved)
	one, two := load(t, first), load(t, second)
	if one.CurrentContext != "alias" || len(one.Clusters) != 1 || one.AuthInfos["new"] == nil {
		t.Errorf("the first file holds:\n%s", check.ReadFile(t, first.Path))
	}
	if two.CurrentContext != "old" || two.Clusters["other"].Server != moved.Server || two.Contexts["alias"] == nil || len(two.Clusters) != 2 {
		t.Errorf("the second file holds:\n%s", check.ReadFile(t, second.Path))
	}
}

func TestATunnelKeepsItsPortUntilItIsDropped(t *testing.T) {
	e := editorOf(t, "")
	portOf := func(name string) string { return load(t, e).Clusters[name].ProxyURL }
	add(t, e, withBastion(newEntry("a")))
	add(t, e, withBastion(newEntry("b")))
	port := portOf("b")
	add(t, e, replacing(newEntry("a")))
	add(t, e, withBastion(newEntry("b")))
	add(t, e, newEntry("b"))
	if portOf("a") != "" || portOf("b") != port || port != "http://127.0.0.1:20001" {
		t.Errorf("got %s", check.ReadFile(t, e.Path))
	}
}

func TestAddRefusesToBreakAnotherEntry(t *testing.T) {
	as := func(e Entry, context, user string) Entry {
		e.Context, e.User, e.userNamed = context, user, true
		return e
	}
	e := editorOf(t, userFile("{token: planted}"))
	add(t, e, as(newEntry("a"), "a", "dev"), withBastion(newEntry("b")))
	before := check.ReadFile(t, e.Path)
	for _, user := range []string{"u", "dev", "b"} {
		_, err := tryAdd(t, e, as(newEntry("c"), "c", user))
		check.Error(t, err, `the user "`+user+`" has credentials of its own, or other settings`)
		check.File(t, e.Path, before)
	}
}

func TestANewContextDoesNotChangeTheIdentityOfAnother(t *testing.T) {
	const (
		getToken = "eks, get-token, --cluster-name, u"
		context  = "contexts: [{name: old, context: {cluster: u, user: u}}]\n"
	)
	withEnv := func(user, name string) string {
		return strings.Replace(user, "]}}", "], env: [{name: "+name+", value: dev}]}}", 1)
	}
	for _, tt := range []struct {
		user, args string
		shared     bool
	}{
		{execUser("aws", getToken), "eks", true},
		{execUser("aws", getToken), "eks --profile default", false}, // the old one follows AWS_PROFILE
		{execUser("aws", getToken), "eks --profile admin", false},
		{withEnv(execUser("aws", getToken), "AWS_PROFILE"), "eks", false},
		{withEnv(execUser("aws", getToken), "AWS_SOME_NEW_SETTING"), "eks", false},
		{withEnv(execUser("aws", getToken), "HTTPS_PROXY"), "eks", false},
		{execUser("aws", getToken+", --profile, dev"), "eks --profile dev", true},
		{execUser("aws", getToken+", --profile, dev"), "eks --profile dev --role-arn arn:aws:iam::111122223333:role/admin", false},
		{execUser(self, getToken+", --role-arn, 'arn:aws:iam::111122223333:role/r'"), "eks --role-arn arn:aws:iam::111122223333:role/r --session-name admin", false},
		{execUser("aws-iam-authenticator", "token, -i, u"), "eks", false},
		{execUser("aws-vault", "exec, dev, --, aws, "+getToken), "eks", false},
		{strings.Replace(execUser("as-reader", getToken), "]}}", "], installHint: '"+execentry.InstallHint+"'}}", 1), "eks", false},
		{gcpUser(""), "gke --source gcloud", false},
		{execUser("gke-gcloud-auth-plugin", ""), "gke --source gcloud", true},
		{execUser("gke-gcloud-auth-plugin", ""), "gke --source gcloud --account dev@example.com", false},
		{execUser("gke-gcloud-auth-plugin", ""), "gke --source adc", false},
		{execUser("gke-gcloud-auth-plugin", ""), "gke --source gcloud --impersonate-service-account admin@example.com", false},
		{execUser(self, "gke, --account, dev@example.com"), "gke --account admin@example.com", false},
	} {
		e, added := editorOf(t, context+userFile(tt.user)), newEntry("u")
		inv, err := entry.Parse(execentry.Self, strings.Fields(strings.Replace(tt.args, "eks", "eks --cluster-name u", 1)), nil)
		check.NoError(t, err)
		added.inv, added.userNamed, added.replace = inv, true, true
		if _, err := tryAdd(t, e, added); (err == nil) != tt.shared {
			t.Errorf("%q over %s gave %v", tt.args, tt.user, err)
		} else if err != nil {
			check.Error(t, err, "another context needs")
			check.File(t, e.Path, context+userFile(tt.user))

			added.userNamed = false // as the remedy says
			before := load(t, e).AuthInfos["u"]
			add(t, e, added)
			if after := load(t, e); after.Contexts["u"].AuthInfo != "u-2" || !reflect.DeepEqual(after.AuthInfos["u"], before) {
				t.Errorf("%q over %s gave:\n%s", tt.args, tt.user, check.ReadFile(t, e.Path))
			}
			if again := add(t, e, added); len(again.Files) != 0 {
				t.Errorf("%q over %s: a second run wrote again", tt.args, tt.user)
			}
		}
	}
}

func TestTerraformBlock(t *testing.T) {
	e := withBastion(newEntry("a"))
	e.Context, e.inv.Env = "1:a/b", []string{"AWS_CONFIG_FILE=/x"}
	got, err := Terraform([]Entry{e}, TerraformOptions{Aliased: true}, lowestPort)
	const want = `provider "kubernetes" {
  alias                  = "_1_a_b"
  host                   = "https://a.example.com"
  cluster_ca_certificate = base64decode("Y2E=")
  proxy_url              = "http://127.0.0.1:20000"

  exec {
    api_version = "client.authentication.k8s.io/v1beta1"
    command     = "kube-cloud-auth"
    args        = ["eks", "--cluster-name", "a", "--bastion", "dev@bastion.example.com", "--server", "https://a.example.com", "--proxy-url", "http://127.0.0.1:20000"]
  }
}
`
	if err != nil || got != want {
		t.Errorf("got %v:\n%s", err, got)
	}
}

func TestTextStaysTextInHCL(t *testing.T) {
	for text, want := range map[string]string{
		`C:\a "b"`:     `"C:\\a \"b\""`,
		"${x} %{if y}": `"$${x} %%{if y}"`,
		"$${x} %%{y}":  `"\u0024$${x} \u0025%%{y}"`,
		"5% $x é\n":    `"5% $x é\u000a"`,
	} {
		if got := hclString(text); got != want {
			t.Errorf("%q gave %s, want %s", text, got, want)
		}
	}
}

func TestConcurrentAddsAreAllSaved(t *testing.T) {
	e := editorOf(t, "")
	var group sync.WaitGroup
	for i := range 12 {
		group.Go(func() {
			if _, err := tryAdd(t, e, withBastion(newEntry(fmt.Sprint("c", i)))); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	ports := map[string]bool{}
	for _, cluster := range load(t, e).Clusters {
		ports[cluster.ProxyURL] = true
	}
	if len(ports) != 12 {
		t.Errorf("got %s", check.ReadFile(t, e.Path))
	}
}

func TestARecordThatAddWroteInFormat1StillReverts(t *testing.T) {
	e := editorOf(t, fixture(t, "format1/added.yaml"))
	_, err := Revert(t.Context(), e, nil, true)
	check.NoError(t, err)
	check.File(t, e.Path, fixture(t, "format1/before-add.yaml"))
}

func TestAReportHidesThePasswordOfAServer(t *testing.T) {
	const cluster = "clusters: [{name: u, cluster: {server: 'https://dev:planted@u.example.com'}}]\n"
	for _, typed := range []Flags{{"cache": {"--cache", "none"}}, {"bastion": {"--bastion", "jump.example.com"}}} {
		e := editorOf(t, cluster+"contexts: [{name: u, context: {cluster: u, user: u}}]\n"+userFile(execUser(self, "eks, --cluster-name, u")))
		report, err := Writer{e, lowestPort}.Set(t.Context(), []string{"u"}, typed, Command{self, self})
		shown, _ := json.Marshal(report)
		if text := fmt.Sprint(err, string(shown), Preview(report)); strings.Contains(text, "planted") {
			t.Errorf("%v shows the password: %s", typed, text)
		}
		check.Contains(t, load(t, e).Clusters["u"].Server, "planted")
	}
}
