package gke_test

import (
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func TestKeyChangesWithAllThatSelectsTheIdentity(t *testing.T) {
	e := newTestEnv(t)
	job := e.AddFederation(fakecloud.WorkloadAudience, "job")
	var cfg gke.Config
	seen := map[token.Key]string{{}: "the zero key"}
	for _, step := range []struct {
		name   string
		change func()
	}{
		{"ADC", func() { e.writeADC(e.AddGoogleUser(dev).JSON()) }},
		{"another ADC login", func() { e.writeADC(e.AddGoogleUser(ops).JSON()) }},
		{"federation", func() { e.writeADC(job.JSON(e.Write("subject", "first"), "")) }},
		{"another subject token", func() { e.Write("subject", "other") }},
		{"gcloud", func() { e.login(dev) }},
		{"a new login under the same name", func() { e.login(dev) }},
		{"another account", func() { e.login(ops) }},
		{"another token host", func() { e.Setenv("CLOUDSDK_AUTH_TOKEN_HOST=" + e.TLSURL + "/token") }},
		{"impersonation", func() { e.Setenv("CLOUDSDK_AUTH_IMPERSONATE_SERVICE_ACCOUNT=" + relay) }},
		{"another target", func() { cfg.Impersonate = []string{deploy} }},
		{"a delegate", func() { cfg.Impersonate = []string{relay, deploy} }},
		{"another IAM host", func() { e.Setenv("CLOUDSDK_API_ENDPOINT_OVERRIDES_IAMCREDENTIALS=" + e.TLSURL) }},
		{"an access token", func() { e.Setenv("CLOUDSDK_AUTH_ACCESS_TOKEN=first") }},
		{"another access token", func() { e.Setenv("CLOUDSDK_AUTH_ACCESS_TOKEN=other") }},
	} {
		step.change()
		key := e.key(cfg)
		if earlier, ok := seen[key]; ok {
			t.Errorf("%s has the same key as %s", step.name, earlier)
		}
		seen[key] = step.name
	}
	e.WantCalls(fakecloud.Any, 0)
}

func TestKeyIgnoresWhatDoesNotSelectTheIdentity(t *testing.T) {
	e := newTestEnv(t)
	e.login(dev)
	want := e.wantToken(e.source(gke.Config{}), dev).Key

	e.configure("[core]\nproject = other\naccount = " + dev)
	e.writeADC(e.AddGoogleUser(ops).JSON())
	cfg := gke.Config{Login: gke.LoginGcloud, Account: dev, Project: "third", Helpers: &token.Helpers{}, Timeout: 1, CacheOpaque: true}
	if got := e.key(cfg); got != want || got.IsZero() {
		t.Errorf("key %s, want %s", got, want)
	}
}

func TestOpaqueIdentitiesHaveAKeyOnlyOnRequest(t *testing.T) {
	for name, subject := range map[string]func(*testEnv) object{
		"metadata server": nil,
		"URL":             func(e *testEnv) object { return object{"url": e.URL} },
		"AWS":             func(*testEnv) object { return object{"environment_id": "aws1"} },
		"executable":      func(*testEnv) object { return object{"executable": object{"command": "helper"}} },
	} {
		t.Run(name, func(t *testing.T) {
			e := newTestEnv(t)
			if subject != nil {
				file := with(t, e.AddFederation(fakecloud.WorkloadAudience, "job").JSON("", ""), "credential_source", subject(e))
				e.writeADC(e.ImpersonatedJSON(file, deploy))
			}
			if !e.key(gke.Config{}).IsZero() || !e.key(gke.Config{Impersonate: []string{relay}}).IsZero() {
				t.Error("it has a key by default")
			}
			if e.key(gke.Config{CacheOpaque: true}).IsZero() {
				t.Error("it has no key with CacheOpaque")
			}
		})
	}
}

func TestAGcloudAccountThatIsTheMachinesIsOpaque(t *testing.T) {
	e := newTestEnv(t)
	e.SetGCEAccount(ci)
	e.configure("[core]\naccount = " + ci)
	if !e.wantToken(e.source(gke.Config{}), ci).Key.IsZero() {
		t.Error("the token would be stored")
	}
	cfg := gke.Config{CacheOpaque: true}
	if got := e.wantToken(e.source(cfg), ci).Key; got.IsZero() || got != e.key(cfg) {
		t.Error("with CacheOpaque, the token does not have the source's key")
	}
}

func TestOneSourceFollowsItsFiles(t *testing.T) {
	e := newTestEnv(t)
	first, second := e.AddFederation(fakecloud.WorkloadAudience, "first"), e.AddFederation(fakecloud.WorkloadAudience, "second")
	e.writeADC(first.JSON(e.Write("subject", first.SubjectToken+"\n"), ""))
	src := e.source(gke.Config{})
	before := e.wantToken(src, first.Principal)

	e.Write("subject", second.SubjectToken)
	after := e.wantToken(src, second.Principal)
	if after.Key == before.Key || after.Key != e.key(gke.Config{}) {
		t.Error("the token's key is not that of the files it was minted from")
	}
}

func BenchmarkKey(b *testing.B) {
	e := newTestEnv(b)
	e.login(dev)
	src := e.source(gke.Config{})
	b.ReportAllocs()
	for b.Loop() {
		_, err := src.Key()
		check.NoError(b, err)
	}
}
