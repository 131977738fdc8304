package signin_test

import (
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
)

func TestKubectlWhoAmI(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	cluster := l.StartCluster(t, lab.ClusterOptions{})

	for cloud, logIn := range bothClouds {
		t.Run(cloud, func(t *testing.T) {
			user, id := newAdmin(t, l, cluster, logIn, "kubectl")
			for _, version := range []string{lab.V1beta1, lab.V1} {
				entry := lab.Exec(id.args...)
				entry.APIVersion = version
				user.WriteKubeconfig(cluster.Kubeconfig(entry))
				wantUser(t, user, id.name)
			}
			wantMints(t, id, 1)
		})
	}

	t.Run("eks with a user's own keys", func(t *testing.T) {
		dev := l.Cloud.AddUser(iam + "user/dev")
		cluster.Map(dev.ARN)
		user := l.NewUser(t, "kubectl")
		user.WriteFile(".aws/credentials", "[default]\n"+dev.INI())
		user.WriteKubeconfig(cluster.Kubeconfig(lab.Exec(eksArgs(cluster.Name)...)))
		wantUser(t, user, dev.ARN)
	})

	t.Run("gke with a service account's key", func(t *testing.T) {
		key := l.Cloud.AddServiceAccountKey("ci@example-project.iam.gserviceaccount.com")
		cluster.Map(key.Email)
		user := l.NewUser(t, "kubectl")
		user.Setenv("GOOGLE_APPLICATION_CREDENTIALS=" + user.WriteFile("key.json", string(key.JSON())))
		user.WriteKubeconfig(cluster.Kubeconfig(lab.Exec("gke")))
		wantUser(t, user, key.Email)
	})
}

// Each user first signs in properly, so a cache that ignored the change would
// be accepted as well.
func TestBadEKSTokenGets401(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	cluster := l.StartCluster(t, lab.ClusterOptions{Name: "prod"})
	dev := l.Cloud.AddUser(iam + "user/dev")
	cluster.Map(dev.ARN, lab.Admins)

	for name, change := range map[string]func(*lab.User){
		"for another cluster": func(user *lab.User) {
			user.WriteKubeconfig(cluster.Kubeconfig(lab.Exec(eksArgs("staging")...)))
		},
		"signed with a wrong secret": func(user *lab.User) {
			user.Setenv("AWS_SECRET_ACCESS_KEY=not-the-secret")
		},
	} {
		t.Run(name, func(t *testing.T) {
			user := l.NewUser(t, "kubectl")
			user.Setenv(dev.Env()...)
			user.WriteKubeconfig(cluster.Kubeconfig(lab.Exec(eksArgs("prod")...)))
			wantUser(t, user, dev.ARN)

			change(user)
			if reason := wantUnauthorized(t, cluster, user); !strings.Contains(reason, "SignatureDoesNotMatch") {
				t.Errorf("rejected for another reason: %s", reason)
			}
		})
	}
}
