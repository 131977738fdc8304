package gke

import (
	"os"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const ci = "ci@example-project.iam.gserviceaccount.com"

func TestResolveSelectsTheIdentityOfTheSource(t *testing.T) {
	s, _ := signIn(t)
	s.Setenv("GOOGLE_CREDENTIALS="+string(s.AddServiceAccountKey(ci).JSON()), "ACTIONS_ID_TOKEN_REQUEST_URL="+s.URL, "ACTIONS_ID_TOKEN_REQUEST_TOKEN=job")
	check.NoError(t, s.AddGoogleUser("ops@example.com").WriteGcloud(s.Path("gcloud"), "ops"))
	for _, args := range [][]string{
		{},
		{"--account", dev},
		{"--source", "terraform"},
		{"--source", "adc", "--cache-opaque"},
		{"--impersonate-service-account", "relay@example.com, " + ci},
		{"--oidc", "github", "--oidc-audience", "a", "--workload-identity-provider", fakecloud.WorkloadAudience},
	} {
		inv, err := execentry.Parse("kube-cloud-auth", append([]string{"gke"}, args...), s.Env)
		check.NoError(t, err)
		cfg := Config(cloud.Request{Invocation: inv, Env: s.Env})
		src, err := gke.New(cfg)
		check.NoError(t, err)
		want, err := src.Key()
		check.NoError(t, err)
		if setup, err := resolve(cfg); err != nil || want.IsZero() || setup.Key() != want {
			t.Errorf("%q: the keys differ, or: %v", args, err)
		}
	}
}

func TestASealedCopyIsNotTakenForAToken(t *testing.T) {
	s, _ := signIn(t)
	job := s.AddFederation(fakecloud.WorkloadAudience, "job")
	s.AllowImpersonation(ci, job.Principal)
	subjectFile := s.Write("subject", job.SubjectToken)
	s.Write("gcloud/legacy_credentials/"+ci+"/adc.json", string(job.JSON(subjectFile, ci)))
	s.Setenv("CLOUDSDK_CORE_ACCOUNT=" + ci)
	store := cache.NewMemory(8)
	src, err := Provider{}.Source(cloud.Request{Env: s.Env, Store: store})
	check.NoError(t, err)
	_, err = src.Token(t.Context())
	check.NoError(t, err)

	check.NoError(t, os.Remove(subjectFile))
	copied, err := src.Token(t.Context())
	check.NoError(t, err)
	check.NoError(t, store.Save(t.Context(), cache.Entry{Token: copied, Sealed: true}))
	_, err = src.Token(t.Context())
	s.WantError(err, token.ErrLogin, "has no subject token")
}
