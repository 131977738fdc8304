package protocol

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

func TestTakesThePeersArguments(t *testing.T) {
	u := signedIn(t)
	role := u.Cloud.AddRole(fakecloud.Role{ARN: "arn:aws:iam::111122223333:role/admin", Trust: []string{devARN}})
	guarded := u.Cloud.AddRole(fakecloud.Role{ARN: "arn:aws:iam::111122223333:role/guarded", Trust: []string{devARN}, ExternalID: "X1"})
	const robot = "robot@acme.iam.gserviceaccount.com"
	u.Cloud.AllowImpersonation(robot, devEmail)

	for line, want := range map[string]string{
		"--region eu-west-1 eks get-token --cluster-name prod --output json --role " + role.ARN: role.SessionARN("EKSGetTokenAuth"),
		"eks get-token --output json --cluster-id prod --region eu-west-1":                      devARN,
		"token -i prod": devARN,
		"token -i prod --cache --region eu-west-1 -e X1 -s me -r " + guarded.ARN: guarded.SessionARN("me"),
		"gke --use_application_default_credentials":                              devEmail,
		"gke --project=acme --impersonate_service_account=" + robot:              robot,
	} {
		u.WantPrincipal(u.Run(strings.Fields(line)...), want)
	}
}

func TestRefusesAPeersFlagByName(t *testing.T) {
	u := signedIn(t)
	u.WantFailure(u.Run("eks", "get-token", "--cluster-name", "prod", "--query", "status.token"), 2, "--query", "--token-only")
	u.WantFailure(u.Run("token", "-c", "config.yaml"), 2, "--config")
	u.WantFailure(u.Run("gke", "--use_edge_cloud"), 2, "--use_edge_cloud")
}

func TestActsAsThePluginWhoseNameItHas(t *testing.T) {
	u := signedIn(t)
	gke, aws := u.As("gke-gcloud-auth-plugin"), u.As("aws-iam-authenticator")
	u.WantPrincipal(gke.Run("--use_application_default_credentials"), devEmail)
	u.WantFailure(gke.Run(), 3, "gcloud has no active account")
	u.WantPrincipal(aws.Run("token", "-i", clitest.Cluster), devARN)
	u.WantPrincipal(u.As("renamed").Run(eks...), devARN)
	u.WantFailure(aws.Run("server", "--port", "1"), 2, `"server"`)

	for _, r := range []clitest.Result{gke.Run("--version"), aws.Run("--version"), aws.Run("version", "--short")} {
		if r.Code != 0 || !strings.Contains(r.Stdout, "version") && !strings.Contains(r.Stdout, "kube-cloud-auth") {
			t.Errorf("got %+v", r)
		}
	}
	// eksctl reads this, and writes v1alpha1 entries for anything before 0.5.3.
	var version struct{ Version string }
	if err := json.Unmarshal([]byte(aws.Run("version").Stdout), &version); err != nil || !strings.HasPrefix(version.Version, "v0.7.") {
		t.Errorf("got %q, %v", version.Version, err)
	}
}
