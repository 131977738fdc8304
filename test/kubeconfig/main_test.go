// Package kubeconfig_test runs the kubeconfig commands of the real binary.
package kubeconfig_test

import (
	"os"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

func TestMain(m *testing.M) { clitest.Main(m) }

const (
	devARN   = "arn:aws:iam::111122223333:user/dev"
	prodARN  = "arn:aws:eks:eu-west-1:111122223333:cluster/prod"
	devEmail = "dev@example.com"
	prodGKE  = "gke_acme_europe-west1_prod"
	config   = ".kube/config"
)

// awsUser has the profiles dev and default, and the cluster prod.
func awsUser(t *testing.T) *clitest.User {
	t.Parallel()
	u := clitest.New(t)
	u.Write(".aws/credentials", "[dev]\n"+u.Cloud.AddUser(devARN).INI()+
		"\n[default]\n"+u.Cloud.AddUser("arn:aws:iam::111122223333:user/default").INI())
	u.Setenv("AWS_PROFILE=dev", "AWS_REGION=eu-west-1")
	u.Cloud.AddEKSCluster(fakecloud.EKSCluster{ARN: prodARN})
	return u
}

// googleUser has a gcloud login in a directory of its own, and the cluster prod.
func googleUser(t *testing.T) *clitest.User {
	t.Parallel()
	u := clitest.New(t)
	u.Setenv("CLOUDSDK_CONFIG=" + u.Path("gcloud"))
	check.NoError(t, u.Cloud.AddGoogleUser(devEmail).WriteGcloud(u.Path("gcloud"), "default"))
	u.Cloud.AddGKECluster(fakecloud.GKECluster{
		Project: "acme", Location: "europe-west1", Name: "prod",
		PublicEndpoint: "192.0.2.1", PrivateEndpoint: "192.0.2.2", DNSEndpoint: "gke-1.europe-west1.gke.goog",
	})
	return u
}

// kubeconfig runs a subcommand that has to succeed.
func kubeconfig(u *clitest.User, line string, more ...string) clitest.Result {
	u.T.Helper()
	r := u.Run(append(strings.Fields("kubeconfig "+line), more...)...)
	if r.Code != 0 {
		u.T.Fatalf("kubeconfig %s: %+v", line, r)
	}
	return r
}

func load(u *clitest.User) *clientcmdapi.Config {
	u.T.Helper()
	loaded, err := clientcmd.LoadFromFile(u.Path(config))
	check.NoError(u.T, err)
	check.NoError(u.T, clientcmd.Validate(*loaded))
	return loaded
}

// runEntry runs the current context's exec entry as client-go would.
func runEntry(u *clitest.User) clitest.Result {
	u.T.Helper()
	return runContext(u, load(u).CurrentContext)
}

func runContext(u *clitest.User, context string) clitest.Result {
	u.T.Helper()
	loaded := load(u)
	if loaded.Contexts[context] == nil {
		u.T.Fatalf("there is no context %q", context)
	}
	exec := loaded.AuthInfos[loaded.Contexts[context].AuthInfo].Exec
	client := u.With(clitest.ExecInfo("v1beta1"))
	for _, variable := range exec.Env {
		client = client.With(variable.Name + "=" + variable.Value)
	}
	client.Program = exec.Command
	return client.Run(exec.Args...)
}

// argsOf returns the arguments of a context's entry, as one line.
func argsOf(u *clitest.User, context string) string {
	u.T.Helper()
	loaded := load(u)
	return strings.Join(loaded.AuthInfos[loaded.Contexts[context].AuthInfo].Exec.Args, " ")
}

func wantNoKubeconfig(u *clitest.User) {
	u.T.Helper()
	if _, err := os.Stat(u.Path(".kube")); err == nil {
		u.T.Error("~/.kube was created")
	}
}
