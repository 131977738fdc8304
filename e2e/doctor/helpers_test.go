package doctor_test

import (
	"encoding/json"
	"strings"
	"testing"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/sshlab"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

const (
	account    = "111122223333"
	clusterARN = "arn:aws:eks:eu-west-1:" + account + ":cluster/"
)

// A testEnv is one real cluster, "prod", which EKS lists beside "staging".
type testEnv struct {
	*lab.Lab
	cluster *sshlab.PrivateCluster
	dev     fakecloud.Credentials // an administrator of the cluster
}

func newTestEnv(t *testing.T) *testEnv {
	e := &testEnv{Lab: lab.New(t)}
	e.cluster = sshlab.StartPrivateCluster(t, e.Lab, lab.ClusterOptions{Name: "prod"})
	e.Cloud.AddEKSCluster(fakecloud.EKSCluster{ARN: clusterARN + "prod", Endpoint: e.cluster.Server, CAPEM: e.cluster.CAData})
	e.Cloud.AddEKSCluster(fakecloud.EKSCluster{ARN: clusterARN + "staging"})
	e.dev = e.addUser("dev")
	e.cluster.Map(e.dev.ARN, lab.Admins)
	return e
}

func (e *testEnv) addUser(name string) fakecloud.Credentials {
	return e.Cloud.AddUser("arn:aws:iam::" + account + ":user/" + name)
}

func eksEntry(cluster string, more ...string) *clientcmdapi.ExecConfig {
	return lab.Exec(append([]string{"eks", "--cluster-name", cluster, "--region", "eu-west-1"}, more...)...)
}

// A testUser runs doctor, and runs kubectl to confirm the diagnosis.
type testUser struct {
	*lab.User
	t *testing.T
	e *testEnv
}

func (e *testEnv) newUser(t *testing.T, config *clientcmdapi.Config, env ...string) testUser {
	user := e.NewUser(t, "kubectl")
	user.Setenv(env...)
	user.WriteKubeconfig(config)
	return testUser{user, t, e}
}

type step struct {
	Name, Status, Summary, Remedy string
	Notes                         []string
}

type report struct {
	ExitCode  int
	Principal string
	Steps     []step
	User      struct {
		Username string
		Groups   []string
	}

	raw string
}

func (u testUser) doctor(args ...string) report {
	u.t.Helper()
	result := u.Run(lab.Plugin, append(append([]string{"doctor"}, args...), "-o", "json")...)
	r := report{raw: result.Stdout}
	if err := json.Unmarshal([]byte(result.Stdout), &r); err != nil || r.ExitCode != result.Code || result.Stderr != "" {
		u.t.Fatalf("%v: %v", err, result)
	}
	for _, secret := range append(u.e.Cloud.Secrets(), u.e.cluster.AdminToken) {
		if strings.Contains(r.raw, secret) {
			u.t.Errorf("the report contains a secret: %s", r.raw)
		}
	}
	return r
}

// wantHealthy requires that doctor and kubectl both sign in as name.
func (u testUser) wantHealthy(name string, args ...string) report {
	u.t.Helper()
	r := u.doctor(args...)
	if r.ExitCode != 0 || r.Principal != name || r.User.Username != name || u.WhoAmI() != name {
		u.t.Fatalf("want %s: %s", name, r.raw)
	}
	return r
}

// wantCause requires that kubectl fails, and that doctor stops at the named step
// with the code, and with each of texts in its cause or remedy.
func (u testUser) wantCause(name string, code int, texts ...string) step {
	u.t.Helper()
	if result := u.Run("kubectl", "auth", "can-i", "list", "pods", "--request-timeout=60s"); result.Code == 0 {
		u.t.Errorf("kubectl should have failed: %v", result)
	}
	return u.wantFailure(u.doctor(), name, code, texts...)
}

func (u testUser) wantFailure(r report, name string, code int, texts ...string) step {
	u.t.Helper()
	last := r.Steps[len(r.Steps)-1]
	if last.Name != name || last.Status != "failed" || last.Remedy == "" || r.ExitCode != code {
		u.t.Fatalf("want step %s to fail with code %d and a remedy: %s", name, code, r.raw)
	}
	for _, text := range texts {
		if !strings.Contains(last.Summary+"\n"+last.Remedy, text) {
			u.t.Errorf("no %q in: %s\nhint: %s", text, last.Summary, last.Remedy)
		}
	}
	u.t.Logf("%s\nhint: %s", last.Summary, last.Remedy)
	return last
}
