package gke_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A flow is a set-up whose token comes from one operation of the cloud.
type flow struct {
	op    fakecloud.Op
	setUp func(*world) (principal string)
}

func flows() map[string]flow {
	return map[string]flow{
		"user": {fakecloud.GoogleToken, func(w *world) string { return w.login(dev).Email }},
		"key": {fakecloud.GoogleToken, func(w *world) string {
			w.writeADC(w.AddServiceAccountKey(ci).JSON())
			return ci
		}},
		"federation": {fakecloud.GoogleExchange, func(w *world) string {
			job := w.AddFederation(fakecloud.WorkloadAudience, "job")
			w.writeADC(job.JSON(w.write("subject", []byte(job.SubjectToken)), ""))
			return job.Principal
		}},
		"impersonation": {fakecloud.GenerateAccessToken, func(w *world) string {
			w.AllowImpersonation(deploy, dev)
			w.writeADC(w.ImpersonatedJSON(w.AddGoogleUser(dev).JSON(), deploy))
			return deploy
		}},
		"metadata": {fakecloud.GCEToken, func(w *world) string {
			w.SetGCEAccount(ci)
			return ci
		}},
	}
}

func forEachFlow(t *testing.T, test func(w *world, op fakecloud.Op, principal string)) {
	for name, f := range flows() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			test(w, f.op, f.setUp(w))
		})
	}
}

func TestExpiryIsGooglesAndNothingIsReused(t *testing.T) {
	forEachFlow(t, func(w *world, op fakecloud.Op, principal string) {
		w.SetTokenLifetime(20 * time.Minute)
		src := w.source(gke.Config{})
		earliest := time.Now().Add(20*time.Minute - 2*time.Second)
		minted := w.wantToken(src, principal)
		if minted.Expiry.Before(earliest) || minted.Expiry.After(time.Now().Add(20*time.Minute)) || minted.Subject == "" {
			w.t.Errorf("%v for %q, want 20 minutes and a subject", minted, minted.Subject)
		}
		w.wantToken(src, principal)
		w.wantCalls(op, 2)
	})
}

func TestPassingFaultsAreRetried(t *testing.T) {
	forEachFlow(t, func(w *world, op fakecloud.Op, principal string) {
		for _, fault := range []fakecloud.Fault{fakecloud.Status(503), fakecloud.Throttle(), fakecloud.Reset(), fakecloud.Garbage()} {
			w.ResetCalls()
			w.Break(op, fault.Times(1))
			w.wantToken(w.source(gke.Config{}), principal)
			w.wantCalls(op, 2)
		}
	})
}

func TestLastingFaultsAreUnreachable(t *testing.T) {
	forEachFlow(t, func(w *world, op fakecloud.Op, _ string) {
		for _, fault := range []fakecloud.Fault{fakecloud.Status(500), fakecloud.Garbage(), fakecloud.Reply(200, "application/json", "{}")} {
			w.ResetCalls()
			w.Break(op, fault)
			_, err := w.source(gke.Config{}).Token(w.t.Context())
			w.wantError(err, token.ErrUnreachable)
			if w.Count(op) > httpx.Attempts || strings.Contains(token.Remedy(err), "login") {
				w.t.Errorf("%d calls, and the remedy %q", w.Count(op), token.Remedy(err))
			}
		}
		w.Break(op, fakecloud.Endless())
		w.wantFailure(gke.Config{}, token.ErrUnreachable, "16 MiB")
	})
}

func TestAHungServerEndsWithTheTimeoutOrTheContext(t *testing.T) {
	forEachFlow(t, func(w *world, op fakecloud.Op, _ string) {
		w.Break(op, fakecloud.Trickle())
		w.wantFailure(gke.Config{Timeout: 200 * time.Millisecond}, token.ErrUnreachable, "in time")

		w.Break(op, fakecloud.Hang())
		ctx, cancel := context.WithCancel(w.t.Context())
		defer time.AfterFunc(100*time.Millisecond, cancel).Stop()
		_, err := w.source(gke.Config{Timeout: time.Hour}).Token(ctx)
		w.wantError(err, token.ErrUnreachable)
		if !errors.Is(err, context.Canceled) {
			w.t.Errorf("%v does not wrap the context's error", err)
		}
	})
}

func TestARefusalIsNeitherRetriedNorQuoted(t *testing.T) {
	forEachFlow(t, func(w *world, op fakecloud.Op, _ string) {
		secret := w.AddAccessToken(dev)
		w.Break(op, fakecloud.Reply(403, "application/json", `{"error":"access_denied","error_description":"`+secret+`"}`))
		w.wantFailure(gke.Config{}, token.ErrDenied, "403 access_denied")
		w.wantCalls(op, 1)
	})
}

func TestARedirectIsNotFollowed(t *testing.T) {
	w := newWorld(t)
	w.login(dev)
	server := httptest.NewServer(http.RedirectHandler(w.URL+"/token", http.StatusTemporaryRedirect))
	defer server.Close()
	w.setenv("CLOUDSDK_AUTH_TOKEN_HOST=" + server.URL)
	w.wantFailure(gke.Config{HTTPClient: server.Client()}, token.ErrUnreachable, "307")
	w.wantCalls(fakecloud.Any, 0)
}

func TestKeysThatDoNotWork(t *testing.T) {
	w := newWorld(t)
	key := w.AddServiceAccountKey(ci)
	path := w.writeADC(with(t, key.JSON(), "private_key", key.PrivateKey[:200]))
	w.wantFailure(gke.Config{}, token.ErrConfig, path, "private_key")

	w.writeADC(key.JSON())
	w.SetClockOffset(-20 * time.Minute)
	w.wantFailure(gke.Config{}, token.ErrLogin, "clock is 20m", "set the clock")

	w.SetClockOffset(0)
	w.Revoke(key.ID)
	w.wantFailure(gke.Config{}, token.ErrLogin, "invalid_grant", "replace "+path)
}

func TestARawAccessTokenHasNoExpiry(t *testing.T) {
	w := newWorld(t)
	w.setenv("CLOUDSDK_AUTH_ACCESS_TOKEN=" + w.AddAccessToken(dev))
	if minted := w.wantToken(w.source(gke.Config{}), dev); !minted.Expiry.IsZero() {
		t.Errorf("got %v", minted)
	}
	w.wantCalls(fakecloud.Any, 0)
}

func TestImpersonationGoesOnTopOfEverySource(t *testing.T) {
	forEachFlow(t, func(w *world, _ fakecloud.Op, principal string) {
		const target = "target@example-project.iam.gserviceaccount.com"
		cfg := gke.Config{Impersonate: []string{relay, " " + target}}
		w.wantFailure(cfg, token.ErrDenied, "cannot impersonate "+target, "roles/iam.serviceAccountTokenCreator")

		w.AllowImpersonation(relay, principal)
		w.AllowImpersonation(target, relay)
		if minted := w.wantToken(w.source(cfg), target); minted.Subject != target {
			w.t.Errorf("the subject is %q", minted.Subject)
		}
		calls := w.Calls(fakecloud.GenerateAccessToken)
		if last := calls[len(calls)-1]; !slices.Equal(last.Delegates, []string{relay}) {
			w.t.Errorf("the delegates were %q", last.Delegates)
		}
	})
}

func TestImpersonationWithADeadAccessTokenNeedsALogin(t *testing.T) {
	w := newWorld(t)
	dead := w.AddAccessToken(dev)
	w.Revoke(dead)
	w.setenv("CLOUDSDK_AUTH_ACCESS_TOKEN=" + dead)
	w.wantFailure(gke.Config{Impersonate: []string{deploy}}, token.ErrLogin, "replace the access token in CLOUDSDK_AUTH_ACCESS_TOKEN")
}

func TestAnImpersonatedTokenExpiresByTheLocalClock(t *testing.T) {
	w := newWorld(t)
	w.login(dev)
	w.AllowImpersonation(deploy, dev)
	w.SetClockOffset(2 * time.Hour)
	minted := w.wantToken(w.source(gke.Config{Impersonate: []string{deploy}}), deploy)
	if left := time.Until(minted.Expiry); left > 70*time.Minute || left < 50*time.Minute {
		t.Errorf("%s left, want an hour", left)
	}
}

func TestGcloudsProxyAndCASettingsApply(t *testing.T) {
	w := newWorld(t)
	w.login(dev)
	w.setenv("CLOUDSDK_AUTH_TOKEN_HOST=" + w.TLSURL + "/token")
	w.wantFailure(gke.Config{}, token.ErrUnreachable, "cannot trust", "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE")

	// Only the fake's proxy knows the name google.test.
	proxy, err := url.Parse(w.ProxyURL)
	check(t, err)
	unused := httptest.NewServer(http.NotFoundHandler())
	defer unused.Close()
	w.setenv("HTTPS_PROXY="+unused.URL, "CLOUDSDK_AUTH_TOKEN_HOST=https://google.test/token")
	w.configure("[core]\naccount = " + dev + "\ncustom_ca_certs_file = " + w.CAFile +
		"\n[proxy]\ntype = http\naddress = " + proxy.Hostname() + "\nport = " + proxy.Port())
	w.wantToken(w.source(gke.Config{}), dev)
}
