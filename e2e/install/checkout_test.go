// Package install_test installs the product as its users do. Each test starts from
// a clone, and so sees only what has been committed.
package install_test

import (
	"os"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
)

func clone(t *testing.T) (dir string) {
	t.Helper()
	dir = t.TempDir()
	run(t, dir, "git", "clone", "--quiet", "--no-tags", "file://"+lab.Root(t), ".")
	return dir
}

// run runs a build step with the caller's Go caches, and returns its output.
func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := lab.Command(t, lab.Tool(t, program), args...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), "GOPROXY=off"), &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, stdout, &stderr)
	}
	return strings.TrimSpace(string(stdout))
}

// A testUser has credentials for each cloud, and a home outside any checkout.
type testUser struct {
	*lab.User
	lab        *lab.Lab
	arn, email string
}

func newTestUser(t *testing.T) testUser {
	t.Helper()
	l := lab.New(t)
	keys := l.Cloud.AddUser("arn:aws:iam::111122223333:user/dev")
	login := l.Cloud.AddGoogleUser("dev@example.com")
	user := l.NewUser(t)
	user.WriteFile(".aws/credentials", "[default]\n"+keys.INI())
	user.WriteFile(".config/gcloud/application_default_credentials.json", string(login.JSON()))
	return testUser{User: user, lab: l, arn: keys.ARN, email: login.Email}
}

// wantTokens checks that an EKS token for the cluster "prod", and a GKE token,
// both identify this user.
func (u testUser) wantTokens(t *testing.T, eks, gke string) {
	t.Helper()
	if caller, err := u.lab.NewAuthenticator(t, "prod", "aws").VerifyEKS(eks); err != nil || caller.ARN != u.arn {
		t.Errorf("the EKS token is for %v (%v), want %s", caller, err, u.arn)
	}
	if caller, err := u.lab.Cloud.VerifyGoogle(gke); err != nil || caller.Name != u.email {
		t.Errorf("the GKE token is for %q (%v), want %s", caller.Name, err, u.email)
	}
}

// wantWorkingBinary checks the tokens and the version of the binary at path.
func wantWorkingBinary(t *testing.T, path, version string) {
	t.Helper()
	u := newTestUser(t)
	u.Install(lab.Plugin, path)
	u.wantTokens(t,
		u.MustRun(lab.Plugin, "eks", "--cluster-name", "prod", "--region", "eu-west-1", "--token-only"),
		u.MustRun(lab.Plugin, "gke", "--token-only"))
	if got := u.MustRun(lab.Plugin, "version"); !strings.HasPrefix(got, lab.Plugin+" "+version+" ") {
		t.Errorf("the version is %q, want %s", got, version)
	}
}
