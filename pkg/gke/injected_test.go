package gke_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/oauth2"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const googleTokenURL = "https://oauth2.googleapis.com/token"

type tokenSourceFunc func() (*oauth2.Token, error)

func (f tokenSourceFunc) Token() (*oauth2.Token, error) { return f() }

func federation(job fakecloud.Federation) *gke.Identity {
	return gke.FromFederation(job.Audience, func(context.Context) (string, error) { return job.SubjectToken, nil })
}

// inject returns a source with no Env, whose client sends every request to the fake.
func (e *testEnv) inject(cfg gke.Config) *gke.Source {
	e.T.Helper()
	cfg.HTTPClient = e.Client()
	src, err := gke.New(cfg)
	check.NoError(e.T, err)
	return src
}

func TestAnInjectedIdentityIgnoresTheProcess(t *testing.T) {
	e := newTestEnv(t)
	t.Setenv("CLOUDSDK_AUTH_ACCESS_TOKEN", e.AddAccessToken(ops))
	t.Setenv("CLOUDSDK_AUTH_IMPERSONATE_SERVICE_ACCOUNT", relay)
	t.Setenv("CLOUDSDK_AUTH_TOKEN_HOST", "not a URL")

	job := e.AddFederation(fakecloud.WorkloadAudience, "job")
	for principal, cfg := range map[string]gke.Config{
		dev:           {Identity: gke.FromTokenSource(oauth2.StaticTokenSource(&oauth2.Token{AccessToken: e.AddAccessToken(dev)}))},
		ci:            {Identity: gke.FromJSON(with(t, e.AddServiceAccountKey(ci).JSON(), "token_uri", googleTokenURL))},
		job.Principal: {Identity: federation(job)},
	} {
		e.wantToken(e.inject(cfg), principal)
		e.AllowImpersonation(deploy, principal)
		cfg.Impersonate = []string{deploy}
		e.wantToken(e.inject(cfg), deploy)
	}
}

func TestInjectedIdentitiesShareTokensOnlyByName(t *testing.T) {
	e := newTestEnv(t)
	static := oauth2.StaticTokenSource(&oauth2.Token{AccessToken: "token"})
	workload := federation(e.AddFederation(fakecloud.WorkloadAudience, "job"))
	workforce := federation(e.AddFederation(fakecloud.WorkforceAudience, "job"))
	if !e.key(gke.Config{Identity: gke.FromTokenSource(static)}).IsZero() || !e.key(gke.Config{Identity: workload, CacheOpaque: true}).IsZero() {
		t.Error("an identity with no name has a key")
	}
	seen := map[token.Key]bool{{}: true}
	for i, cfg := range []gke.Config{
		{Identity: gke.FromTokenSource(static).WithCacheKey("a")},
		{Identity: gke.FromTokenSource(static).WithCacheKey("b")},
		{Identity: gke.FromTokenSource(static).WithCacheKey("a"), Impersonate: []string{deploy}},
		{Identity: workload.WithCacheKey("a")},
		{Identity: workforce.WithCacheKey("a")},
		{Identity: gke.FromJSON(e.AddGoogleUser(dev).JSON())},
		{Identity: gke.FromJSON(e.AddGoogleUser(dev).JSON()).WithCacheKey("a")},
		{Identity: gke.FromJSON(e.AddGoogleUser(ops).JSON()).WithCacheKey("a")},
	} {
		key := e.key(cfg)
		if seen[key] || key != e.key(cfg) {
			t.Errorf("identity %d has no stable key of its own", i)
		}
		seen[key] = true
	}
}

func TestUntrustedJSONMayNameOnlyGooglesServers(t *testing.T) {
	e := newTestEnv(t)
	var visits atomic.Int32
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { visits.Add(1) }))
	defer other.Close()
	e.Setenv("GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES=1")

	job := e.AddFederation(fakecloud.WorkloadAudience, "job")
	fromFile := job.JSON(e.Write("subject", job.SubjectToken), "")
	user := e.AddGoogleUser(dev).JSON()
	for _, data := range [][]byte{
		fromFile,
		e.ImpersonatedJSON(fromFile, deploy),
		with(t, fromFile, "credential_source", object{"url": other.URL}),
		with(t, fromFile, "credential_source", object{"executable": object{"command": "helper"}}),
		with(t, fromFile, "credential_source", object{"environment_id": "aws1", "url": other.URL, "region_url": other.URL}),
		with(t, user, "token_uri", other.URL),
		with(t, e.AddServiceAccountKey(ci).JSON(), "token_uri", other.URL),
		with(t, e.AddWorkforceUser("dev").JSON(), "token_url", other.URL),
		e.ImpersonatedJSON(with(t, user, "token_uri", other.URL), deploy),
		with(t, e.ImpersonatedJSON(user, deploy), "service_account_impersonation_url", other.URL+"/serviceAccounts/"+deploy+":generateAccessToken"),
	} {
		e.wantFailure(gke.Config{Identity: gke.FromJSON(data), Helpers: &token.Helpers{}}, token.ErrConfig, "is refused", "FromTrustedJSON")
	}
	e.WantCalls(fakecloud.Any, 0)
	if visits.Load() != 0 {
		t.Error("the other server was called")
	}
	e.wantToken(e.source(gke.Config{Identity: gke.FromTrustedJSON(fromFile)}), job.Principal)
}

func TestErrorsOfTheCallersCodeAreClassified(t *testing.T) {
	e := newTestEnv(t)
	secret := e.AddAccessToken(dev)
	reply := func(status int) error {
		return &oauth2.RetrieveError{Response: &http.Response{StatusCode: status}, Body: []byte(secret)}
	}
	for _, tc := range []struct {
		err  error
		kind token.Kind
	}{
		{nil, token.ErrLogin},
		{reply(400), token.ErrLogin},
		{reply(503), token.ErrUnreachable},
		{context.DeadlineExceeded, token.ErrUnreachable},
		{errors.New(`status code 400: {"token": "` + secret + `"}`), token.ErrLogin},
		{token.ErrDenied.Errorf("suspended").WithRemedy("pay"), token.ErrDenied},
	} {
		e.wantFailure(gke.Config{Identity: gke.FromTokenSource(tokenSourceFunc(func() (*oauth2.Token, error) { return nil, tc.err }))}, tc.kind)
		failing := func(context.Context) (string, error) { return "", tc.err }
		e.wantFailure(gke.Config{Identity: gke.FromFederation(fakecloud.WorkloadAudience, failing)}, tc.kind)
	}
	expired := &oauth2.Token{AccessToken: secret, Expiry: time.Now().Add(-time.Minute)}
	e.wantFailure(gke.Config{Identity: gke.FromTokenSource(oauth2.StaticTokenSource(expired))}, token.ErrLogin, "expired")
}

func TestAHungTokenSourceIsNotWaitedFor(t *testing.T) {
	hung := tokenSourceFunc(func() (*oauth2.Token, error) {
		<-t.Context().Done()
		return nil, t.Context().Err()
	})
	newTestEnv(t).wantFailure(gke.Config{Identity: gke.FromTokenSource(hung), Timeout: time.Millisecond}, token.ErrUnreachable)
}

func TestASourceLeavesNoGoroutineBehind(t *testing.T) {
	e := newTestEnv(t)
	e.AllowImpersonation(deploy, dev)
	src := e.source(gke.Config{Identity: gke.FromJSON(e.AddGoogleUser(dev).JSON()), Impersonate: []string{deploy}})
	before := goleak.IgnoreCurrent()
	e.wantToken(src, deploy)
	deadline := time.Now().Add(time.Minute)
	for err := goleak.Find(before); err != nil; err = goleak.Find(before) {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

func TestACancelledCallbackIsNotRetryable(t *testing.T) {
	e := newTestEnv(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, cfg := range []gke.Config{
		{Identity: gke.FromTokenSource(tokenSourceFunc(func() (*oauth2.Token, error) { return nil, ctx.Err() }))},
		{Identity: gke.FromFederation(fakecloud.WorkloadAudience, func(ctx context.Context) (string, error) { return "", ctx.Err() })},
	} {
		if _, err := e.source(cfg).Token(ctx); !errors.Is(err, context.Canceled) || errors.Is(err, token.ErrUnreachable) {
			t.Errorf("got %v", err)
		}
	}
}
