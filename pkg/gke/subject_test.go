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
func (w *world) federate(job fakecloud.Federation, source object) {
	w.writeADC(with(w.t, job.JSON("", ""), "credential_source", source))
}

func TestSubjectTokenInAJSONFile(t *testing.T) {
	w := newWorld(t)
	job := w.AddFederation(fakecloud.WorkloadAudience, "job")
	path := w.write("subject.json", fmt.Appendf(nil, "\uFEFF{\"value\": %q}", job.SubjectToken))
	w.federate(job, object{"file": path, "format": object{"type": "json", "subject_token_field_name": "value"}})
	w.wantToken(w.source(gke.Config{}), job.Principal)

	w.Revoke(job.SubjectToken)
	w.wantFailure(gke.Config{}, token.ErrLogin, "subject token", job.Audience)

	w.federate(job, object{"file": path, "format": object{"type": "json", "subject_token_field_name": "other"}})
	w.wantFailure(gke.Config{}, token.ErrConfig, path)
}

func TestASubjectURLThatRefusesIsNotQuoted(t *testing.T) {
	w := newWorld(t)
	job := w.AddFederation(fakecloud.WorkloadAudience, "job")
	server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) {
		http.Error(rw, job.SubjectToken, http.StatusUnauthorized)
	}))
	defer server.Close()
	w.federate(job, object{"url": server.URL + "?secret=" + job.SubjectToken})
	w.wantFailure(gke.Config{}, token.ErrLogin, "401")
}

func TestFederationFromAWSNeedsWholeKeys(t *testing.T) {
	w := newWorld(t)
	w.federate(w.AddFederation(fakecloud.WorkloadAudience, "job"), object{"environment_id": "aws1"})
	w.wantFailure(gke.Config{}, token.ErrLogin, "no AWS keys")
	w.setenv("AWS_ACCESS_KEY_ID=AKIAEXAMPLE")
	w.wantFailure(gke.Config{}, token.ErrConfig, "only one of")
	w.wantCalls(fakecloud.Any, 0)
}
