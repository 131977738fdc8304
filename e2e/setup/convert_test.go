package setup_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

func kubeconfigOf(t *testing.T, u *lab.User) string {
	t.Helper()
	return check.ReadFile(t, filepath.Join(u.Home, ".kube/config"))
}

// wantRoundTrip converts, signs in without the peer, and reverts.
func wantRoundTrip(t *testing.T, u *lab.User, peer, principal string) {
	t.Helper()
	original := kubeconfigOf(t, u)
	u.MustRun(lab.Plugin, "kubeconfig", "convert")
	check.NoError(t, os.Remove(filepath.Join(u.Bin, peer)))
	wantEqual(t, u.WhoAmI(), principal)
	u.Install(peer, lab.Tool(t, peer))
	u.MustRun(lab.Plugin, "kubeconfig", "convert", "--revert")
	wantEqual(t, kubeconfigOf(t, u), original)
}

func (env testEnv) convertAWS(t *testing.T) {
	role := env.Cloud.AddRole(fakecloud.Role{ARN: "arn:aws:iam::111122223333:role/admin", Trust: []string{devARN}})
	env.cluster.Map(role.ARN, lab.Admins)
	u := env.newUser(t, "kubectl", "aws")
	// The AWS CLI would put the fake's address into its tokens; the proxy leads there too.
	u.Unsetenv("AWS_ENDPOINT_URL")
	update := "eks update-kubeconfig --name prod --profile dev --region "
	u.MustRun("aws", strings.Fields(update+publicRegion+" --role-arn "+role.ARN)...)
	principal := u.WhoAmI()
	wantEqual(t, principal, role.SessionARN("EKSGetTokenAuth"))
	wantRoundTrip(t, u, "aws", principal)

	// Both tools rewrite the whole file, and the revert record has to survive them.
	u.MustRun(lab.Plugin, "kubeconfig", "convert")
	u.MustRun("kubectl", "config", "set-context", "--current", "--namespace=later")
	context := u.MustRun("kubectl", "config", "current-context")
	u.MustRun("aws", strings.Fields(update+privateRegion)...)
	u.MustRun(lab.Plugin, "kubeconfig", "convert", "--revert")
	wantEqual(t, u.WhoAmI("--context", context), principal)
	if got := kubeconfigOf(t, u); strings.Contains(got, lab.Plugin) || !strings.Contains(got, "namespace: later") {
		t.Errorf("got:\n%s", got)
	}

	// Our own add takes over the very entries that the AWS CLI wrote, and keeps their role.
	contexts := u.MustRun("kubectl", "config", "get-contexts", "--output=name")
	u.MustRun(lab.Plugin, env.routes()[0].args...)
	wantEqual(t, u.MustRun("kubectl", "config", "get-contexts", "--output=name"), contexts)
	wantEqual(t, u.WhoAmI(), principal)
}

func (env testEnv) convertGcloud(t *testing.T) {
	u := env.NewUser(t, "kubectl", "gcloud")
	login := env.Cloud.AddGoogleUser(devEmail)
	u.Setenv("CLOUDSDK_AUTH_CLIENT_ID="+login.ClientID, "CLOUDSDK_AUTH_CLIENT_SECRET="+login.ClientSecret)
	u.MustRun("gcloud", "auth", "activate-refresh-token", devEmail, login.RefreshToken)
	who, err := env.Cloud.VerifyGoogle(u.MustRun("gcloud", "config", "config-helper", "--format=value(credential.access_token)"))
	check.NoError(t, err)

	u.MustRun("gcloud", strings.Fields("container clusters get-credentials prod --location europe-west1 --project acme")...)
	if got := kubeconfigOf(t, u); !strings.Contains(got, "gke-gcloud-auth-plugin") {
		t.Fatalf("gcloud wrote:\n%s", got)
	}
	wantRoundTrip(t, u, "gcloud", who.Name)

	context := u.MustRun("kubectl", "config", "current-context")
	u.MustRun(lab.Plugin, env.routes()[1].args...)
	wantEqual(t, u.MustRun("kubectl", "config", "get-contexts", "--output=name"), context)
}

func (env testEnv) convertWrapped(t *testing.T) {
	u := env.newUser(t, "kubectl")
	u.MustRun(lab.Plugin, env.routes()[0].args...)
	u.MustRun("kubectl", "config", "set-credentials", "wrapped", "--exec-api-version=client.authentication.k8s.io/v1beta1",
		"--exec-command=/usr/bin/env", "--exec-arg=AWS_PROFILE=dev,aws,eks,get-token,--cluster-name,prod,--region,"+publicRegion)
	u.MustRun(lab.Plugin, "kubeconfig", "convert")
	wantEqual(t, u.WhoAmI("--user", "wrapped"), devARN)
}
