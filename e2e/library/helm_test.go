package library_test

import (
	"debug/buildinfo"
	"os"
	"path/filepath"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/sshlab"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

func TestModulePinnedLikeTheHelmProvider(t *testing.T) {
	l := lab.New(t)
	program := lab.Build(t, "e2e/library/testdata/helm-provider", "helm-provider")
	cluster := sshlab.StartPrivateCluster(t, l, lab.ClusterOptions{Name: "prod"})
	chart, err := filepath.Abs("testdata/chart")
	check.NoError(t, err)

	t.Run("keeps its versions", func(t *testing.T) {
		info, err := buildinfo.ReadFile(program)
		check.NoError(t, err)
		linked := map[string]string{}
		for _, module := range info.Deps {
			linked[module.Path] = module.Version
		}
		for path, want := range map[string]string{
			"helm.sh/helm/v3": "v3.18.6", "k8s.io/client-go": "v0.33.3", "k8s.io/apimachinery": "v0.33.3", "k8s.io/api": "v0.33.3",
		} {
			if linked[path] != want {
				t.Errorf("it links %s %s, want %s", path, linked[path], want)
			}
		}
	})

	// install runs the program as a user whose exec entry has args and a bastion.
	install := func(t *testing.T, user *lab.User, release string, mint fakecloud.Op, args ...string) {
		bastion := sshlab.Start(t, sshlab.Options{})
		check.NoError(t, os.Remove(filepath.Join(user.Bin, lab.Plugin)))
		user.WriteKubeconfig(cluster.TunnelKubeconfig(lab.Exec(append(args, bastion.Flags()...)...), sshlab.ProxyURL()))
		before := len(cluster.Reviews())

		if got := user.MustRun(program, release, chart); got != "deployed" || configMap(t, cluster.Cluster, release)["greeting"] != "hello" {
			t.Errorf("the release is %q, with the data %v", got, configMap(t, cluster.Cluster, release))
		}
		tokens := map[string]bool{}
		for _, review := range cluster.Reviews()[before:] {
			tokens[review.Token] = true
		}
		if mints, connections := l.Cloud.Count(mint), bastion.Connections(); mints != 1 || len(tokens) != 1 || connections != 1 {
			t.Errorf("%d mints, %d tokens and %d SSH connections; want one of each", mints, len(tokens), connections)
		}
	}

	t.Run("installs a chart on EKS through a bastion", func(t *testing.T) {
		dev := l.Cloud.AddUser("arn:aws:iam::111122223333:user/dev")
		l.Cloud.AddRole(fakecloud.Role{ARN: roleARN, Trust: []string{dev.ARN}})
		cluster.Map(roleARN, lab.Admins)
		user := l.NewUser(t)
		user.Setenv(dev.Env()...)
		install(t, user, "on-eks", fakecloud.AssumeRole, "eks", "--cluster-name", "prod", "--region", "eu-west-1", "--role-arn", roleARN)
	})

	t.Run("installs a chart on GKE through a bastion", func(t *testing.T) {
		login := l.Cloud.AddGoogleUser("dev@example.com")
		cluster.Map(login.Email, lab.Admins)
		user := l.NewUser(t)
		user.WriteFile(".config/gcloud/application_default_credentials.json", string(login.JSON()))
		install(t, user, "on-gke", fakecloud.GoogleToken, "gke")
	})
}
