package gke_test

import (
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A flow is a set-up whose token comes from one operation of the cloud.
type flow struct {
	op    fakecloud.Op
	setUp func(*testEnv) (principal string)
}

func flows() map[string]flow {
	return map[string]flow{
		"user": {fakecloud.GoogleToken, func(e *testEnv) string { return e.login(dev).Email }},
		"key": {fakecloud.GoogleToken, func(e *testEnv) string {
			e.writeADC(e.AddServiceAccountKey(ci).JSON())
			return ci
		}},
		"federation": {fakecloud.GoogleExchange, func(e *testEnv) string {
			job := e.AddFederation(fakecloud.WorkloadAudience, "job")
			e.writeADC(job.JSON(e.Write("subject", job.SubjectToken), ""))
			return job.Principal
		}},
		"impersonation": {fakecloud.GenerateAccessToken, func(e *testEnv) string {
			e.AllowImpersonation(deploy, dev)
			e.writeADC(e.ImpersonatedJSON(e.AddGoogleUser(dev).JSON(), deploy))
			return deploy
		}},
		"metadata": {fakecloud.GCEToken, func(e *testEnv) string {
			e.SetGCEAccount(ci)
			return ci
		}},
	}
}

func forEachFlow(t *testing.T, test func(e *testEnv, op fakecloud.Op, principal string)) {
	for name, f := range flows() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := newTestEnv(t)
			test(e, f.op, f.setUp(e))
		})
	}
}

func TestExpiryIsGooglesAndNothingIsReused(t *testing.T) {
	forEachFlow(t, func(e *testEnv, op fakecloud.Op, principal string) {
		e.SetTokenLifetime(20 * time.Minute)
		src := e.source(gke.Config{})
		earliest := time.Now().Add(20*time.Minute - 2*time.Second)
		minted := e.wantToken(src, principal)
		if minted.Expiry.Before(earliest) || minted.Expiry.After(time.Now().Add(20*time.Minute)) || minted.Subject == "" {
			e.T.Errorf("%v for %q, want 20 minutes and a subject", minted, minted.Subject)
		}
		e.wantToken(src, principal)
		e.WantCalls(op, 2)
	})
}

func TestTransientFailuresAreRetried(t *testing.T) {
	forEachFlow(t, func(e *testEnv, op fakecloud.Op, principal string) {
		for _, fault := range []fakecloud.Fault{fakecloud.Status(503), fakecloud.Throttle(), fakecloud.Reset(), fakecloud.Garbage()} {
			e.ResetCalls()
			e.Break(op, fault.Times(1))
			e.wantToken(e.source(gke.Config{}), principal)
			e.WantCalls(op, 2)
		}
	})
}

func TestPersistentFailuresAreUnreachable(t *testing.T) {
	forEachFlow(t, func(e *testEnv, op fakecloud.Op, _ string) {
		for _, fault := range []fakecloud.Fault{fakecloud.Status(500), fakecloud.Garbage(), fakecloud.Reply(200, "application/json", "{}")} {
			e.ResetCalls()
			e.Break(op, fault)
			_, err := e.source(gke.Config{Timeout: time.Second}).Token(e.T.Context())
			e.WantError(err, token.ErrUnreachable)
			if e.Count(op) > httpx.Attempts || strings.Contains(token.Remedy(err), "login") {
				e.T.Errorf("%d calls, and the remedy %q", e.Count(op), token.Remedy(err))
			}
		}
		e.Break(op, fakecloud.Endless())
		e.wantFailure(gke.Config{}, token.ErrUnreachable, "16 MiB")
	})
}

func TestATokenWithNoLifetimeIsABadResponse(t *testing.T) {
	e := newTestEnv(t)
	e.writeADC(with(t, e.AddWorkforceUser("dev").JSON(), "token_url", e.URL+"/token"))
	e.Break(fakecloud.GoogleToken, fakecloud.Reply(200, "application/json", `{"access_token": "a"}`))
	e.wantFailure(gke.Config{}, token.ErrUnreachable, "unexpected response")
}

func TestAnIDTokenDoesNotExtendAKeysToken(t *testing.T) {
	e := newTestEnv(t)
	e.writeADC(e.AddServiceAccountKey(ci).JSON())
	idToken := "e30." + base64.RawURLEncoding.EncodeToString([]byte(`{"exp": 4102444800}`)) + ".e30"
	e.Break(fakecloud.GoogleToken, fakecloud.Reply(200, "application/json", `{"access_token": "a", "expires_in": 600, "id_token": "`+idToken+`"}`))
	minted, err := e.source(gke.Config{}).Token(t.Context())
	if err != nil || time.Until(minted.Expiry) > 10*time.Minute {
		t.Errorf("got %v, %v; want a token of 10 minutes", minted, err)
	}
}

func TestAHungServerEndsWithTheTimeoutOrTheContext(t *testing.T) {
	forEachFlow(t, func(e *testEnv, op fakecloud.Op, _ string) {
		e.Break(op, fakecloud.Trickle())
		e.wantFailure(gke.Config{Timeout: 200 * time.Millisecond}, token.ErrUnreachable, "in time")

		e.Break(op, fakecloud.Hang())
		ctx, cancel := context.WithCancel(e.T.Context())
		defer time.AfterFunc(100*time.Millisecond, cancel).Stop()
		_, err := e.source(gke.Config{Timeout: time.Hour}).Token(ctx)
		if !errors.Is(err, context.Canceled) || errors.Is(err, token.ErrUnreachable) {
			e.T.Errorf("got %v, want the context's error, and nothing to retry", err)
		}
	})
}

func TestADenialIsNeitherRetriedNorQuoted(t *testing.T) {
	forEachFlow(t, func(e *testEnv, op fakecloud.Op, _ string) {
		secret := e.AddAccessToken(dev)
		e.Break(op, fakecloud.Reply(403, "application/json", `{"error":"access_denied","error_description":"`+secret+`"}`))
		e.wantFailure(gke.Config{}, token.ErrDenied, "403 access_denied")
		e.WantCalls(op, 1)
	})
}

func TestARedirectIsNotFollowed(t *testing.T) {
	e := newTestEnv(t)
	e.login(dev)
	server := httptest.NewServer(http.RedirectHandler(e.URL+"/token", http.StatusTemporaryRedirect))
	defer server.Close()
	e.Setenv("CLOUDSDK_AUTH_TOKEN_HOST=" + server.URL)
	e.wantFailure(gke.Config{HTTPClient: server.Client()}, token.ErrUnreachable, "307")
	e.WantCalls(fakecloud.Any, 0)
}

func TestKeysThatDoNotWork(t *testing.T) {
	e := newTestEnv(t)
	key := e.AddServiceAccountKey(ci)
	path := e.writeADC(with(t, key.JSON(), "private_key", key.PrivateKey[:200]))
	e.wantFailure(gke.Config{}, token.ErrConfig, path, "private_key")

	e.writeADC(key.JSON())
	e.SetClockOffset(-20 * time.Minute)
	e.wantFailure(gke.Config{}, token.ErrLogin, "clock is 20m", "set the clock")

	e.SetClockOffset(0)
	e.Revoke(key.ID)
	e.wantFailure(gke.Config{}, token.ErrLogin, "invalid_grant", "replace "+path)
}

func TestARawAccessTokenHasNoExpiry(t *testing.T) {
	e := newTestEnv(t)
	e.Setenv("CLOUDSDK_AUTH_ACCESS_TOKEN=" + e.AddAccessToken(dev))
	if minted := e.wantToken(e.source(gke.Config{}), dev); !minted.Expiry.IsZero() {
		t.Errorf("got %v", minted)
	}
	e.WantCalls(fakecloud.Any, 0)
}

func TestImpersonationGoesOnTopOfEverySource(t *testing.T) {
	forEachFlow(t, func(e *testEnv, _ fakecloud.Op, principal string) {
		const target = "target@example-project.iam.gserviceaccount.com"
		cfg := gke.Config{Impersonate: []string{relay, " " + target}}
		e.wantFailure(cfg, token.ErrDenied, "cannot impersonate "+target, "roles/iam.serviceAccountTokenCreator")

		e.AllowImpersonation(relay, principal)
		e.AllowImpersonation(target, relay)
		if minted := e.wantToken(e.source(cfg), target); minted.Subject != target {
			e.T.Errorf("the subject is %q", minted.Subject)
		}
		calls := e.Calls(fakecloud.GenerateAccessToken)
		if last := calls[len(calls)-1]; !slices.Equal(last.Delegates, []string{relay}) {
			e.T.Errorf("the delegates were %q", last.Delegates)
		}
	})
}

func TestImpersonationWithARevokedAccessTokenNeedsALogin(t *testing.T) {
	e := newTestEnv(t)
	dead := e.AddAccessToken(dev)
	e.Revoke(dead)
	e.Setenv("CLOUDSDK_AUTH_ACCESS_TOKEN=" + dead)
	e.wantFailure(gke.Config{Impersonate: []string{deploy}}, token.ErrLogin, "replace the access token in CLOUDSDK_AUTH_ACCESS_TOKEN")
}

func TestAnImpersonatedTokenExpiresByTheLocalClock(t *testing.T) {
	e := newTestEnv(t)
	e.login(dev)
	e.AllowImpersonation(deploy, dev)
	e.SetClockOffset(2 * time.Hour)
	minted := e.wantToken(e.source(gke.Config{Impersonate: []string{deploy}}), deploy)
	if left := time.Until(minted.Expiry); left > 70*time.Minute || left < 50*time.Minute {
		t.Errorf("%s left, want an hour", left)
	}
}

func TestGcloudsProxyAndCASettingsApply(t *testing.T) {
	e := newTestEnv(t)
	e.login(dev)
	e.Unsetenv("REQUESTS_CA_BUNDLE")
	e.Setenv("CLOUDSDK_AUTH_TOKEN_HOST=" + e.TLSURL + "/token")
	e.wantFailure(gke.Config{}, token.ErrUnreachable, "cannot trust", "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE")

	// Only the fake's proxy knows the name google.test.
	proxy, err := url.Parse(e.ProxyURL)
	check.NoError(t, err)
	unused := httptest.NewServer(http.NotFoundHandler())
	defer unused.Close()
	e.Setenv("HTTPS_PROXY="+unused.URL, "CLOUDSDK_AUTH_TOKEN_HOST=https://google.test/token")
	e.configure("[core]\naccount = " + dev + "\ncustom_ca_certs_file = " + e.CAFile +
		"\n[proxy]\ntype = http\naddress = " + proxy.Hostname() + "\nport = " + proxy.Port())
	e.wantToken(e.source(gke.Config{}), dev)
}
