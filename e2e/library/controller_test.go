package library_test

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

// The child stores its environment and kubeconfig in a ConfigMap in its cluster.
const childScript = `
set -e
kubectl create configmap "child-$(kubectl auth whoami -o jsonpath='{.status.userInfo.username}' | tr -d :/ | tr A-Z a-z)" \
	--from-literal=env="$(env)" --from-file=kubeconfig="$KUBECONFIG" --dry-run=client -o yaml |
	kubectl apply --server-side --validate=false -f -
`

type tenant struct {
	name, clusterARN string
	cluster          *lab.Cluster
	keys             fakecloud.Credentials
	roleARN          string // may be empty
}

type controller struct {
	*lab.Daemon
	management     *lab.Cluster
	metricsAddress string
}

// startController runs the example as user, with no plugin on PATH and with a
// shell script as each tenant's command.
func startController(t *testing.T, user *lab.User, management *lab.Cluster, script string) controller {
	program := lab.Build(t, "examples/controller", "controller")
	check.NoError(t, os.Remove(filepath.Join(user.Bin, lab.Plugin)))
	kubeconfig := management.Kubeconfig(nil)
	kubeconfig.AuthInfos[management.Name].Token = management.AdminToken
	user.WriteKubeconfig(kubeconfig)

	c := controller{management: management, metricsAddress: fmt.Sprint("127.0.0.1:", lab.FreePort())}
	c.Daemon = lab.StartDaemon(t, user.Command(program, "--metrics-address="+c.metricsAddress, "--", "sh", "-c", script))
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(c.Log())
		}
	})
	return c
}

func (c controller) reconcile(t *testing.T, tn tenant) (logLine string) {
	data := map[string][]byte{
		"clusterARN":      []byte(tn.clusterARN),
		"accessKeyID":     []byte(tn.keys.AccessKeyID + "\n"),
		"secretAccessKey": []byte(tn.keys.SecretAccessKey + "\n"),
	}
	if tn.roleARN != "" {
		data["roleARN"] = []byte(tn.roleARN)
	}
	return c.reconcileSecret(t, tn.name, data)
}

// reconcileSecret applies a tenant's Secret, and returns the next line logged about it.
func (c controller) reconcileSecret(t *testing.T, name string, data map[string][]byte) (logLine string) {
	seen := len(c.Log())
	applySecret(t, c.management, name, data)
	c.WaitUntil(t, func() bool {
		for logLine = range strings.Lines(c.Log()[seen:]) {
			if strings.Contains(logLine, " name="+name+" ") && strings.HasSuffix(logLine, "\n") {
				return true
			}
		}
		return false
	})
	return logLine
}

func (c controller) mustReconcile(t *testing.T, tn tenant) {
	if line := c.reconcile(t, tn); !strings.Contains(line, "tenant is ready") {
		t.Fatal(line)
	}
}

func TestControllerKeepsTenantsApart(t *testing.T) {
	l := lab.New(t)
	// One name and one region, so that only the credentials tell the tokens apart.
	a, b := newTenant(t, l, "team-a", "111111111111"), newTenant(t, l, "team-b", "222222222222")
	management := a.cluster
	const podRole = "arn:aws:iam::999999999999:role/controller"
	own := l.Cloud.AddContainer(podRole)

	user := l.NewUser(t, "kubectl", "sh", "env", "tr")
	user.Setenv(own.Env()...)
	user.Setenv("CONTROLLER_PASSWORD=hunter2")
	controller := startController(t, user, management, childScript)

	t.Run("each cluster sees only its tenant", func(t *testing.T) {
		controller.mustReconcile(t, a)
		controller.mustReconcile(t, b)
		for tn, other := range map[tenant]tenant{a: b, b: a} {
			if got := configMap(t, tn.cluster, "tenant")["name"]; got != tn.name {
				t.Errorf("the cluster of %s was reconciled for %q", tn.name, got)
			}
			for _, review := range tn.cluster.Reviews() {
				if review.User != tn.keys.ARN || review.Err != nil {
					t.Errorf("the cluster of %s saw %s: %v", tn.name, review.User, review.Err)
				}
			}
			tn.checkChild(t, other.keys.SecretAccessKey, other.cluster.Server, own.AuthorizationToken, management.AdminToken, "hunter2")
		}
	})

	t.Run("another reconcile reuses the token", func(t *testing.T) {
		again := b
		again.name = "team-b-again"
		controller.mustReconcile(t, again)
		wantMisses(t, controller.metricsAddress, 2)
	})

	t.Run("new credentials take effect at once", func(t *testing.T) {
		b.keys = l.Cloud.AddUser("arn:aws:iam::222222222222:user/successor")
		b.cluster.Map(b.keys.ARN, lab.Admins)
		before := len(b.cluster.Reviews())
		controller.mustReconcile(t, b)
		for _, review := range b.cluster.Reviews()[before:] {
			if review.User != b.keys.ARN {
				t.Errorf("the cluster still saw %s", review.User)
			}
		}
		b.checkChild(t)
		wantMisses(t, controller.metricsAddress, 3)
	})

	t.Run("a tenant cannot name another's cluster", func(t *testing.T) {
		mistaken := tenant{name: "mistaken", clusterARN: a.clusterARN, keys: b.keys}
		before := len(a.cluster.Reviews())
		if line := controller.reconcile(t, mistaken); !strings.Contains(line, "terminal error") || !strings.Contains(line, "hint: ") {
			t.Errorf("the controller logged %s", line)
		}
		if got := a.cluster.Reviews()[before:]; len(got) > 0 {
			t.Errorf("the other's cluster saw %+v", got)
		}
	})

	t.Run("an empty Secret or value is an error", func(t *testing.T) {
		for name, data := range map[string]map[string][]byte{
			"empty":      {},
			"no-keys":    {"clusterARN": []byte(a.clusterARN)},
			"empty-keys": {"clusterARN": []byte(a.clusterARN), "accessKeyID": {}, "secretAccessKey": {}},
			"empty-role": {"clusterARN": []byte(a.clusterARN), "roleARN": {}},
			"in-gke":     {"clusterARN": []byte("projects/shop/locations/europe-west1/clusters/prod"), "roleARN": []byte(roleARN)},
		} {
			if line := controller.reconcileSecret(t, name, data); !strings.Contains(line, "terminal error") || !strings.Contains(line, "hint: ") {
				t.Errorf("%s: the controller logged %s", name, line)
			}
		}
		if n := l.Cloud.Count(fakecloud.ContainerCredentials); n > 0 {
			t.Errorf("the controller fetched its own credentials %d times", n)
		}
	})

	t.Run("a role is assumed once from the pod's identity", func(t *testing.T) {
		role := l.Cloud.AddRole(fakecloud.Role{ARN: "arn:aws:iam::222222222222:role/team-c", Trust: []string{podRole}, ExternalID: "default/team-c"})
		b.cluster.Map(role.ARN, lab.Admins)
		data := map[string][]byte{"clusterARN": []byte(b.clusterARN), "roleARN": []byte(role.ARN)}
		before, lookUps := len(b.cluster.Reviews()), l.Cloud.Count(fakecloud.EKSDescribeCluster)
		for i := range 3 {
			data["revision"] = fmt.Append(nil, i)
			if line := controller.reconcileSecret(t, "team-c", data); !strings.Contains(line, "tenant is ready") {
				t.Fatal(line)
			}
		}
		if got := b.cluster.Reviews()[before:]; len(got) == 0 || !strings.Contains(got[0].User, "role/team-c") {
			t.Errorf("the cluster saw %+v", got)
		}
		if sessions, lookUps := l.Cloud.Count(fakecloud.AssumeRole), l.Cloud.Count(fakecloud.EKSDescribeCluster)-lookUps; sessions != 1 || lookUps != 1 {
			t.Errorf("%d sessions and %d look-ups, want one of each", sessions, lookUps)
		}
		if line := controller.reconcileSecret(t, "borrower", data); !strings.Contains(line, "cannot assume role") {
			t.Errorf("for another tenant's role, the controller logged %s", line)
		}
	})

	for _, call := range l.Cloud.Calls(fakecloud.Any) {
		if call.Caller == own.ARN && call.Op != fakecloud.AssumeRole && call.Op != fakecloud.ContainerCredentials {
			t.Errorf("the controller used its own identity for %s", call.Op)
		}
	}
	for _, secret := range slices.Concat(l.Cloud.Secrets(), a.cluster.Tokens(), b.cluster.Tokens()) {
		if strings.Contains(controller.Log(), secret) {
			t.Error("the controller logged a secret")
		}
	}
}

// One run of the provider creates both ConfigMaps, with a pause between them.
const tenantConfig = `
variable "pause" {}

resource "kubernetes_config_map_v1" "early" {
  metadata { name = "early" }
  data = { order = "first" }
}

resource "terraform_data" "slow" {
  depends_on = [kubernetes_config_map_v1.early]
  provisioner "local-exec" {
    interpreter = ["sleep"]
    command     = var.pause
  }
}

resource "kubernetes_config_map_v1" "late" {
  depends_on = [terraform_data.slow]
  metadata { name = "late" }
  data = { order = "second" }
}
`

func TestControllersChildAppliesForLongerThanATokenLasts(t *testing.T) {
	l := lab.New(t)
	l.Cloud.SetSessionLifetime(tokenLife)
	tn := newTenant(t, l, "team-a", "111122223333")
	tn.roleARN = l.Cloud.AddRole(fakecloud.Role{ARN: roleARN, Trust: []string{tn.keys.ARN}}).ARN
	tn.cluster.Map(roleARN, lab.Admins)

	user := l.NewUser(t, "tofu", "sh", "sleep")
	user.WriteFile("main.tf", tenantConfig)
	script := fmt.Sprintf("TF_CLI_CONFIG_FILE=%[1]q/providers.tfrc tofu -chdir=%[1]q apply -auto-approve -var pause=%[2]v", user.Home, tokenLife.Seconds()+1)
	startController(t, user, tn.cluster, script).mustReconcile(t, tn)

	if early, late := configMap(t, tn.cluster, "early"), configMap(t, tn.cluster, "late"); early["order"] != "first" || late["order"] != "second" {
		t.Errorf("the ConfigMaps hold %v and %v", early, late)
	}
	if _, err := l.Cloud.Verify(tn.cluster.Reviews()[0].Token, tn.cluster.Name); err == nil {
		t.Error("the first token still works, so the apply did not outlast it")
	}
	if rejected := tn.cluster.Rejections(); len(rejected) > 0 {
		t.Errorf("expired tokens were sent: %+v", rejected)
	}
}

func newTenant(t *testing.T, l *lab.Lab, name, account string) tenant {
	tn := tenant{
		name:       name,
		clusterARN: "arn:aws:eks:eu-west-1:" + account + ":cluster/prod",
		cluster:    l.StartCluster(t, lab.ClusterOptions{Name: "prod"}),
		keys:       l.Cloud.AddUser("arn:aws:iam::" + account + ":user/" + name),
	}
	l.Cloud.AddEKSCluster(fakecloud.EKSCluster{ARN: tn.clusterARN, Endpoint: tn.cluster.Server, CAPEM: tn.cluster.CAData})
	tn.cluster.Map(tn.keys.ARN, lab.Admins)
	return tn
}

func applySecret(t *testing.T, management *lab.Cluster, name string, values map[string][]byte) {
	data, err := json.Marshal(values)
	check.NoError(t, err)
	const manifest = `{"apiVersion": "v1", "kind": "Secret", "type": "example.com/eks-tenant", "metadata": {"name": %q}, "data": %s}`
	check.NoError(t, restClient(t, management.Admin()).Patch(types.ApplyPatchType).
		AbsPath("/api/v1/namespaces/default/secrets", name).Param("fieldManager", "test").
		Body(fmt.Appendf(nil, manifest, name, data)).Do(t.Context()).Error())
}

// checkChild checks that a child signed in as the tenant, and what it was given.
func (tn tenant) checkChild(t *testing.T, forbidden ...string) {
	t.Helper()
	report := configMap(t, tn.cluster, "child-"+strings.NewReplacer(":", "", "/", "").Replace(tn.keys.ARN))
	if report == nil {
		t.Fatalf("no child signed in as %s", tn.keys.ARN)
	}
	env := map[string]string{}
	for variable := range strings.SplitSeq(report["env"], "\n") {
		name, value, _ := strings.Cut(variable, "=")
		env[name] = value
	}
	maps.DeleteFunc(env, func(name, _ string) bool { return slices.Contains([]string{"PWD", "SHLVL", "_"}, name) }) // the shell's own
	want := []string{"AWS_EC2_METADATA_DISABLED", "HOME", "KUBECONFIG", "KUBE_CONFIG_PATH", "PATH", "TENANT"}
	if got := slices.Sorted(maps.Keys(env)); !slices.Equal(got, want) {
		t.Errorf("the child of %s had the variables %q, want %q", tn.name, got, want)
	}
	for _, text := range append(forbidden, tn.keys.SecretAccessKey) {
		if strings.Contains(report["env"]+report["kubeconfig"], text) {
			t.Errorf("the child of %s was given %q", tn.name, text)
		}
	}
	for _, path := range []string{env["HOME"], env["KUBECONFIG"]} {
		if _, err := os.Stat(path); !os.IsNotExist(err) {
			t.Errorf("%s was left behind: %v", path, err)
		}
	}
}

func wantMisses(t *testing.T, address string, want int) {
	t.Helper()
	resp, err := http.Get("http://" + address + "/metrics")
	check.NoError(t, err)
	defer resp.Body.Close()
	metrics, err := io.ReadAll(resp.Body)
	check.NoError(t, err)
	_, rest, _ := strings.Cut(string(metrics), `cluster_token_events_total{kind="miss"} `)
	if got, _, _ := strings.Cut(rest, "\n"); got != fmt.Sprint(want) {
		t.Errorf("the controller counts %q misses, want %d", got, want)
	}
}
