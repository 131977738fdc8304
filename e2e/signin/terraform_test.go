package signin_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
)

func TestTerraformAndHelm(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	cluster := l.StartCluster(t, lab.ClusterOptions{})

	for _, tool := range []string{"terraform", "tofu"} {
		t.Run(tool+" with no exec block is anonymous", func(t *testing.T) {
			user, _ := newAdmin(t, l, cluster, awsRole, tool)
			writeModule(t, user, cluster, "anonymous")
			result := user.Run(tool, "-chdir=infra", "apply", "-auto-approve")
			if result.Code == 0 || !strings.Contains(result.Stderr, "system:anonymous") {
				t.Errorf("want system:anonymous to be denied, got %v", result)
			}
		})

		for cloud, logIn := range bothClouds {
			t.Run(tool+" on "+cloud, func(t *testing.T) {
				user, id := newAdmin(t, l, cluster, logIn, tool, "helm", "kubectl")
				name := tool + "-" + cloud
				writeModule(t, user, cluster, name)
				args, _ := json.Marshal(id.args)
				user.Setenv("TF_VAR_plugin_args=" + string(args))

				user.MustRun(tool, "-chdir=infra", "apply", "-auto-approve")
				wantGreeting(t, user, name, "hello from "+name)
				wantNoTokenInState(t, user, lastToken(cluster))

				user.MustRun("helm", "install", name+"-copy", "./chart", "--set", "source="+name)
				wantGreeting(t, user, name+"-copy", "hello from "+name)

				user.MustRun(tool, "-chdir=infra", "destroy", "-auto-approve")
				wantGreeting(t, user, name, "")

				// These tools run the plugin many times, which must not look like a 401.
				wantMints(t, id, 1)
			})
		}
	}
}

func writeModule(t *testing.T, user *lab.User, cluster *lab.Cluster, configMap string) {
	t.Helper()
	if err := os.CopyFS(user.Home, os.DirFS("testdata")); err != nil {
		t.Fatal(err)
	}
	user.Setenv("TF_VAR_server="+cluster.Server, "TF_VAR_ca_file="+cluster.CAFile, "TF_VAR_name="+configMap)
}

// wantGreeting takes "" for a ConfigMap that must not exist.
func wantGreeting(t *testing.T, user *lab.User, configMap, want string) {
	t.Helper()
	got := user.MustRun("kubectl", "get", "configmap", configMap, "--ignore-not-found", "--output=jsonpath={.data.greeting}")
	if got != want {
		t.Errorf("ConfigMap %s holds %q, want %q", configMap, got, want)
	}
}

func wantNoTokenInState(t *testing.T, user *lab.User, token string) {
	t.Helper()
	state, err := os.ReadFile(filepath.Join(user.Home, "infra/terraform.tfstate"))
	if err != nil {
		t.Fatal(err)
	}
	if strings.Contains(string(state), token) {
		t.Error("the state holds the token")
	}
}
