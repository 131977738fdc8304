// Package setup_test checks that what the kubeconfig commands write works in the
// real clients, against a real API server.
package setup_test

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/sshlab"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

const (
	devARN   = "arn:aws:iam::111122223333:user/dev"
	devEmail = "dev@example.com"
)

// A testEnv is one API server that both clouds know as "prod". In the region and
// at the endpoint that are called private, only a bastion can resolve its name.
type testEnv struct {
	*lab.Lab
	cluster *sshlab.PrivateCluster
	bastion *sshlab.Bastion
}

const (
	publicRegion  = "eu-west-1"
	privateRegion = "eu-north-1"
)

func TestSetUp(t *testing.T) {
	env := testEnv{Lab: lab.New(t), bastion: sshlab.Start(t, sshlab.Options{})}
	env.cluster = sshlab.StartPrivateCluster(t, env.Lab, lab.ClusterOptions{Name: "prod"})
	for region, server := range map[string]string{publicRegion: env.cluster.Server, privateRegion: env.cluster.PrivateServer} {
		env.Cloud.AddEKSCluster(fakecloud.EKSCluster{ARN: "arn:aws:eks:" + region + ":111122223333:cluster/prod", Endpoint: server, CAPEM: env.cluster.CAData})
	}
	env.Cloud.AddGKECluster(fakecloud.GKECluster{
		Project: "acme", Location: "europe-west1", Name: "prod",
		PublicEndpoint: env.cluster.Address, PrivateEndpoint: env.cluster.PrivateAddress, CAPEM: env.cluster.CAData,
	})
	env.cluster.Map(devARN, lab.Admins)
	env.cluster.Map(devEmail, lab.Admins)

	t.Run("add then kubectl", env.addThenKubectl)
	t.Run("a read-only context follows the advice", env.readOnlyFollowsAdvice)
	t.Run("a forwarded port", env.forwardedPort)
	t.Run("a client that sends no cluster info", env.noClusterInfo)
	t.Run("add all, then remove", env.addAllThenRemove)
	t.Run("convert behind a wrapper", env.convertWrapped)
	t.Run("the program is not on PATH", env.notOnPath)
	t.Run("the Terraform block applies", env.terraformApplies)
	t.Run("text stays text in Terraform", env.terraformQuoting)
	t.Run("convert what the AWS CLI wrote", env.convertAWS)
	t.Run("convert what gcloud wrote", env.convertGcloud)
}

func wantEqual(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

// newUser has the AWS profile dev and Google logins for gcloud and for Terraform.
func (env testEnv) newUser(t *testing.T, tools ...string) *lab.User {
	u := env.NewUser(t, tools...)
	u.WriteFile(".aws/credentials", "[dev]\n"+env.Cloud.AddUser(devARN).INI())
	check.NoError(t, env.Cloud.AddGoogleUser(devEmail).WriteGcloud(filepath.Join(u.Home, ".config/gcloud"), "default"))
	u.WriteFile(".config/gcloud/application_default_credentials.json", string(env.Cloud.AddGoogleUser(devEmail).JSON()))
	t.Cleanup(func() { u.Run(lab.Plugin, "tunnel", "stop", "--all") })
	return u
}

type route struct {
	name, principal string
	args            []string
}

func (env testEnv) routes() []route {
	eks := strings.Fields("kubeconfig add eks --name prod --profile dev --region")
	gke := strings.Fields("kubeconfig add gke --name prod --location europe-west1 --project acme")
	return []route{
		{"eks", devARN, slices.Concat(eks, []string{publicRegion})},
		{"gke", devEmail, gke},
		{"eks-bastion", devARN, slices.Concat(eks, []string{privateRegion}, env.bastion.Flags())},
		{"gke-bastion", devEmail, slices.Concat(gke, []string{"--internal-ip"}, env.bastion.Flags())},
	}
}

func (env testEnv) addThenKubectl(t *testing.T) {
	for _, r := range env.routes() {
		t.Run(r.name, func(t *testing.T) {
			u := env.newUser(t, "kubectl")
			connections := env.bastion.Connections()
			u.MustRun(lab.Plugin, r.args...)
			wantEqual(t, u.WhoAmI(), r.principal)
			if used := env.bastion.Connections() > connections; used != strings.HasSuffix(r.name, "bastion") {
				t.Errorf("the bastion was used: %v", used)
			}
			// With the tunnel up, its port is no longer free, and must stay the same.
			if out := u.MustRun(lab.Plugin, r.args...); !strings.Contains(out, "up to date") {
				t.Errorf("a second run said:\n%s", out)
			}
		})
	}
}

// The certificate does not name 127.0.0.2.
func (env testEnv) forwardedPort(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.2:0")
	check.NoError(t, err)
	defer listener.Close()
	go forward(listener, env.cluster.Address)

	u := env.newUser(t, "kubectl")
	u.Setenv("NO_PROXY=127.0.0.2")
	u.MustRun(lab.Plugin, "kubeconfig", "add", "eks", "prod", "--profile", "dev", "--region", privateRegion, "--server", "https://"+listener.Addr().String())
	wantEqual(t, u.WhoAmI(), devARN)
	u.MustRun("kubectl", "config", "set-cluster", u.MustRun("kubectl", "config", "current-context"), "--tls-server-name=")
	check.Contains(t, u.Run("kubectl", "auth", "whoami").Stderr, "x509")
}

func forward(listener net.Listener, address string) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer client.Close()
			if server, err := net.Dial("tcp", address); err == nil {
				go func() { _, _ = io.Copy(server, client); _ = server.Close() }()
				_, _ = io.Copy(client, server)
			}
		}()
	}
}

func (env testEnv) noClusterInfo(t *testing.T) {
	u := env.newUser(t, "kubectl")
	u.MustRun(lab.Plugin, env.routes()[2].args...)
	u.WriteFile(".kube/config", strings.Replace(kubeconfigOf(t, u), "provideClusterInfo: true", "provideClusterInfo: false", 1))
	wantEqual(t, u.WhoAmI(), devARN)
}

func (env testEnv) addAllThenRemove(t *testing.T) {
	u := env.newUser(t, "kubectl")
	addAll := strings.Fields("kubeconfig add eks --all --profile dev --region all --alias {{.Name}}-{{.Region}}")
	u.MustRun(lab.Plugin, addAll...)
	u.MustRun(lab.Plugin, "kubeconfig", "add", "gke", "--all", "--project", "all", "--alias", "{{.Name}}-{{.Project}}")
	u.MustRun("kubectl", "config", "rename-context", "prod-"+publicRegion, "mine")
	check.Contains(t, u.MustRun(lab.Plugin, addAll...), "0 added, 0 changed, 2 unchanged")
	wantEqual(t, u.WhoAmI("--context", "mine"), devARN)
	wantEqual(t, u.WhoAmI("--context", "prod-acme"), devEmail)
	bearer := u.MustRun(lab.Plugin, "token", "--context", "mine", "--token-only")
	wantEqual(t, u.WhoAmI("--context", "prod-acme", "--token", bearer), devARN)

	u.MustRun(lab.Plugin, "kubeconfig", "remove", "mine", "prod-"+privateRegion)
	wantEqual(t, u.MustRun("kubectl", "config", "get-contexts", "--output=name"), "prod-acme")
}

func (env testEnv) notOnPath(t *testing.T) {
	u := env.newUser(t, "kubectl")
	u.MustRun(lab.Plugin, env.routes()[0].args...)
	check.NoError(t, os.Remove(filepath.Join(u.Bin, lab.Plugin)))
	defer u.Install(lab.Plugin, lab.Binary(t))
	if r := u.Run("kubectl", "auth", "whoami"); r.Code == 0 || !strings.Contains(r.Stderr, "Install kube-cloud-auth") {
		t.Errorf("want the install hint; got %v", r)
	}
	u.MustRun(lab.Binary(t), env.routes()[0].args...)
	wantEqual(t, u.WhoAmI(), devARN)
}

const configMap = `
resource "kubernetes_config_map_v1" "it" {
  metadata {
    name = %q
  }
}
`

func (env testEnv) apply(t *testing.T, u *lab.User, tool, name, block string) {
	t.Helper()
	u.WriteFile("main.tf", block+"\n"+fmt.Sprintf(configMap, name))
	u.MustRun(tool, "fmt", "-check")
	u.MustRun(tool, "apply", "-auto-approve")
	wantEqual(t, u.MustRun("kubectl", "get", "configmap", name, "--output=name", "--server", env.cluster.Server,
		"--certificate-authority", env.cluster.CAFile, "--token", env.cluster.AdminToken), "configmap/"+name)
}

func (env testEnv) terraformApplies(t *testing.T) {
	for i, r := range env.routes() {
		tool := []string{"terraform", "tofu", "tofu", "terraform"}[i]
		t.Run(r.name, func(t *testing.T) {
			u := env.newUser(t, tool, "kubectl")
			env.apply(t, u, tool, r.name, u.MustRun(lab.Plugin, slices.Concat(r.args, []string{"-o", "terraform"})...))
		})
	}
}

// The sign-in works only if Terraform hands the program's name back unchanged.
func (env testEnv) terraformQuoting(t *testing.T) {
	u := env.newUser(t, "terraform", "kubectl")
	const name = `${a} %{b} $${c} %%{d} $$${e} "f" \n é`
	u.Install(name, lab.Binary(t))
	block := u.MustRun(lab.Plugin, slices.Concat(env.routes()[0].args, []string{"-o", "terraform", "--command", name})...)
	env.apply(t, u, "terraform", "quoted", block)
}
