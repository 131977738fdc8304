package gke_test

import (
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

const (
	provider = "projects/123456789012/locations/global/workloadIdentityPools/pool/providers/oidc"
	subject  = "repo:acme/app:ref:refs/heads/main"
)

func oidcFlags(source string, more ...string) []string {
	return append([]string{"--oidc", source, "--workload-identity-provider", provider}, more...)
}

func TestAGitHubJobsSecondCommandIsACacheHit(t *testing.T) {
	u := newUser(t)
	u.login(ops, "default")
	u.Write(defaultConfig, "[core]\naccount = "+ops+"\n[auth]\nimpersonate_service_account = "+relay)
	principal := u.TrustOIDC(fakecloud.WorkloadAudience, subject)
	u.Setenv(u.AddGitHubJob(subject).Env()...)
	for _, name := range []string{provider, "//iam.googleapis.com/" + provider, "https://iam.googleapis.com/" + provider} {
		u.wantToken(principal, "--oidc", "github", "--workload-identity-provider", name)
	}
	u.wantCalls(fakecloud.Any, 2)

	u.AllowImpersonation(deploy, principal)
	u.wantToken(deploy, oidcFlags("github", "--impersonate-service-account", deploy)...)
	u.wantToken(principal, oidcFlags("github", "--refresh")...)
	u.wantCalls(fakecloud.GitHubIDToken, 3)

	u.Setenv(u.AddGitHubJob("repo:acme/other").Env()...)
	u.wantToken(u.TrustOIDC(fakecloud.WorkloadAudience, "repo:acme/other"), oidcFlags("github")...)
}

func TestAProviderMayWantAnotherAudience(t *testing.T) {
	u := newUser(t)
	principal := u.TrustOIDC(fakecloud.WorkloadAudience, subject, "acme")
	u.Setenv(u.AddGitHubJob(subject).Env()...)
	u.wantToken(principal, oidcFlags("github", "--oidc-audience", "acme")...)
	u.WantFailure(u.Run(append([]string{"gke"}, oidcFlags("github")...)...), plugin.ExitLogin, "audience", provider)
}

func TestAnOIDCTokenMayBeInAVariableOrAFile(t *testing.T) {
	u := newUser(t)
	for i, subject := range []string{"first", "second"} {
		principal := u.TrustOIDC(fakecloud.WorkloadAudience, subject)
		u.Setenv("ID_TOKEN=" + u.AddOIDCToken(subject, "https:"+fakecloud.WorkloadAudience))
		path := u.Write("token", u.AddOIDCToken(subject, fakecloud.WorkloadAudience)+"\n")
		for range 2 {
			u.wantToken(principal, oidcFlags("env:ID_TOKEN")...)
			u.wantToken(principal, oidcFlags("file:"+path)...)
		}
		u.wantCalls(fakecloud.GoogleExchange, 2*(i+1))
	}
}

func TestIncompleteOIDCFlagsNeverUseTheLogin(t *testing.T) {
	u := newUser(t)
	u.login(ops, "default")
	secret := u.AddOIDCToken(subject, "a")
	for phrase, flags := range map[string][]string{
		"--workload-identity-provider projects/NUMBER": {"--oidc", "github"},
		"project's number":          {"--oidc", "github", "--workload-identity-provider", strings.Replace(provider, "123456789012", "shop", 1)},
		"give --oidc":               {"--workload-identity-provider", provider},
		"no OIDC source":            {"--oidc-audience", "acme"},
		"empty":                     {"--oidc", "", "--workload-identity-provider", ""},
		"remove --source":           oidcFlags("github", "--source", "adc"),
		"and --account":             oidcFlags("github", "--account", ops),
		"not give the token itself": oidcFlags(secret),
	} {
		u.WantFailure(u.Run(append([]string{"gke"}, flags...)...), plugin.ExitConfig, phrase)
	}
	u.WantFailure(u.Run(append([]string{"gke"}, oidcFlags("github")...)...), plugin.ExitLogin, "id-token: write")
	u.wantCalls(fakecloud.Any, 0)
}
