package lab_test

import (
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
)

// The other suites are only as good as the cluster, so it is
// checked here without the plugin.
func TestCluster(t *testing.T) {
	l := lab.New(t)
	cluster := l.StartCluster(t, lab.ClusterOptions{ExtraNames: []string{"api.example.com"}})
	cluster.Map("admin@example.com", lab.Admins)
	cluster.Map("guest@example.com")
	revoked := l.Cloud.AddAccessToken("admin@example.com")
	cluster.Revoke(revoked)

	for _, test := range []struct{ name, token, want string }{
		{"static admin", cluster.AdminToken, "namespace/default"},
		{"mapped to admins", l.Cloud.AddAccessToken("admin@example.com"), "namespace/default"},
		{"mapped to no group", l.Cloud.AddAccessToken("guest@example.com"), "Forbidden"},
		{"not mapped", l.Cloud.AddAccessToken("unmapped@example.com"), "You must be logged in"},
		{"revoked", revoked, "You must be logged in"},
		{"made up", "made-up", "You must be logged in"},
	} {
		t.Run(test.name, func(t *testing.T) {
			user := l.NewUser(t, "kubectl")
			user.WriteKubeconfig(cluster.Kubeconfig(nil))
			result := user.Run("kubectl", "get", "namespace/default", "-o", "name", "--token", test.token, "--tls-server-name", "api.example.com")
			if !strings.Contains(result.Stdout+result.Stderr, test.want) {
				t.Errorf("want %q, got %v", test.want, result)
			}
		})
	}

	t.Run("watch with no resource version", func(t *testing.T) {
		user := l.NewUser(t, "kubectl")
		user.WriteKubeconfig(cluster.Kubeconfig(nil))
		token := "--token=" + cluster.AdminToken
		user.MustRun("kubectl", token, "create", "configmap", "watched")
		user.MustRun("kubectl", token, "create", "namespace", "later")
		events := user.MustRun("kubectl", token, "get", "--raw", "/api/v1/namespaces/default/configmaps?watch=true&timeoutSeconds=5")
		if !strings.Contains(events, `"name":"watched"`) {
			t.Errorf("got %s", events)
		}
	})
}
