package gke_test

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func TestSourcesAreTriedInOrder(t *testing.T) {
	e := newTestEnv(t)
	var cfg gke.Config
	for _, step := range []struct {
		principal string
		add       func(principal string)
	}{
		{"machine@example.com", e.SetGCEAccount},
		{"adc-file@example.com", func(p string) { e.writeADC(e.AddGoogleUser(p).JSON()) }},
		{"adc-variable@example.com", func(p string) {
			e.Setenv("GOOGLE_APPLICATION_CREDENTIALS=" + e.Write("adc.json", string(e.AddGoogleUser(p).JSON())))
		}},
		{"active@example.com", func(p string) { e.login(p) }},
		{"account-variable@example.com", func(p string) {
			e.login(p)
			e.login(dev)
			e.Setenv("CLOUDSDK_CORE_ACCOUNT=" + p)
		}},
		{dev, func(p string) { cfg.Account = p }},
		{"override@example.com", func(p string) {
			e.Setenv("CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE=" + e.Write("override.json", string(e.AddGoogleUser(p).JSON())))
		}},
		{"token-file@example.com", func(p string) {
			e.Write("token", e.AddAccessToken(p)+"\r\n")
			e.configure("[auth]\naccess_token_file = ~/token\n")
		}},
		{"token-variable@example.com", func(p string) { e.Setenv("CLOUDSDK_AUTH_ACCESS_TOKEN=" + e.AddAccessToken(p)) }},
	} {
		step.add(step.principal)
		e.wantToken(e.source(cfg), step.principal)
	}
	e.wantToken(e.source(gke.Config{Login: gke.LoginADC}), "adc-variable@example.com")
}

func TestABrokenLoginNeverFallsThrough(t *testing.T) {
	loginFile := filepath.Join(".config", "gcloud", "legacy_credentials", dev, "adc.json")
	for name, tc := range map[string]struct {
		damage func(*testEnv, fakecloud.GoogleUser)
		kind   token.Kind
		phrase string
	}{
		"refresh token revoked": {
			func(e *testEnv, u fakecloud.GoogleUser) { e.Revoke(u.RefreshToken) },
			token.ErrLogin, "run: gcloud auth login " + dev,
		},
		"login removed": {
			func(e *testEnv, _ fakecloud.GoogleUser) {
				check.NoError(e.T, os.Remove(filepath.Join(e.Home, loginFile)))
			},
			token.ErrLogin, "no login for " + dev,
		},
		"login cut short": {
			func(e *testEnv, u fakecloud.GoogleUser) { e.Write(loginFile, string(u.JSON()[:60])) },
			token.ErrConfig, "adc.json, line",
		},
		"no such configuration": {
			func(e *testEnv, _ fakecloud.GoogleUser) { e.Setenv("CLOUDSDK_ACTIVE_CONFIG_NAME=prod") },
			token.ErrConfig, `no configuration "prod" (it has: default)`,
		},
		"configuration name is a path": {
			func(e *testEnv, _ fakecloud.GoogleUser) { e.Setenv("CLOUDSDK_ACTIVE_CONFIG_NAME=../x") },
			token.ErrConfig, "CLOUDSDK_ACTIVE_CONFIG_NAME",
		},
		"configuration malformed": {
			func(e *testEnv, _ fakecloud.GoogleUser) { e.configure("[core\naccount = " + dev) },
			token.ErrConfig, "config_default, line 1",
		},
		"account is a path": {
			func(e *testEnv, _ fakecloud.GoogleUser) { e.configure("[core]\naccount = ../../x") },
			token.ErrConfig, "config_default, line 2",
		},
		"override missing": {
			func(e *testEnv, _ fakecloud.GoogleUser) {
				e.configure("[auth]\ncredential_file_override = ~/gone.json")
			},
			token.ErrConfig, "config_default, line 2",
		},
		"token file empty": {
			func(e *testEnv, _ fakecloud.GoogleUser) {
				e.Setenv("CLOUDSDK_AUTH_ACCESS_TOKEN_FILE=" + e.Write("token", ""))
			},
			token.ErrConfig, "does not hold an access token",
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := newTestEnv(t)
			e.writeADC(e.AddGoogleUser(ops).JSON())
			tc.damage(e, e.login(dev))
			e.wantFailure(gke.Config{}, tc.kind, tc.phrase)
		})
	}
}

func TestWithNoActiveAccountOnlyAutoGoesOnToADC(t *testing.T) {
	for name, leave := range map[string]func(*testEnv){
		"logged out": func(e *testEnv) {
			check.NoError(e.T, os.RemoveAll(filepath.Join(e.gcloudDir(), "legacy_credentials", dev)))
			e.configure("[core]\n")
		},
		"account unset":  func(e *testEnv) { e.configure("[core]\nproject = shop\n") },
		"empty variable": func(e *testEnv) { e.Setenv("CLOUDSDK_CORE_ACCOUNT=") },
		"new configuration": func(e *testEnv) {
			e.Write(".config/gcloud/configurations/config_new", "")
			e.Write(".config/gcloud/active_config", "new")
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := newTestEnv(t)
			e.login(dev)
			e.Write(".config/gcloud/credentials.db", "")
			leave(e)
			e.wantFailure(gke.Config{}, token.ErrLogin, "gcloud has no active account", "run: gcloud auth login")

			e.writeADC(e.AddGoogleUser(ops).JSON())
			e.wantToken(e.source(gke.Config{}), ops)
			e.Setenv("GOOGLE_APPLICATION_CREDENTIALS=" + e.Write("adc.json", string(e.AddGoogleUser(ci).JSON())))
			e.wantToken(e.source(gke.Config{}), ci)
			e.wantFailure(gke.Config{Login: gke.LoginGcloud}, token.ErrConfig, "gcloud has no active account", "does not read GOOGLE_APPLICATION_CREDENTIALS")
		})
	}
}

func TestBrokenADCNeverFallsThroughToTheMachine(t *testing.T) {
	e := newTestEnv(t)
	e.SetGCEAccount(ci)
	e.wantFailure(gke.Config{Account: dev}, token.ErrLogin, "no login for "+dev)
	path := e.writeADC(nil)
	e.wantFailure(gke.Config{}, token.ErrConfig, path)
	e.Setenv("GOOGLE_APPLICATION_CREDENTIALS=~/gone.json")
	e.wantFailure(gke.Config{}, token.ErrConfig, "gone.json", "GOOGLE_APPLICATION_CREDENTIALS")
	e.WantCalls(fakecloud.GCEToken, 0)
}

func TestADCIgnoresBrokenGcloudFiles(t *testing.T) {
	e := newTestEnv(t)
	e.configure("nonsense")
	e.writeADC(e.AddGoogleUser(ops).JSON())
	e.wantToken(e.source(gke.Config{Login: gke.LoginADC}), ops)
}

func TestAnEmptyVariableTurnsASettingOff(t *testing.T) {
	e := newTestEnv(t)
	e.login(dev)
	e.AllowImpersonation(deploy, dev)
	e.configure("[core]\naccount = " + dev + "\n[auth]\nimpersonate_service_account = " + deploy)
	e.wantToken(e.source(gke.Config{}), deploy)
	e.Setenv("CLOUDSDK_AUTH_IMPERSONATE_SERVICE_ACCOUNT=")
	e.wantToken(e.source(gke.Config{}), dev)
}

func TestNoCredentialsSaysHowToLogIn(t *testing.T) {
	e := newTestEnv(t)
	e.wantFailure(gke.Config{}, token.ErrLogin, "no Google credentials", "run: gcloud auth login")
	e.wantFailure(gke.Config{Login: gke.LoginADC}, token.ErrLogin, "run: gcloud auth application-default login")
	e.WantCalls(fakecloud.Any, 2)

	e.SetGCEAccount(ci)
	e.Setenv("CLOUDSDK_CORE_CHECK_GCE_METADATA=false")
	e.wantFailure(gke.Config{Login: gke.LoginGcloud}, token.ErrLogin, "gcloud has no active account")
	e.WantCalls(fakecloud.Any, 2)
}

func TestCredentialsInPlaceOfTheirPathAreNotRepeated(t *testing.T) {
	e := newTestEnv(t)
	data := e.AddGoogleUser(dev).JSON()
	for _, value := range []string{string(data), base64.StdEncoding.EncodeToString(data)} {
		e.Setenv("GOOGLE_APPLICATION_CREDENTIALS=" + value)
		_, err := e.source(gke.Config{}).Key()
		e.WantError(err, token.ErrConfig, "takes the path of a file")
		if strings.Contains(err.Error(), value[:20]) {
			t.Errorf("the error repeats the value: %v", err)
		}
	}
}

func TestOnlyTheGivenEnvironmentCounts(t *testing.T) {
	e := newTestEnv(t)
	e.login(dev)
	for _, entry := range e.Env {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
	t.Setenv("CLOUDSDK_AUTH_ACCESS_TOKEN", e.AddAccessToken(ops))
	e.wantToken(e.source(gke.Config{}), dev)
}

func TestCredentialsThatOnlyGcloudCanUseAreRefusedElsewhere(t *testing.T) {
	e := newTestEnv(t)
	e.writeADC(with(t, e.AddServiceAccountKey(ci).JSON(), "universe_domain", "example.com"))
	e.wantFailure(gke.Config{}, token.ErrConfig, "universe example.com")
	e.writeADC(with(t, e.AddFederation(fakecloud.WorkloadAudience, "job").JSON("", ""), "credential_source", object{"certificate": object{}}))
	e.wantFailure(gke.Config{}, token.ErrConfig, "client certificate")
	e.WantCalls(fakecloud.Any, 0)
}

func TestNewRefusesBadOptions(t *testing.T) {
	e := newTestEnv(t)
	for phrase, cfg := range map[string]gke.Config{
		"unknown source":                {Login: "both"},
		"no choice of account":          {Login: gke.LoginADC, Account: dev},
		"not the name of an account":    {Account: "--help"},
		"not the name of a service":     {Impersonate: []string{"a/../b"}},
		`cannot impersonate ""`:         {Impersonate: []string{deploy, ""}},
		"negative":                      {Timeout: -1},
		"a login was chosen too":        {Identity: gke.FromJSON([]byte("{}")), Account: dev},
		"empty or incomplete":           {Identity: gke.FromFederation(fakecloud.WorkloadAudience, nil)},
		"larger than the limit of 1 Mi": {Identity: gke.FromJSON(make([]byte, 1<<20+1))},
	} {
		_, err := gke.New(cfg)
		e.WantError(err, token.ErrConfig, phrase)
	}
}
