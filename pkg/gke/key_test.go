package gke_test

import (
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func TestKeyChangesWithAllThatSelectsTheIdentity(t *testing.T) {
	w := newWorld(t)
	job := w.AddFederation(fakecloud.WorkloadAudience, "job")
	var cfg gke.Config
	seen := map[token.Key]string{{}: "the zero key"}
	for _, step := range []struct {
		name   string
		change func()
	}{
		{"ADC", func() { w.writeADC(w.AddGoogleUser(dev).JSON()) }},
		{"another ADC login", func() { w.writeADC(w.AddGoogleUser(ops).JSON()) }},
		{"federation", func() { w.writeADC(job.JSON(w.write("subject", []byte("first")), "")) }},
		{"another subject token", func() { w.write("subject", []byte("other")) }},
		{"gcloud", func() { w.login(dev) }},
		{"a new login under the same name", func() { w.login(dev) }},
		{"another account", func() { w.login(ops) }},
		{"another token host", func() { w.setenv("CLOUDSDK_AUTH_TOKEN_HOST=" + w.TLSURL + "/token") }},
		{"impersonation", func() { w.setenv("CLOUDSDK_AUTH_IMPERSONATE_SERVICE_ACCOUNT=" + relay) }},
		{"another target", func() { cfg.Impersonate = []string{deploy} }},
		{"a delegate", func() { cfg.Impersonate = []string{relay, deploy} }},
		{"another IAM host", func() { w.setenv("CLOUDSDK_API_ENDPOINT_OVERRIDES_IAMCREDENTIALS=" + w.TLSURL) }},
		{"an access token", func() { w.setenv("CLOUDSDK_AUTH_ACCESS_TOKEN=first") }},
		{"another access token", func() { w.setenv("CLOUDSDK_AUTH_ACCESS_TOKEN=other") }},
	} {
		step.change()
		key := w.key(cfg)
		if earlier, ok := seen[key]; ok {
			t.Errorf("%s has the same key as %s", step.name, earlier)
		}
		seen[key] = step.name
	}
	w.wantCalls(fakecloud.Any, 0)
}

func TestKeyIgnoresWhatDoesNotSelectTheIdentity(t *testing.T) {
	w := newWorld(t)
	w.login(dev)
	want := w.wantToken(w.source(gke.Config{}), dev).Key

	w.configure("[core]\nproject = other\naccount = " + dev)
	w.writeADC(w.AddGoogleUser(ops).JSON())
	cfg := gke.Config{Login: gke.LoginGcloud, Account: dev, Project: "third", Helpers: &token.Helpers{}, Timeout: 1, CacheOpaque: true}
	if got := w.key(cfg); got != want || got.IsZero() {
		t.Errorf("key %s, want %s", got, want)
	}
}

func TestOpaqueIdentitiesHaveAKeyOnlyOnRequest(t *testing.T) {
	for name, subject := range map[string]func(*world) object{
		"metadata server": nil,
		"URL":             func(w *world) object { return object{"url": w.URL} },
		"AWS":             func(*world) object { return object{"environment_id": "aws1"} },
		"executable":      func(*world) object { return object{"executable": object{"command": "helper"}} },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			if subject != nil {
				file := with(t, w.AddFederation(fakecloud.WorkloadAudience, "job").JSON("", ""), "credential_source", subject(w))
				w.writeADC(w.ImpersonatedJSON(file, deploy))
			}
			if !w.key(gke.Config{}).IsZero() || !w.key(gke.Config{Impersonate: []string{relay}}).IsZero() {
				t.Error("it has a key by default")
			}
			if w.key(gke.Config{CacheOpaque: true}).IsZero() {
				t.Error("it has no key with CacheOpaque")
			}
		})
	}
}

func TestAGcloudAccountThatIsTheMachinesIsOpaque(t *testing.T) {
	w := newWorld(t)
	w.SetGCEAccount(ci)
	w.configure("[core]\naccount = " + ci)
	if !w.wantToken(w.source(gke.Config{}), ci).Key.IsZero() {
		t.Error("the token would be stored")
	}
	cfg := gke.Config{CacheOpaque: true}
	if got := w.wantToken(w.source(cfg), ci).Key; got.IsZero() || got != w.key(cfg) {
		t.Error("with CacheOpaque, the token does not have the source's key")
	}
}

func TestOneSourceFollowsItsFiles(t *testing.T) {
	w := newWorld(t)
	first, second := w.AddFederation(fakecloud.WorkloadAudience, "first"), w.AddFederation(fakecloud.WorkloadAudience, "second")
	w.writeADC(first.JSON(w.write("subject", []byte(first.SubjectToken+"\n")), ""))
	src := w.source(gke.Config{})
	before := w.wantToken(src, first.Principal)

	w.write("subject", []byte(second.SubjectToken))
	after := w.wantToken(src, second.Principal)
	if after.Key == before.Key || after.Key != w.key(gke.Config{}) {
		t.Error("the token's key is not that of the files it was minted from")
	}
}

func BenchmarkKey(b *testing.B) {
	w := newWorld(b)
	w.login(dev)
	src := w.source(gke.Config{})
	b.ReportAllocs()
	for b.Loop() {
		_, err := src.Key()
		check(b, err)
	}
}
