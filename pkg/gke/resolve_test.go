package gke_test

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func TestEachSourceComesBeforeThoseBeneathIt(t *testing.T) {
	w := newWorld(t)
	var cfg gke.Config
	for _, step := range []struct {
		principal string
		add       func(principal string)
	}{
		{"machine@example.com", w.SetGCEAccount},
		{"adc-file@example.com", func(p string) { w.writeADC(w.AddGoogleUser(p).JSON()) }},
		{"adc-variable@example.com", func(p string) {
			w.setenv("GOOGLE_APPLICATION_CREDENTIALS=" + w.write("adc.json", w.AddGoogleUser(p).JSON()))
		}},
		{"active@example.com", func(p string) { w.login(p) }},
		{"account-variable@example.com", func(p string) {
			w.login(p)
			w.login(dev)
			w.setenv("CLOUDSDK_CORE_ACCOUNT=" + p)
		}},
		{dev, func(p string) { cfg.Account = p }},
		{"override@example.com", func(p string) {
			w.setenv("CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE=" + w.write("override.json", w.AddGoogleUser(p).JSON()))
		}},
		{"token-file@example.com", func(p string) {
			w.write("token", []byte(w.AddAccessToken(p)+"\r\n"))
			w.configure("[auth]\naccess_token_file = ~/token\n")
		}},
		{"token-variable@example.com", func(p string) { w.setenv("CLOUDSDK_AUTH_ACCESS_TOKEN=" + w.AddAccessToken(p)) }},
	} {
		step.add(step.principal)
		w.wantToken(w.source(cfg), step.principal)
	}
	w.wantToken(w.source(gke.Config{Login: gke.LoginADC}), "adc-variable@example.com")
}

func TestABrokenLoginNeverFallsThrough(t *testing.T) {
	loginFile := filepath.Join(".config", "gcloud", "legacy_credentials", dev, "adc.json")
	for name, tc := range map[string]struct {
		damage func(*world, fakecloud.GoogleUser)
		kind   token.Kind
		phrase string
	}{
		"refresh token revoked": {
			func(w *world, u fakecloud.GoogleUser) { w.Revoke(u.RefreshToken) },
			token.ErrLogin, "run: gcloud auth login " + dev,
		},
		"login removed": {
			func(w *world, _ fakecloud.GoogleUser) { check(w.t, os.Remove(filepath.Join(w.home, loginFile))) },
			token.ErrLogin, "no login for " + dev,
		},
		"login cut short": {
			func(w *world, u fakecloud.GoogleUser) { w.write(loginFile, u.JSON()[:60]) },
			token.ErrConfig, "adc.json, line",
		},
		"no such configuration": {
			func(w *world, _ fakecloud.GoogleUser) { w.setenv("CLOUDSDK_ACTIVE_CONFIG_NAME=prod") },
			token.ErrConfig, `no configuration "prod" (it has: default)`,
		},
		"configuration name is a path": {
			func(w *world, _ fakecloud.GoogleUser) { w.write(".config/gcloud/active_config", []byte("../x")) },
			token.ErrConfig, "active_config",
		},
		"configuration malformed": {
			func(w *world, _ fakecloud.GoogleUser) { w.configure("[core\naccount = " + dev) },
			token.ErrConfig, "config_default, line 1",
		},
		"account is a path": {
			func(w *world, _ fakecloud.GoogleUser) { w.configure("[core]\naccount = ../../x") },
			token.ErrConfig, "config_default, line 2",
		},
		"override missing": {
			func(w *world, _ fakecloud.GoogleUser) { w.configure("[auth]\ncredential_file_override = ~/gone.json") },
			token.ErrConfig, "config_default, line 2",
		},
		"token file empty": {
			func(w *world, _ fakecloud.GoogleUser) {
				w.setenv("CLOUDSDK_AUTH_ACCESS_TOKEN_FILE=" + w.write("token", nil))
			},
			token.ErrConfig, "does not hold an access token",
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.writeADC(w.AddGoogleUser(ops).JSON())
			tc.damage(w, w.login(dev))
			w.wantFailure(gke.Config{}, tc.kind, tc.phrase)
		})
	}
}

func TestWithNoActiveAccountOnlyAutoGoesOnToADC(t *testing.T) {
	for name, leave := range map[string]func(*world){
		"logged out": func(w *world) {
			check(w.t, os.RemoveAll(filepath.Join(w.gcloudDir(), "legacy_credentials", dev)))
			w.configure("[core]\n")
		},
		"account unset":  func(w *world) { w.configure("[core]\nproject = shop\n") },
		"empty variable": func(w *world) { w.setenv("CLOUDSDK_CORE_ACCOUNT=") },
		"new configuration": func(w *world) {
			w.write(".config/gcloud/configurations/config_new", nil)
			w.write(".config/gcloud/active_config", []byte("new"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.login(dev)
			w.write(".config/gcloud/credentials.db", nil)
			leave(w)
			w.wantFailure(gke.Config{}, token.ErrLogin, "gcloud has no active account", "run: gcloud auth login")

			w.writeADC(w.AddGoogleUser(ops).JSON())
			w.wantToken(w.source(gke.Config{}), ops)
			w.setenv("GOOGLE_APPLICATION_CREDENTIALS=" + w.write("adc.json", w.AddGoogleUser(ci).JSON()))
			w.wantToken(w.source(gke.Config{}), ci)
			w.wantFailure(gke.Config{Login: gke.LoginGcloud}, token.ErrLogin, "gcloud has no active account")
		})
	}
}

func TestBrokenADCNeverFallsThroughToTheMachine(t *testing.T) {
	w := newWorld(t)
	w.SetGCEAccount(ci)
	w.wantFailure(gke.Config{Account: dev}, token.ErrLogin, "no login for "+dev)
	path := w.writeADC(nil)
	w.wantFailure(gke.Config{}, token.ErrConfig, path)
	w.setenv("GOOGLE_APPLICATION_CREDENTIALS=~/gone.json")
	w.wantFailure(gke.Config{}, token.ErrConfig, "gone.json", "GOOGLE_APPLICATION_CREDENTIALS")
	w.wantCalls(fakecloud.GCEToken, 0)
}

func TestADCWorksHoweverBrokenGcloudIs(t *testing.T) {
	w := newWorld(t)
	w.configure("nonsense")
	w.writeADC(w.AddGoogleUser(ops).JSON())
	w.wantToken(w.source(gke.Config{Login: gke.LoginADC}), ops)
}

func TestAnEmptyVariableTurnsASettingOff(t *testing.T) {
	w := newWorld(t)
	w.login(dev)
	w.AllowImpersonation(deploy, dev)
	w.configure("[core]\naccount = " + dev + "\n[auth]\nimpersonate_service_account = " + deploy)
	w.wantToken(w.source(gke.Config{}), deploy)
	w.setenv("CLOUDSDK_AUTH_IMPERSONATE_SERVICE_ACCOUNT=")
	w.wantToken(w.source(gke.Config{}), dev)
}

func TestNoCredentialsSaysHowToLogIn(t *testing.T) {
	w := newWorld(t)
	w.wantFailure(gke.Config{}, token.ErrLogin, "no Google credentials", "run: gcloud auth login")
	w.wantFailure(gke.Config{Login: gke.LoginADC}, token.ErrLogin, "run: gcloud auth application-default login")
	w.wantCalls(fakecloud.Any, 2)

	w.SetGCEAccount(ci)
	w.setenv("CLOUDSDK_CORE_CHECK_GCE_METADATA=false")
	w.wantFailure(gke.Config{Login: gke.LoginGcloud}, token.ErrLogin, "gcloud has no active account")
	w.wantCalls(fakecloud.Any, 2)
}

func TestCredentialsInPlaceOfTheirPathAreNotRepeated(t *testing.T) {
	w := newWorld(t)
	data := w.AddGoogleUser(dev).JSON()
	for _, value := range []string{string(data), base64.StdEncoding.EncodeToString(data)} {
		w.setenv("GOOGLE_APPLICATION_CREDENTIALS=" + value)
		_, err := w.source(gke.Config{}).Key()
		w.wantError(err, token.ErrConfig, "takes the path of a file")
		if strings.Contains(err.Error(), value[:20]) {
			t.Errorf("the error repeats the value: %v", err)
		}
	}
}

func TestOnlyTheGivenEnvironmentCounts(t *testing.T) {
	w := newWorld(t)
	w.login(dev)
	for _, entry := range w.env {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
	t.Setenv("CLOUDSDK_AUTH_ACCESS_TOKEN", w.AddAccessToken(ops))
	w.wantToken(w.source(gke.Config{}), dev)
}

func TestCredentialsThatOnlyGcloudCanUseAreRefusedElsewhere(t *testing.T) {
	w := newWorld(t)
	w.writeADC(with(t, w.AddServiceAccountKey(ci).JSON(), "universe_domain", "example.com"))
	w.wantFailure(gke.Config{}, token.ErrConfig, "universe example.com")
	w.writeADC(with(t, w.AddFederation(fakecloud.WorkloadAudience, "job").JSON("", ""), "credential_source", object{"certificate": object{}}))
	w.wantFailure(gke.Config{}, token.ErrConfig, "client certificate")
	w.wantCalls(fakecloud.Any, 0)
}

func TestNewRefusesBadOptions(t *testing.T) {
	w := newWorld(t)
	for phrase, cfg := range map[string]gke.Config{
		"unknown source":                {Login: "both"},
		"no choice of account":          {Login: gke.LoginADC, Account: dev},
		"not the name of an account":    {Account: "--help"},
		"not the name of a service":     {Impersonate: []string{"a/../b"}},
		`cannot impersonate ""`:         {Impersonate: []string{deploy, ""}},
		"negative":                      {Timeout: -1},
		"more than one identity":        {CredentialsJSON: []byte("{}"), Federation: &gke.Federation{}},
		"a login was chosen too":        {CredentialsJSON: []byte("{}"), Account: dev},
		"the federation is incomplete":  {Federation: &gke.Federation{Audience: fakecloud.WorkloadAudience}},
		"larger than the limit of 1 Mi": {CredentialsJSON: make([]byte, 1<<20+1)},
	} {
		_, err := gke.New(cfg)
		w.wantError(err, token.ErrConfig, phrase)
	}
}
