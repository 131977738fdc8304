// Package signin_test has real Kubernetes clients sign in through the plugin.
package signin_test

import (
	"crypto/rand"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

const iam = "arn:aws:iam::111122223333:"

// An identity is a new principal, whose credentials a user has been given.
type identity struct {
	name  string     // as the cluster should see it
	args  []string   // of the plugin
	mints func() int // how often the cloud has issued it a token or a session
}

// A login makes an identity for a user, and does not map it in the cluster.
type login func(l *lab.Lab, cluster *lab.Cluster, user *lab.User) identity

var bothClouds = map[string]login{"eks": awsRole, "gke": googleUser}

func awsRole(l *lab.Lab, cluster *lab.Cluster, user *lab.User) identity {
	dev := l.Cloud.AddUser(iam + "user/" + uniqueName())
	user.Setenv(dev.Env()...)
	role := l.Cloud.AddRole(fakecloud.Role{ARN: iam + "role/" + uniqueName(), Trust: []string{dev.ARN}})
	return identity{
		name:  role.SessionARN("dev"),
		args:  append(eksArgs(cluster.Name), "--role-arn", role.ARN, "--session-name", "dev"),
		mints: callsBy(l, fakecloud.AssumeRole, dev.ARN),
	}
}

func googleUser(l *lab.Lab, _ *lab.Cluster, user *lab.User) identity {
	dev := l.Cloud.AddGoogleUser(uniqueName() + "@example.com")
	user.WriteFile(".config/gcloud/application_default_credentials.json", string(dev.JSON()))
	return identity{name: dev.Email, args: []string{"gke"}, mints: callsBy(l, fakecloud.GoogleToken, dev.Email)}
}

// newAdmin returns a user whose kubeconfig signs in as an administrator.
func newAdmin(t *testing.T, l *lab.Lab, cluster *lab.Cluster, logIn login, tools ...string) (*lab.User, identity) {
	t.Helper()
	user := l.NewUser(t, tools...)
	id := logIn(l, cluster, user)
	cluster.Map(id.name, lab.Admins)
	user.WriteKubeconfig(cluster.Kubeconfig(lab.Exec(id.args...)))
	return user, id
}

func eksArgs(cluster string) []string {
	return []string{"eks", "--cluster-name", cluster, "--region", "eu-west-1"}
}

func callsBy(l *lab.Lab, op fakecloud.Op, caller string) func() int {
	return func() (count int) {
		for _, call := range l.Cloud.Calls(op) {
			if call.Caller == caller {
				count++
			}
		}
		return count
	}
}

func uniqueName() string {
	return "dev-" + strings.ToLower(rand.Text())
}

func wantMints(t *testing.T, id identity, want int) {
	t.Helper()
	if got := id.mints(); got != want {
		t.Errorf("the cloud was asked %d times, want %d", got, want)
	}
}

// wantUnauthorized runs kubectl, and returns the cluster's reason for its 401.
// No other test may be using the cluster.
func wantUnauthorized(t *testing.T, cluster *lab.Cluster, user *lab.User) string {
	t.Helper()
	before := len(cluster.Rejections())
	result := user.Run("kubectl", "get", "--raw", "/api")
	rejections := cluster.Rejections()[before:]
	if result.Code == 0 || !strings.Contains(result.Stderr, "You must be logged in") || len(rejections) == 0 {
		t.Fatalf("want a 401, got %d of them and %v", len(rejections), result)
	}
	return rejections[0].Err.Error()
}

func wantUser(t *testing.T, user *lab.User, want string) {
	t.Helper()
	if got := user.WhoAmI(); got != want {
		t.Errorf("signed in as %q, want %q", got, want)
	}
}
