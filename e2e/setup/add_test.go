// Package setup_test checks that what the kubeconfig commands write works in the
// real clients, against a real API server.
package setup_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/sshlab"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

const (
	devARN   = "arn:aws:iam::111122223333:user/dev"
	devEmail = "dev@example.com"
)

// A world is one API server that both clouds know as "prod". In the region and
// at the endpoint that are called private, only a bastion can resolve its name.
type world struct {
	*lab.Lab
	cluster *sshlab.PrivateCluster
	bastion *sshlab.Bastion
}

const (
	publicRegion  = "eu-west-1"
	privateRegion = "eu-north-1"
)

func TestSetUp(t *testing.T) {
	w := world{Lab: lab.New(t), bastion: sshlab.Start(t, sshlab.Options{})}
	w.cluster = sshlab.StartPrivateCluster(t, w.Lab, lab.ClusterOptions{Name: "prod"})
	for region, server := range map[string]string{publicRegion: w.cluster.Server, privateRegion: w.cluster.PrivateServer} {
		w.Cloud.AddEKSCluster(fakecloud.EKSCluster{ARN: "arn:aws:eks:" + region + ":111122223333:cluster/prod", Endpoint: server, CAPEM: w.cluster.CAData})
	}
	w.Cloud.AddGKECluster(fakecloud.GKECluster{
		Project: "acme", Location: "europe-west1", Name: "prod",
		PublicEndpoint: w.cluster.Address, PrivateEndpoint: w.cluster.PrivateAddress, CAPEM: w.cluster.CAData,
	})
	w.cluster.Map(devARN, lab.Admins)
	w.cluster.Map(devEmail, lab.Admins)

	t.Run("add then kubectl", w.addThenKubectl)
	t.Run("the program is not on PATH", w.notOnPath)
	t.Run("the Terraform block applies", w.terraformApplies)
	t.Run("text stays text in Terraform", w.terraformQuoting)
	t.Run("convert what the AWS CLI wrote", w.convertAWS)
	t.Run("convert what gcloud wrote", w.convertGcloud)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantEqual(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

// newUser has the AWS profile dev and a gcloud login.
func (w world) newUser(t *testing.T, tools ...string) *lab.User {
	u := w.NewUser(t, tools...)
	u.WriteFile(".aws/credentials", "[dev]\n"+w.Cloud.AddUser(devARN).INI())
	check(t, w.Cloud.AddGoogleUser(devEmail).WriteGcloud(filepath.Join(u.Home, ".config/gcloud"), "default"))
	t.Cleanup(func() { u.Run(lab.Plugin, "tunnel", "stop", "--all") })
	return u
}

type route struct {
	name, principal string
	args            []string
}

func (w world) routes() []route {
	eks := strings.Fields("kubeconfig add eks --name prod --profile dev --region")
	gke := strings.Fields("kubeconfig add gke --name prod --location europe-west1 --project acme")
	return []route{
		{"eks", devARN, slices.Concat(eks, []string{publicRegion})},
		{"gke", devEmail, gke},
		{"eks-bastion", devARN, slices.Concat(eks, []string{privateRegion}, w.bastion.Flags())},
		{"gke-bastion", devEmail, slices.Concat(gke, []string{"--internal-ip"}, w.bastion.Flags())},
	}
}

func (w world) addThenKubectl(t *testing.T) {
	for _, r := range w.routes() {
		t.Run(r.name, func(t *testing.T) {
			u := w.newUser(t, "kubectl")
			connections := w.bastion.Connections()
			u.MustRun(lab.Plugin, r.args...)
			wantEqual(t, u.WhoAmI(), r.principal)
			if used := w.bastion.Connections() > connections; used != strings.HasSuffix(r.name, "bastion") {
				t.Errorf("the bastion was used: %v", used)
			}
			// With the tunnel up, its port is no longer free, and must stay the same.
			if out := u.MustRun(lab.Plugin, r.args...); !strings.Contains(out, "up to date") {
				t.Errorf("a second run said:\n%s", out)
			}
		})
	}
}

func (w world) notOnPath(t *testing.T) {
	u := w.newUser(t, "kubectl")
	u.MustRun(lab.Plugin, w.routes()[0].args...)
	check(t, os.Remove(filepath.Join(u.Bin, lab.Plugin)))
	defer u.Install(lab.Plugin, lab.Binary(t))
	if r := u.Run("kubectl", "auth", "whoami"); r.Code == 0 || !strings.Contains(r.Stderr, "Install kube-cloud-auth") {
		t.Errorf("want the install hint; got %v", r)
	}
	u.MustRun(lab.Binary(t), w.routes()[0].args...)
	wantEqual(t, u.WhoAmI(), devARN)
}

const configMap = `
resource "kubernetes_config_map_v1" "it" {
  metadata {
    name = %q
  }
}
`

func (w world) apply(t *testing.T, u *lab.User, tool, name, block string) {
	t.Helper()
	u.WriteFile("main.tf", block+"\n"+fmt.Sprintf(configMap, name))
	u.MustRun(tool, "fmt", "-check")
	u.MustRun(tool, "apply", "-auto-approve")
	wantEqual(t, u.MustRun("kubectl", "get", "configmap", name, "--output=name", "--server", w.cluster.Server,
		"--certificate-authority", w.cluster.CAFile, "--token", w.cluster.AdminToken), "configmap/"+name)
}

func (w world) terraformApplies(t *testing.T) {
	for i, r := range w.routes() {
		tool := []string{"terraform", "tofu", "tofu", "terraform"}[i]
		t.Run(r.name, func(t *testing.T) {
			u := w.newUser(t, tool, "kubectl")
			w.apply(t, u, tool, r.name, u.MustRun(lab.Plugin, slices.Concat(r.args, []string{"-o", "terraform"})...))
		})
	}
}

// The sign-in works only if Terraform hands the program's name back unchanged.
func (w world) terraformQuoting(t *testing.T) {
	u := w.newUser(t, "terraform", "kubectl")
	const name = `${a} %{b} $${c} %%{d} $$${e} "f" \n é`
	u.Install(name, lab.Binary(t))
	block := u.MustRun(lab.Plugin, slices.Concat(w.routes()[0].args, []string{"-o", "terraform", "--command", name})...)
	w.apply(t, u, "terraform", "quoted", block)
}
