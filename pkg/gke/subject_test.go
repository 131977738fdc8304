package gke_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// federate writes Application Default Credentials with this credential_source.
func (e *testEnv) federate(job fakecloud.Federation, source object) {
	e.writeADC(with(e.T, job.JSON("", ""), "credential_source", source))
}

func TestSubjectTokenInAJSONFile(t *testing.T) {
	e := newTestEnv(t)
	job := e.AddFederation(fakecloud.WorkloadAudience, "job")
	path := e.Write("subject.json", fmt.Sprintf("\uFEFF{\"value\": %q}", job.SubjectToken))
	e.federate(job, object{"file": path, "format": object{"type": "json", "subject_token_field_name": "value"}})
	e.wantToken(e.source(gke.Config{}), job.Principal)

	e.Revoke(job.SubjectToken)
	e.wantFailure(gke.Config{}, token.ErrLogin, "subject token", job.Audience)

	e.federate(job, object{"file": path, "format": object{"type": "json", "subject_token_field_name": "other"}})
	e.wantFailure(gke.Config{}, token.ErrConfig, path)
}

func TestASubjectURLThatRefusesIsNotQuoted(t *testing.T) {
	e := newTestEnv(t)
	job := e.AddFederation(fakecloud.WorkloadAudience, "job")
	server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) {
		http.Error(rw, job.SubjectToken, http.StatusUnauthorized)
	}))
	defer server.Close()
	e.federate(job, object{"url": server.URL + "?secret=" + job.SubjectToken})
	e.wantFailure(gke.Config{}, token.ErrLogin, "401")
}

func TestFederationFromAWSNeedsWholeKeys(t *testing.T) {
	e := newTestEnv(t)
	e.federate(e.AddFederation(fakecloud.WorkloadAudience, "job"), object{"environment_id": "aws1"})
	e.wantFailure(gke.Config{}, token.ErrLogin, "no AWS keys")
	e.Setenv("AWS_ACCESS_KEY_ID=AKIAEXAMPLE")
	e.wantFailure(gke.Config{}, token.ErrConfig, "only one of")
	e.Setenv("AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY=") // as in a job whose secrets are missing
	e.wantFailure(gke.Config{}, token.ErrConfig, "AWS_ACCESS_KEY_ID is set but empty")
	e.WantCalls(fakecloud.Any, 0)
}
