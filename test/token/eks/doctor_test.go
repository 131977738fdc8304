package eks_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

type doctorStep struct{ Name, Status, Summary, Remedy string }

func (u user) failedDoctorStep(code int, flags ...string) doctorStep {
	u.T.Helper()
	r := u.Run(append([]string{"doctor", "eks", "--cluster-name", clitest.Cluster, "-o", "json"}, flags...)...)
	var report struct{ Steps []doctorStep }
	u.check(json.Unmarshal([]byte(r.Stdout), &report))
	for _, step := range report.Steps {
		if step.Status == "failed" && r.Code == code {
			return step
		}
	}
	u.T.Fatalf("want a failed step and exit code %d, got %d: %s", code, r.Code, r.Stdout)
	return doctorStep{}
}

func TestDoctorNamesTheIAMRoleToMap(t *testing.T) {
	u := newUser(t)
	server, err := u.StartAPIServer("another") // so it answers 401
	u.check(err)
	want := func(role string, flags ...string) {
		t.Helper()
		step := u.failedDoctorStep(4, append(flags, "--server", server.URL, "--certificate-authority", u.CAFile)...)
		u.wantText(step.Remedy, "access entry for "+role)
	}

	for region, path := range map[string]string{"eu-west-1": "aws-reserved/sso.amazonaws.com/eu-west-1/", "us-east-1": "aws-reserved/sso.amazonaws.com/"} {
		login := u.ssoProfile(fakecloud.SSOLogin{Session: "corp", Region: region})
		want(roleARN(path+strings.Split(login.ARN, "/")[1])+",", "--profile", "dev")
	}
	withPath := u.role("teams/deploy")
	want(withPath.ARN+",", "--profile", "dev", "--role-arn", withPath.ARN)
	u.SetInstance(roleARN("node"), "")
	want(roleARN("node") + " (with its path")
}

func TestDoctorTakesTheRegionFromADualStackServer(t *testing.T) {
	u := newUser(t)
	u.Setenv(u.iamUser("dev").Env()...)
	// The fake's proxy answers for this host, as the cloud and not as a cluster.
	r := u.Run("doctor", "eks", "--cluster-name", clitest.Cluster, "--server", "https://ab12.gr7.ap-south-1.api.aws", "--certificate-authority", u.CAFile)
	u.wantText(r.Stdout, "for region ap-south-1")
}
