package gke_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func TestReconcilesWithALookUpAndASharedStoreMintOnce(t *testing.T) {
	for name, wrap := range map[string]func(token.Source, cache.Store) token.Source{
		"alone":                 func(src token.Source, _ cache.Store) token.Source { return src },
		"under a private cache": func(src token.Source, _ cache.Store) token.Source { return cache.New(src, cache.Options{}) },
		"under the same store":  func(src token.Source, s cache.Store) token.Source { return cache.New(src, cache.Options{Store: s}) },
	} {
		t.Run(name, func(t *testing.T) {
			e := newTestEnv(t)
			id := e.addCluster(fakecloud.GKECluster{Name: "prod"})
			cfg := gke.Config{Identity: gke.FromJSON(e.AddServiceAccountKey(ci).JSON()), Store: cache.NewMemory(8)}
			for range 5 {
				src := e.source(cfg)
				if got := e.wantToken(wrap(src, cfg.Store), ci); got.Key != e.key(cfg) {
					t.Error("the token does not have the source's key")
				}
				_, err := src.Cluster(t.Context(), id, "")
				check.NoError(t, err)
			}
			e.WantCalls(fakecloud.GoogleToken, 1)

			cfg.Identity = gke.FromJSON(e.AddGoogleUser(dev).JSON())
			e.wantToken(wrap(e.source(cfg), cfg.Store), dev)
		})
	}
}

func TestARevokedTokenInTheStoreIsReplaced(t *testing.T) {
	e := newTestEnv(t)
	e.login(dev)
	src := e.source(gke.Config{Store: cache.NewMemory(8)})
	e.Revoke(e.wantToken(src, dev).Value)
	_, err := src.Cluster(t.Context(), e.addCluster(fakecloud.GKECluster{Name: "prod"}), "")
	check.NoError(t, err)
	e.wantToken(src, dev)
	e.WantCalls(fakecloud.GoogleToken, 2)

	_, err = cache.New(src, cache.Options{}).Refresh(t.Context())
	check.NoError(t, err)
	e.WantCalls(fakecloud.GoogleToken, 3)
}

func TestALookUpWithARevokedTokenReportsWhyRenewalFailed(t *testing.T) {
	e := newTestEnv(t)
	e.login(dev)
	src := e.source(gke.Config{Store: cache.NewMemory(8)})
	e.Revoke(e.wantToken(src, dev).Value)
	e.Break(fakecloud.GoogleToken, fakecloud.Endless())
	_, err := src.Cluster(t.Context(), e.addCluster(fakecloud.GKECluster{Name: "prod"}), "")
	e.WantError(err, token.ErrUnreachable)
}

func TestTheStoreKeepsNoOpaqueIdentity(t *testing.T) {
	e := newTestEnv(t)
	cfg := gke.Config{Store: cache.NewMemory(8)}
	for _, account := range []string{ci, deploy} {
		e.SetGCEAccount(account)
		e.wantToken(e.source(cfg), account)
	}
}

func TestAnEmptyIdentityNeverUsesTheHostsLogin(t *testing.T) {
	e := newTestEnv(t)
	e.login(ops)
	secret := map[string][]byte{"empty": {}, "key.json": e.AddServiceAccountKey(ci).JSON()}
	for _, name := range []string{"missing", "empty"} {
		_, err := gke.New(gke.Config{Identity: gke.FromJSON(secret[name]), Env: e.Env})
		e.WantError(err, token.ErrConfig, "is empty")
	}
	e.wantToken(e.source(gke.Config{Identity: gke.FromJSON(secret["key.json"])}), ci)
}

func TestPrintingAConfigOrASourceShowsNoSecret(t *testing.T) {
	e := newTestEnv(t)
	e.Setenv("CLOUDSDK_AUTH_ACCESS_TOKEN=" + e.AddAccessToken(ops))
	cfg := gke.Config{Identity: gke.FromJSON(e.AddGoogleUser(dev).JSON()), Project: "shop", Env: e.Env}
	src := e.source(cfg)
	for _, value := range []any{cfg, &cfg, src, *src} {
		var text strings.Builder
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%x"} {
			if printed := fmt.Sprintf(verb, value); printed != "gke.Source[login= account= project=shop impersonate=[] injected=true]" && printed != fmt.Sprint(cfg) {
				t.Errorf("%s of %T is %s", verb, value, printed)
			}
		}
		slog.New(slog.NewTextHandler(&text, nil)).Info("", "value", value)
		slog.New(slog.NewJSONHandler(&text, nil)).Info("", "value", value)
		e.WantNoSecret(text.String() + fmt.Sprint(value))
		if strings.Contains(text.String(), "CredentialsJSON") || !strings.Contains(text.String(), "project=shop") {
			t.Errorf("%T is logged as %s", value, &text)
		}
	}
}
