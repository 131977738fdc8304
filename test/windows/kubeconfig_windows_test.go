package windows_test

import (
	"os"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

func TestAddedEntrySignsInAndKeepsLineEndings(t *testing.T) {
	const arn = "arn:aws:eks:eu-west-1:111122223333:cluster/" + clitest.Cluster
	const original = "# my clusters\r\napiVersion: v1\r\nkind: Config\r\n"
	u := newUser(t)
	u.Write(".aws/credentials", "[default]\n"+u.AddUser(devARN).INI())
	u.AddEKSCluster(fakecloud.EKSCluster{ARN: arn})
	path := u.Write(".kube/config", original)

	mustRun(u, "kubeconfig", "add", "eks", clitest.Cluster, "--region", "eu-west-1")

	text, err := os.ReadFile(path)
	check.NoError(t, err)
	if !strings.HasPrefix(string(text), original) || strings.Count(string(text), "\n") != strings.Count(string(text), "\r\n") {
		t.Errorf("the text or its line endings changed: %q", text)
	}
	config, err := clientcmd.Load(text)
	check.NoError(t, err)
	entry := config.AuthInfos[config.Contexts[arn].AuthInfo].Exec
	u.Program = entry.Command
	u.WantPrincipal(u.Run(entry.Args...), devARN)
}
