package faults

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

// From a container, the one reply that holds an IMDSv2 session never arrives.
func TestHopLimitIsNamed(t *testing.T) {
	t.Parallel()
	runEach(t, map[string]string{
		"as the last resort":   "[default]\n",
		"with IMDSv1 disabled": "[default]\nec2_metadata_v1_disabled = true\n",
		"as a role's source":   "[default]\ncredential_source = Ec2InstanceMetadata\nrole_arn = " + roleARN + "\n",
	}, func(t *testing.T, config string) {
		s := awsInstance(clitest.New(t))
		s.Write(".aws/config", config)
		s.Setenv("AWS_METADATA_SERVICE_TIMEOUT=2")
		s.Break(fakecloud.IMDSToken, fakecloud.Hang())
		s.WantFailure(s.run(), ExitLogin, "hop limit", "--http-put-response-hop-limit 2")
	})
}

func TestServicesReasonIsShownWithItsRemedy(t *testing.T) {
	t.Parallel()
	type refusal struct {
		login login
		fault fakecloud.Fault
		code  int
		texts []string
	}
	runEach(t, map[string]refusal{
		"a pod with no association": {
			awsContainer,
			fakecloud.Reply(http.StatusNotFound, "text/plain", "(ResourceNotFoundException): The token included in the request has no service account role association for it., fault: client\n"),
			ExitDenied, []string{"no service account role association", "Pod Identity association"},
		},
		"a task with no role": {
			awsContainer,
			fakecloud.Reply(http.StatusBadRequest, "application/json", `{"code":"InvalidIdInRequest","message":"CredentialsV2Request: Credentials not found","HTTPErrorCode":400}`),
			ExitDenied, []string{"InvalidIdInRequest: CredentialsV2Request", "the task has a role"},
		},
		"an agent that is down": {awsContainer, fakecloud.Reset(), ExitUnreachable, []string{"agent is running"}},
		"a role that EC2 may not assume": {
			awsInstance,
			fakecloud.Reply(http.StatusOK, "text/plain", `{"Code":"AssumeRoleUnauthorizedAccess","Message":"EC2 cannot assume the role admin.","LastUpdated":"2026-01-01T00:00:00Z"}`),
			ExitDenied, []string{"EC2 cannot assume the role", "ec2.amazonaws.com"},
		},
		"a login that may not be renewed": {
			awsLoginRenewal,
			fakecloud.Reply(http.StatusForbidden, "application/json", `{"__type":"AccessDeniedException","error":"INSUFFICIENT_PERMISSIONS","message":"Not authorized."}`),
			ExitDenied, []string{"INSUFFICIENT_PERMISSIONS", "signin:CreateOAuth2Token"},
		},
	}, func(t *testing.T, c refusal) {
		s := c.login(clitest.New(t))
		s.Break(s.op, c.fault)
		r := s.run()
		if s.WantFailure(r, c.code, c.texts...); strings.Contains(r.Stderr, "HTTPS_PROXY") || strings.Contains(r.Stderr, "aws login") {
			t.Errorf("the hint misleads: %s", r.Stderr)
		}
	})
}

func TestInstancesExpiredCredentialsGiveAShortTokenAndAWarning(t *testing.T) {
	t.Parallel()
	s := awsInstance(clitest.New(t))
	keys := s.AddSession(s.who, time.Hour) // as long as AWS goes on accepting them
	s.Break(s.op, fakecloud.Reply(http.StatusOK, "text/plain", fmt.Sprintf(
		`{"Code":"Success","AccessKeyId":%q,"SecretAccessKey":%q,"Token":%q,"Expiration":%q}`,
		keys.AccessKeyID, keys.SecretAccessKey, keys.SessionToken, time.Now().Add(-10*time.Minute).UTC().Format(time.RFC3339))))
	r := s.run()
	if cred, _ := s.WantPrincipal(r, s.who); time.Until(cred.Expiry) > 5*time.Minute || !strings.Contains(r.Stderr, "warning: using expired credentials") {
		t.Errorf("until %v; stderr: %s", cred.Expiry, r.Stderr)
	}
}
