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

// A world is one real cluster, "prod", which EKS lists beside "staging".
type world struct {
	*lab.Lab
	cluster *sshlab.PrivateCluster
	dev     fakecloud.Credentials // an administrator of the cluster
}

func newWorld(t *testing.T) *world {
	w := &world{Lab: lab.New(t)}
	w.cluster = sshlab.StartPrivateCluster(t, w.Lab, lab.ClusterOptions{Name: "prod"})
	w.Cloud.AddEKSCluster(fakecloud.EKSCluster{ARN: clusterARN + "prod", Endpoint: w.cluster.Server, CAPEM: w.cluster.CAData})
	w.Cloud.AddEKSCluster(fakecloud.EKSCluster{ARN: clusterARN + "staging"})
	w.dev = w.addUser("dev")
	w.cluster.Map(w.dev.ARN, lab.Admins)
	return w
}

func (w *world) addUser(name string) fakecloud.Credentials {
	return w.Cloud.AddUser("arn:aws:iam::" + account + ":user/" + name)
}

func eksEntry(cluster string, more ...string) *clientcmdapi.ExecConfig {
	return lab.Exec(append([]string{"eks", "--cluster-name", cluster, "--region", "eu-west-1"}, more...)...)
}

// A patient is a user who runs doctor, and kubectl to confirm what it says.
type patient struct {
	*lab.User
	t *testing.T
	w *world
}

func (w *world) patient(t *testing.T, config *clientcmdapi.Config, env ...string) patient {
	user := w.NewUser(t, "kubectl")
	user.Setenv(env...)
	user.WriteKubeconfig(config)
	return patient{user, t, w}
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

func (p patient) doctor(args ...string) report {
	p.t.Helper()
	result := p.Run(lab.Plugin, append(append([]string{"doctor"}, args...), "-o", "json")...)
	r := report{raw: result.Stdout}
	if err := json.Unmarshal([]byte(result.Stdout), &r); err != nil || r.ExitCode != result.Code || result.Stderr != "" {
		p.t.Fatalf("%v: %v", err, result)
	}
	for _, secret := range append(p.w.Cloud.Secrets(), p.w.cluster.AdminToken) {
		if strings.Contains(r.raw, secret) {
			p.t.Errorf("the report holds a secret: %s", r.raw)
		}
	}
	return r
}

// wantHealthy requires that doctor and kubectl both sign in as name.
func (p patient) wantHealthy(name string, args ...string) report {
	p.t.Helper()
	r := p.doctor(args...)
	if r.ExitCode != 0 || r.Principal != name || r.User.Username != name || p.WhoAmI() != name {
		p.t.Fatalf("want %s: %s", name, r.raw)
	}
	return r
}

// wantCause requires that kubectl fails, and that doctor stops at the named step
// with the code, and with each of texts in its cause or remedy.
func (p patient) wantCause(name string, code int, texts ...string) step {
	p.t.Helper()
	if result := p.Run("kubectl", "auth", "can-i", "list", "pods", "--request-timeout=60s"); result.Code == 0 {
		p.t.Errorf("the fault is not real, since kubectl works: %v", result)
	}
	return p.wantFailure(p.doctor(), name, code, texts...)
}

func (p patient) wantFailure(r report, name string, code int, texts ...string) step {
	p.t.Helper()
	last := r.Steps[len(r.Steps)-1]
	if last.Name != name || last.Status != "failed" || last.Remedy == "" || r.ExitCode != code {
		p.t.Fatalf("want step %s to fail with code %d and a remedy: %s", name, code, r.raw)
	}
	for _, text := range texts {
		if !strings.Contains(last.Summary+"\n"+last.Remedy, text) {
			p.t.Errorf("no %q in: %s\nhint: %s", text, last.Summary, last.Remedy)
		}
	}
	p.t.Logf("%s\nhint: %s", last.Summary, last.Remedy)
	return last
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
