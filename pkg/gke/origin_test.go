package gke_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func (w *world) origin(cfg gke.Config) gke.Origin {
	w.t.Helper()
	origin, err := w.source(cfg).Origin()
	check(w.t, err)
	for _, secret := range w.Secrets() {
		if strings.Contains(fmt.Sprint(origin), secret) {
			w.t.Errorf("a secret is in %v", origin)
		}
	}
	w.wantCalls(fakecloud.Any, 0)
	return origin
}

func TestOriginExplainsAndPinsTheIdentity(t *testing.T) {
	w := newWorld(t)
	w.login(dev)
	w.configure("[core]\naccount = " + dev + "\nproject = shop\n[compute]\nregion = europe-west1\n[auth]\nimpersonate_service_account = " + deploy)
	o := w.origin(gke.Config{})
	if o.Project != "shop" || o.Location != "europe-west1" || !strings.Contains(o.Source, dev) || !strings.Contains(o.Reason, "config_default, line 2") {
		t.Errorf("got %+v", o)
	}

	want := w.key(gke.Config{})
	w.login(ops)
	if w.key(gke.Config{Login: o.Login, Account: o.Account, Impersonate: o.Impersonate}) != want {
		t.Errorf("%+v does not pin the identity", o)
	}
}

func TestOriginComparesGcloudWithADC(t *testing.T) {
	for name, tc := range map[string]struct {
		adc  func(*world, fakecloud.GoogleUser) []byte
		want string
	}{
		"no ADC":         {nil, ""},
		"the same login": {func(_ *world, u fakecloud.GoogleUser) []byte { return with(t, u.JSON(), "account", "") }, ""},
		"the same name": {func(w *world, _ fakecloud.GoogleUser) []byte {
			return with(t, w.AddGoogleUser(dev).JSON(), "account", dev)
		}, ""},
		"no name": {func(w *world, _ fakecloud.GoogleUser) []byte {
			return with(t, w.AddGoogleUser(ops).JSON(), "account", "")
		}, ""},
		"a key":         {func(w *world, _ fakecloud.GoogleUser) []byte { return w.AddServiceAccountKey(ci).JSON() }, "(" + ci + ") are different"},
		"impersonation": {func(w *world, u fakecloud.GoogleUser) []byte { return w.ImpersonatedJSON(u.JSON(), deploy) }, "(" + deploy + ") are different"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			logins := []gke.Login{gke.LoginAuto}
			if user := w.login(dev); tc.adc != nil {
				w.writeADC(tc.adc(w, user))
				logins = append(logins, gke.LoginADC)
			}
			for _, login := range logins {
				notes := strings.Join(w.origin(gke.Config{Login: login}).Notes, "\n")
				if !strings.Contains(notes, tc.want) || (tc.want == "") != (notes == "") {
					t.Errorf("%s: notes %q, want %q", login, notes, tc.want)
				}
			}
		})
	}
}

func TestOriginSaysWhenTheAccountIsPassedOver(t *testing.T) {
	w := newWorld(t)
	w.setenv("CLOUDSDK_AUTH_ACCESS_TOKEN=" + w.AddAccessToken(ops))
	if o := w.origin(gke.Config{Account: dev}); o.Account != "" || len(o.Notes) != 2 ||
		!strings.Contains(o.Notes[0], dev+" is not used") || !strings.Contains(o.Notes[1], "neither cached nor renewed") {
		t.Errorf("got %+v", o)
	}
}

func TestPrincipalGivesTheNameAndTheSkew(t *testing.T) {
	forEachFlow(t, func(w *world, op fakecloud.Op, principal string) {
		if op == fakecloud.GoogleExchange {
			principal = fakecloud.WorkloadAudience
		}
		w.SetClockOffset(4 * time.Minute)
		got, err := w.source(gke.Config{}).Principal(w.t.Context())
		check(w.t, err)
		if got.Name != principal || (got.ClockSkew+4*time.Minute).Abs() > time.Minute {
			w.t.Errorf("got %+v, want %s and -4m", got, principal)
		}
	})
}

func TestPrincipalGivesTheSkewThatMadeItFail(t *testing.T) {
	w := newWorld(t)
	w.writeADC(w.AddServiceAccountKey(ci).JSON())
	w.SetClockOffset(-20 * time.Minute)
	if got, err := w.source(gke.Config{}).Principal(t.Context()); err == nil || got.ClockSkew < 19*time.Minute {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestPrincipalTrustsGoogleOverALabel(t *testing.T) {
	w := newWorld(t)
	w.writeADC(with(t, w.AddGoogleUser(ops).JSON(), "account", dev))
	if got, err := w.source(gke.Config{}).Principal(t.Context()); err != nil || got.Name != ops {
		t.Errorf("got %+v, %v", got, err)
	}

	w.setenv("CLOUDSDK_AUTH_ACCESS_TOKEN=unknown")
	_, err := w.source(gke.Config{}).Principal(t.Context())
	w.wantError(err, token.ErrLogin, "CLOUDSDK_AUTH_ACCESS_TOKEN")
}
