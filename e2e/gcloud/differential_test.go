package gcloud_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/e2e/lab"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

// A setUp prepares a user, and returns the principal that both tools must give
// with the flags.
type setUp func(u user) (principal string, flags []string)

func setUps() map[string]setUp {
	return map[string]setUp{
		"one user": func(u user) (string, []string) { return u.login(dev).Email, nil },
		"account flag over variable": func(u user) (string, []string) {
			u.login(dev)
			u.login(ops)
			u.Setenv("CLOUDSDK_CORE_ACCOUNT=" + ops)
			return dev, []string{"--account=" + dev}
		},
		"account variable over file": func(u user) (string, []string) {
			u.login(dev)
			u.login(ops)
			u.Setenv("CLOUDSDK_CORE_ACCOUNT=" + dev)
			return dev, nil
		},
		"named configuration": func(u user) (string, []string) {
			u.login(dev)
			u.gcloud("config", "configurations", "create", "prod")
			return u.login(ops).Email, nil
		},
		"configuration variable": func(u user) (string, []string) {
			u.login(dev)
			u.gcloud("config", "configurations", "create", "prod")
			u.login(ops)
			u.Setenv("CLOUDSDK_ACTIVE_CONFIG_NAME=default")
			return dev, nil
		},
		"another directory": func(u user) (string, []string) {
			u.login(dev)
			u.Setenv("CLOUDSDK_CONFIG=" + filepath.Join(u.Home, "other"))
			return u.login(ops).Email, nil
		},
		"token host in the configuration": func(u user) (string, []string) {
			u.Unsetenv("CLOUDSDK_AUTH_TOKEN_HOST")
			u.gcloud("config", "set", "auth/token_host", u.cloud.URL+"/token")
			return u.login(dev).Email, nil
		},
		"default hosts through a proxy": func(u user) (string, []string) {
			u.Unsetenv("CLOUDSDK_AUTH_TOKEN_HOST", "CLOUDSDK_API_ENDPOINT_OVERRIDES_IAMCREDENTIALS")
			u.cloud.AllowImpersonation(deploy, u.login(dev).Email)
			return deploy, []string{"--impersonate-service-account=" + deploy}
		},
		"login over ADC": func(u user) (string, []string) {
			u.Setenv("GOOGLE_APPLICATION_CREDENTIALS=" + u.keyFile())
			return u.login(dev).Email, nil
		},
		"service account": func(u user) (string, []string) {
			u.gcloud("auth", "activate-service-account", "--key-file", u.keyFile())
			return ci, nil
		},
		"workload federation": func(u user) (string, []string) {
			job := u.cloud.AddFederation(fakecloud.WorkloadAudience, "job")
			u.cloud.AllowImpersonation(ci, job.Principal)
			u.gcloud("auth", "login", "--cred-file", u.WriteFile("federation.json", string(job.JSON(u.WriteFile("subject", job.SubjectToken), ci))))
			return ci, nil
		},
		"credential file over account": func(u user) (string, []string) {
			u.login(dev)
			// Not a key, on which the config-helper of gcloud 588 crashes.
			u.gcloud("config", "set", "auth/credential_file_override", u.WriteFile("login.json", string(u.cloud.AddGoogleUser(ops).JSON())))
			return ops, []string{"--account=" + dev}
		},
		"token file over credential file": func(u user) (string, []string) {
			u.Setenv("CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE=" + u.keyFile())
			u.gcloud("config", "set", "auth/access_token_file", u.WriteFile("token", u.cloud.AddAccessToken(ops)+"\n"))
			return ops, nil
		},
		"token variable over token file": func(u user) (string, []string) {
			u.Setenv("CLOUDSDK_AUTH_ACCESS_TOKEN_FILE="+u.WriteFile("token", u.cloud.AddAccessToken(ops)), "CLOUDSDK_AUTH_ACCESS_TOKEN="+u.cloud.AddAccessToken(dev))
			return dev, nil
		},
		"token variable with impersonation": func(u user) (string, []string) {
			u.cloud.AllowImpersonation(deploy, dev)
			u.Setenv("CLOUDSDK_AUTH_ACCESS_TOKEN="+u.cloud.AddAccessToken(dev), "CLOUDSDK_AUTH_IMPERSONATE_SERVICE_ACCOUNT="+deploy)
			return deploy, nil
		},
		"impersonation through a delegate": func(u user) (string, []string) {
			u.cloud.AllowImpersonation(relay, u.login(dev).Email)
			u.cloud.AllowImpersonation(deploy, relay)
			u.gcloud("config", "set", "auth/impersonate_service_account", relay+","+deploy)
			return deploy, nil
		},
		"impersonation flag over setting": func(u user) (string, []string) {
			u.cloud.AllowImpersonation(deploy, u.login(dev).Email)
			u.gcloud("config", "set", "auth/impersonate_service_account", relay)
			return deploy, []string{"--impersonate-service-account=" + deploy}
		},
		"impersonation turned off by an empty variable": func(u user) (string, []string) {
			u.login(dev)
			u.gcloud("config", "set", "auth/impersonate_service_account", deploy)
			u.Setenv("CLOUDSDK_AUTH_IMPERSONATE_SERVICE_ACCOUNT=")
			return dev, nil
		},
		"proxy password with a percent sign": func(u user) (string, []string) {
			u.login(dev)
			u.useProxy("a%b #c")
			u.check(os.Remove(u.gcloudPath("access_tokens.db")))
			return dev, nil
		},
		"account with a space, a backslash and an accent": func(u user) (string, []string) {
			return u.login(`CORP\zoë dev@example.com`).Email, nil
		},
		"CA bundle of Python": func(u user) (string, []string) {
			u.Unsetenv("CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE", "SSL_CERT_FILE")
			u.Setenv("REQUESTS_CA_BUNDLE="+u.cloud.CAFile, "CLOUDSDK_AUTH_TOKEN_HOST="+u.cloud.TLSURL+"/token")
			return u.login(dev).Email, nil
		},
		"key at a private token endpoint": func(u user) (string, []string) {
			u.Setenv("CLOUDSDK_AUTH_TOKEN_HOST=" + u.cloud.TLSURL + "/token")
			u.gcloud("auth", "activate-service-account", "--key-file", u.keyFile())
			return ci, nil
		},
		"proof of reauthentication": func(u user) (string, []string) {
			login := u.login(dev)
			u.cloud.RequireReauth(login.RefreshToken)
			u.gcloud("config", "set", "auth/credential_file_override", u.WriteFile("login.json", u.with(login.JSON(), "rapt_token", u.cloud.ReauthProof(login.RefreshToken))))
			return dev, nil
		},
		"federation from a program in quotes": func(u user) (string, []string) {
			job := u.cloud.AddFederation(fakecloud.WorkloadAudience, "job")
			u.cloud.AllowImpersonation(ci, job.Principal)
			program := u.WriteFile("my helper", fmt.Sprintf(`#!/bin/sh
[ "$1" = "a b" ] && echo '{"version": 1, "success": true, "token_type": "urn:ietf:params:oauth:token-type:jwt", "id_token": %q}'`, job.SubjectToken))
			u.check(os.Chmod(program, 0o700))
			u.Setenv("GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES=1")
			source := map[string]map[string]string{"executable": {"command": `"` + program + `" 'a b'`}}
			u.gcloud("auth", "login", "--cred-file", u.WriteFile("federation.json", u.with(job.JSON("", ci), "credential_source", source)))
			return ci, nil
		},
		"federation from GitHub Actions": func(u user) (string, []string) {
			job := u.cloud.AddGitHubJob("job")
			u.cloud.AllowImpersonation(ci, u.cloud.TrustOIDC(fakecloud.WorkloadAudience, job.Subject, "acme"))
			file := u.with(u.cloud.AddFederation(fakecloud.WorkloadAudience, job.Subject).JSON("", ci), "credential_source", map[string]any{
				"url":     job.RequestURL + "&audience=acme",
				"headers": map[string]string{"Authorization": "Bearer " + job.RequestToken},
				"format":  map[string]string{"type": "json", "subject_token_field_name": "value"},
			})
			u.gcloud("auth", "login", "--cred-file", u.WriteFile("federation.json", file))
			return ci, nil
		},
		"machine account": func(u user) (string, []string) {
			u.cloud.SetGCEAccount(ci)
			return ci, nil
		},
		"machine account by name": func(u user) (string, []string) {
			u.cloud.SetGCEAccount(ci)
			u.login(dev)
			return ci, []string{"--account=" + ci}
		},
	}
}

func TestSamePrincipalAsGcloud(t *testing.T) {
	for name, setUp := range setUps() {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			want, flags := setUp(u)
			runs := u.countGcloudRuns()
			ours := u.ours(flags...)
			if runs() != 0 {
				t.Error("the plugin ran gcloud")
			}
			if theirs := u.theirs(flags...); ours != want || theirs != want {
				t.Errorf("the plugin gives %s and gcloud %s, want %s", ours, theirs, want)
			}
		})
	}
}

func TestAfterLoggingOutOnlyADCIsLeft(t *testing.T) {
	u := newUser(t)
	u.WriteFile(".config/gcloud/application_default_credentials.json", string(u.cloud.AddGoogleUser(ops).JSON()))
	u.gcloud("auth", "activate-service-account", "--key-file", u.keyFile())
	if got := u.ours(); got != ci {
		t.Fatalf("signed in as %s", got)
	}
	u.gcloud("auth", "revoke", ci)

	wantBothFail := func(ourFlags ...string) {
		t.Helper()
		theirs := u.Run("gcloud", "config", "config-helper")
		ours := u.Run(lab.Plugin, append([]string{"gke"}, ourFlags...)...)
		if theirs.Code == 0 || ours.Code != plugin.ExitLogin || !regexp.MustCompile(`hint: (.*; or )?run: gcloud auth`).MatchString(ours.Stderr) {
			t.Errorf("gcloud: %v\nthe plugin with %q: %v", theirs, ourFlags, ours)
		}
	}
	if got := u.ours(); got != ops {
		t.Errorf("signed in as %s, want ADC's %s", got, ops)
	}
	wantBothFail("--source=gcloud")
	wantBothFail("--account=" + ci)
	u.gcloud("config", "set", "account", ci)
	wantBothFail()
}
