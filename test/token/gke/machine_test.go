package gke_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

func TestTheMachineIsNotUsedInPlaceOfANamedIdentity(t *testing.T) {
	u := newUser(t)
	u.SetGCEAccount(ci)
	login := u.Write("login.json", string(u.AddGoogleUser(dev).JSON()))
	u.wantToken(ci)

	for _, name := range []string{"GOOGLE_CREDENTIALS", "GOOGLE_CLOUD_KEYFILE_JSON", "GOOGLE_OAUTH_ACCESS_TOKEN", "GOOGLE_IMPERSONATE_SERVICE_ACCOUNT"} {
		with := u.With(name + "=" + login)
		u.WantFailure(with.Run("gke"), 2, name, "--source terraform", "--source adc")
		u.WantFailure(with.As("gke-gcloud-auth-plugin").Run(), 2, name)
		u.WantPrincipal(with.Run("gke", "--source", "adc"), ci)
	}
	u.WantPrincipal(u.With("GOOGLE_CREDENTIALS="+login).Run("gke", "--source", "terraform"), dev)

	u.Setenv("GOOGLE_APPLICATION_CREDENTIALS=" + login)
	u.WantFailure(u.Run("gke", "--source", "gcloud"), 2, "GOOGLE_APPLICATION_CREDENTIALS", "--source adc")
	u.wantToken(dev)
}

func TestABrokerBehindAFixedBearerIsAskedEveryTime(t *testing.T) {
	u := newUser(t)
	var current atomic.Pointer[fakecloud.Federation]
	broker := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, current.Load().SubjectToken) }))
	defer broker.Close()
	for _, name := range []string{"ann", "bob", "cat"} {
		person := u.AddFederation(fakecloud.WorkloadAudience, name)
		current.Store(&person)
		u.writeADC(u.with(person.JSON("", ""), object{"credential_source": object{"url": broker.URL, "headers": object{"Authorization": "Bearer fixed"}}}))
		u.wantToken(person.Principal)
		u.Setenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN=another")
	}
}
