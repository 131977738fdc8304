package gke_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// An origin is what doctor shows of an identity, and what add writes.
type origin struct {
	Login                                      gke.LoginKind
	Account, Source, Reason, Project, Location string
	Impersonate, Notes                         []string
}

func (e *testEnv) origin(cfg gke.Config) origin {
	e.T.Helper()
	s := e.snapshot(cfg)
	project, location := s.Defaults()
	origin := origin{s.Login, s.Account, s.Description, s.Reason, project, location, s.Impersonate, s.Notes()}
	for _, secret := range e.Secrets() {
		if strings.Contains(fmt.Sprint(origin), secret) {
			e.T.Errorf("a secret is in %v", origin)
		}
	}
	e.WantCalls(fakecloud.Any, 0)
	return origin
}

func TestOriginExplainsAndPinsTheIdentity(t *testing.T) {
	e := newTestEnv(t)
	e.login(dev)
	e.configure("[core]\naccount = " + dev + "\nproject = shop\n[compute]\nregion = europe-west1\n[auth]\nimpersonate_service_account = " + deploy)
	o := e.origin(gke.Config{})
	if o.Project != "shop" || o.Location != "europe-west1" || !strings.Contains(o.Source, dev) || !strings.Contains(o.Reason, "config_default, line 2") {
		t.Errorf("got %+v", o)
	}

	want := e.key(gke.Config{})
	e.login(ops)
	if e.key(gke.Config{Login: o.Login, Account: o.Account, Impersonate: o.Impersonate}) != want {
		t.Errorf("%+v does not pin the identity", o)
	}
}

func TestOriginSaysWhenTheAccountIsIgnored(t *testing.T) {
	e := newTestEnv(t)
	e.Setenv("CLOUDSDK_AUTH_ACCESS_TOKEN=" + e.AddAccessToken(ops))
	if o := e.origin(gke.Config{Account: dev}); o.Account != "" || len(o.Notes) != 2 ||
		!strings.Contains(o.Notes[0], dev+" is not used") || !strings.Contains(o.Notes[1], "neither cached nor renewed") {
		t.Errorf("got %+v", o)
	}
}

func TestPrincipalGivesTheNameAndTheSkew(t *testing.T) {
	forEachFlow(t, func(e *testEnv, op fakecloud.Op, principal string) {
		if op == fakecloud.GoogleExchange {
			principal = fakecloud.WorkloadAudience
		}
		e.SetClockOffset(4 * time.Minute)
		got, err := e.snapshot(gke.Config{}).Principal(e.T.Context())
		check.NoError(e.T, err)
		if got.Name != principal || (got.ClockSkew+4*time.Minute).Abs() > time.Minute {
			e.T.Errorf("got %+v, want %s and -4m", got, principal)
		}
	})
}

func TestPrincipalGivesTheSkewThatMadeItFail(t *testing.T) {
	e := newTestEnv(t)
	e.writeADC(e.AddServiceAccountKey(ci).JSON())
	e.SetClockOffset(-20 * time.Minute)
	if got, err := e.snapshot(gke.Config{}).Principal(t.Context()); err == nil || got.ClockSkew < 19*time.Minute {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestPrincipalTrustsGoogleOverALabel(t *testing.T) {
	e := newTestEnv(t)
	e.writeADC(with(t, e.AddGoogleUser(ops).JSON(), "account", dev))
	if got, err := e.snapshot(gke.Config{}).Principal(t.Context()); err != nil || got.Name != ops {
		t.Errorf("got %+v, %v", got, err)
	}

	e.Setenv("CLOUDSDK_AUTH_ACCESS_TOKEN=unknown")
	_, err := e.snapshot(gke.Config{}).Principal(t.Context())
	e.WantError(err, token.ErrLogin, "CLOUDSDK_AUTH_ACCESS_TOKEN")
}
