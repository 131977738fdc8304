package gke_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

// sources sets up each way to sign in, and returns its principal. For a service
// account, the fake gives a name only if the token has the email scope.
func sources() map[string]func(user) string {
	return map[string]func(user) string{
		"gcloud user": func(u user) string { return u.login(dev, "default").Email },
		"gcloud named configuration": func(u user) string {
			u.login(dev, "default")
			return u.login(ops, "prod").Email
		},
		"gcloud service account": func(u user) string {
			u.check(u.AddServiceAccountKey(ci).WriteGcloud(u.Path(gcloudDir), "default"))
			return ci
		},
		"gcloud machine account": func(u user) string {
			u.SetGCEAccount(ci)
			u.Write(defaultConfig, "[core]\naccount = "+ci)
			return ci
		},
		"gcloud access token": func(u user) string {
			u.Setenv("CLOUDSDK_AUTH_ACCESS_TOKEN=" + u.AddAccessToken(dev))
			return dev
		},
		"gcloud access token file": func(u user) string {
			u.Write(defaultConfig, "[auth]\naccess_token_file = "+u.Write("token", u.AddAccessToken(dev)+"\n"))
			return dev
		},
		"gcloud credential file": func(u user) string {
			u.Setenv("CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE=" + u.Write("key.json", string(u.AddServiceAccountKey(ci).JSON())))
			return ci
		},
		"ADC key": func(u user) string {
			u.Setenv("GOOGLE_APPLICATION_CREDENTIALS=" + u.Write("key.json", string(u.AddServiceAccountKey(ci).JSON())))
			return ci
		},
		"ADC user": func(u user) string {
			login := u.AddGoogleUser(dev)
			login.TokenURI = ""
			u.writeADC(login.JSON())
			return dev
		},
		"ADC impersonated": func(u user) string {
			u.AllowImpersonation(relay, dev)
			u.AllowImpersonation(ci, relay)
			u.writeADC(u.ImpersonatedJSON(u.AddGoogleUser(dev).JSON(), ci, relay))
			return ci
		},
		"workload federation from a file": func(u user) string {
			job := u.AddFederation(fakecloud.WorkloadAudience, "job")
			u.writeADC(job.JSON(u.Write("subject", job.SubjectToken), ""))
			return job.Principal
		},
		"workload federation to a service account": func(u user) string {
			job := u.AddFederation(fakecloud.WorkloadAudience, "job")
			u.AllowImpersonation(ci, job.Principal)
			u.writeADC(job.JSON(u.Write("subject", job.SubjectToken), ci))
			return ci
		},
		"workload federation from a URL": federateFromURL,
		"workload federation from AWS keys": func(u user) string {
			keys := u.AddUser("arn:aws:iam::111122223333:user/ci")
			u.Setenv(append(keys.Env(), "AWS_REGION=eu-west-1")...)
			federateFromAWS(u)
			return keys.ARN
		},
		"workload federation from an AWS instance": func(u user) string {
			federateFromAWS(u)
			return u.SetInstance("arn:aws:iam::111122223333:role/node", "eu-west-1")
		},
		"workforce federation": func(u user) string {
			person := u.AddFederation(fakecloud.WorkforceAudience, "dev")
			u.writeADC(u.with(person.JSON(u.Write("subject", person.SubjectToken), ""), object{"workforce_pool_user_project": "shop"}))
			return person.Principal
		},
		"workforce login": func(u user) string {
			person := u.AddWorkforceUser("dev")
			u.writeADC(person.JSON())
			return person.Principal
		},
		"metadata server": func(u user) string {
			u.SetGCEAccount(ci)
			return ci
		},
	}
}

func TestEverySourceSignsInAndImpersonates(t *testing.T) {
	for name, setUp := range sources() {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			principal := setUp(u)
			u.wantToken(principal)
			u.AllowImpersonation(deploy, principal)
			u.wantToken(deploy, "--impersonate-service-account", deploy)
			u.wantToken(principal)
		})
	}
}

// federateFromURL has the form that GitHub Actions uses.
func federateFromURL(u user) string {
	job := u.AddFederation(fakecloud.WorkloadAudience, "job")
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer job" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		fmt.Fprintf(w, `{"value": %q}`, job.SubjectToken)
	}))
	u.T.Cleanup(issuer.Close)
	u.writeADC(u.with(job.JSON("", ""), object{"credential_source": object{
		"url":     issuer.URL,
		"headers": object{"Authorization": "Bearer job"},
		"format":  object{"type": "json", "subject_token_field_name": "value"},
	}}))
	return job.Principal
}
