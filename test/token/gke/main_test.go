// Package gke_test runs the binary with every kind of Google login.
package gke_test

import (
	"encoding/json"
	"maps"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

const (
	dev    = "dev@example.com"
	ops    = "ops@example.com"
	ci     = "ci@example-project.iam.gserviceaccount.com"
	relay  = "relay@example-project.iam.gserviceaccount.com"
	deploy = "deploy@example-project.iam.gserviceaccount.com"

	gcloudDir     = "gcloud"
	defaultConfig = gcloudDir + "/configurations/config_default"
	adcFile       = gcloudDir + "/application_default_credentials.json"
)

func TestMain(m *testing.M) { clitest.Main(m) }

type user struct{ *clitest.User }

// newUser starts a parallel test. It names gcloud's directory, whose default differs
// between systems.
func newUser(t *testing.T) user {
	t.Parallel()
	u := user{clitest.New(t)}
	u.Setenv("CLOUDSDK_CONFIG=" + u.Path(gcloudDir))
	return u
}

func (u user) login(email, configuration string) fakecloud.GoogleUser {
	u.T.Helper()
	login := u.AddGoogleUser(email)
	u.check(login.WriteGcloud(u.Path(gcloudDir), configuration))
	return login
}

func (u user) writeADC(data []byte) { u.Write(adcFile, string(data)) }

func (u user) wantToken(principal string, flags ...string) clitest.Credential {
	u.T.Helper()
	answer, _ := u.WantPrincipal(u.Run(append([]string{"gke"}, flags...)...), principal)
	return answer
}

func (u user) wantCalls(op fakecloud.Op, want int) {
	u.T.Helper()
	if got := u.Count(op); got != want {
		u.T.Errorf("%d calls of %q, want %d", got, op, want)
	}
}

type object = map[string]any

// with returns a JSON object with some fields replaced.
func (u user) with(data []byte, changes object) []byte {
	u.T.Helper()
	var fields object
	u.check(json.Unmarshal(data, &fields))
	maps.Copy(fields, changes)
	data, err := json.Marshal(fields)
	u.check(err)
	return data
}

func (u user) check(err error) {
	u.T.Helper()
	if err != nil {
		u.T.Fatal(err)
	}
}
