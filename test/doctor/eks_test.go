package doctor_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

const devARN = "arn:aws:iam::111122223333:user/dev"

func roleARN(name string) string { return "arn:aws:iam::111122223333:role/" + name }

type step struct{ Name, Status, Summary, Remedy string }

func failedStep(u *clitest.User, code int, flags ...string) step {
	u.T.Helper()
	r := u.Run(append([]string{"doctor", "eks", "--cluster-name", clitest.Cluster, "-o", "json"}, flags...)...)
	var report struct{ Steps []step }
	check.NoError(u.T, json.Unmarshal([]byte(r.Stdout), &report))
	for _, step := range report.Steps {
		if step.Status == "failed" && r.Code == code {
			return step
		}
	}
	u.T.Fatalf("want a failed step and exit code %d, got %d: %s", code, r.Code, r.Stdout)
	return step{}
}

func TestPastRecordedExpiryIsTheCause(t *testing.T) {
	for _, name := range []string{"x_security_token_expires", "aws_credential_expiration", "aws_session_expiration", "aws_expiration", "AWS_SESSION_EXPIRATION"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := clitest.New(t)
			keys := u.AddSession(u.AddUser(devARN).ARN, -time.Hour)
			setting := name + "=" + keys.Expiry.In(time.FixedZone("", -5*3600)).Format(time.RFC3339)
			if name == strings.ToUpper(name) {
				u.Setenv(append(keys.Env(), setting)...)
			} else {
				u.Write(".aws/credentials", "[default]\n"+keys.INI()+"\n"+setting+"\n")
			}
			failed := failedStep(u, 3)
			if check.Contains(t, failed.Summary, name, "expired at"); failed.Name != "principal" {
				t.Errorf("got %+v", failed)
			}
		})
	}
}

func TestDoctorNamesTheIAMRoleToMap(t *testing.T) {
	t.Parallel()
	u := clitest.New(t)
	server, err := u.StartAPIServer("another") // so it answers 401
	check.NoError(t, err)
	want := func(role string, flags ...string) {
		t.Helper()
		step := failedStep(u, 4, append(flags, "--server", server.URL, "--certificate-authority", u.CAFile)...)
		check.Contains(t, step.Remedy, "access entry for "+role)
	}

	for region, path := range map[string]string{"eu-west-1": "aws-reserved/sso.amazonaws.com/eu-west-1/", "us-east-1": "aws-reserved/sso.amazonaws.com/"} {
		login := u.AddSSOLogin(fakecloud.SSOLogin{Session: "corp", Region: region})
		check.NoError(t, login.WriteCache(u.Home))
		u.Write(".aws/config", login.Config("dev"))
		want(roleARN(path+strings.Split(login.ARN, "/")[1])+",", "--profile", "dev")
	}
	withPath := u.AddRole(fakecloud.Role{ARN: roleARN("teams/deploy"), Trust: []string{"arn:aws:iam::111122223333:root"}})
	want(withPath.ARN+",", "--profile", "dev", "--role-arn", withPath.ARN)
	u.Setenv("AWS_METADATA_SERVICE_TIMEOUT=60")
	u.SetInstance(roleARN("node"), "")
	want(roleARN("node") + " (with its path")
}

func TestDoctorTakesTheRegionFromADualStackServer(t *testing.T) {
	t.Parallel()
	u := clitest.New(t)
	u.Setenv(u.AddUser(devARN).Env()...)
	// The fake's proxy answers for this host, as the cloud and not as a cluster.
	r := u.Run("doctor", "eks", "--cluster-name", clitest.Cluster, "--server", "https://ab12.gr7.ap-south-1.api.aws", "--certificate-authority", u.CAFile)
	check.Contains(t, r.Stdout, "for region ap-south-1")
}
