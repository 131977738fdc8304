package gke_test

import (
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

func TestOneTokenServesEveryCluster(t *testing.T) {
	u := newUser(t)
	u.login(dev, "default")
	first := u.wantToken(dev, "--project", "shop")
	// Only the last run looks like client-go's: two would look like a retry after a 401.
	u.wantToken(dev, "--project", "warehouse")
	u.Setenv(fmt.Sprintf(`KUBERNETES_EXEC_INFO={"apiVersion": %q, "kind": "ExecCredential", "spec": {"cluster": {"server": "https://192.0.2.1"}}}`, first.APIVersion))
	if u.wantToken(dev).Token != first.Token {
		t.Error("another cluster got another token")
	}
	u.wantCalls(fakecloud.Any, 1)
}

func TestAShortTokenIsCachedForMostOfItsLife(t *testing.T) {
	u := newUser(t)
	u.login(dev, "default")
	u.SetTokenLifetime(5 * time.Minute)
	for range 3 {
		if left := time.Until(u.wantToken(dev).Expiry); left < 2*time.Minute {
			t.Errorf("client-go is told to ask again in %s", left)
		}
	}
	u.wantCalls(fakecloud.GoogleToken, 1)
}

func TestARepeatedTokenCausesNoRefreshLoop(t *testing.T) {
	u := newUser(t)
	u.SetGCEAccount(ci)
	u.SetTokenLifetime(4 * time.Minute)
	u.RepeatTokens(true)
	first := u.wantToken(ci, "--cache-opaque")
	if u.wantToken(ci, "--cache-opaque", "--refresh").Token != first.Token {
		t.Fatal("the fake did not repeat its token")
	}
	for range 3 {
		u.wantToken(ci, "--cache-opaque")
	}
	u.wantCalls(fakecloud.GCEToken, 2)
}

func TestAChangeOfIdentityShowsAtOnce(t *testing.T) {
	otherDir := func(u user) string {
		u.check(u.AddGoogleUser(ops).WriteGcloud(u.Path("other"), "default"))
		return u.Path("other")
	}
	for name, change := range map[string]func(user){
		"account in the file":       func(u user) { u.Write(defaultConfig, "[core]\naccount = "+ops+"\n") },
		"account variable":          func(u user) { u.Setenv("CLOUDSDK_CORE_ACCOUNT=" + ops) },
		"configuration in the file": func(u user) { u.Write(gcloudDir+"/active_config", "prod") },
		"configuration variable":    func(u user) { u.Setenv("CLOUDSDK_ACTIVE_CONFIG_NAME=prod") },
		"directory variable":        func(u user) { u.Setenv("CLOUDSDK_CONFIG=" + otherDir(u)) },
		"login file of the account": func(u user) {
			u.Write(gcloudDir+"/legacy_credentials/"+dev+"/adc.json", string(u.AddGoogleUser(ops).JSON()))
		},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			u.login(ops, "prod")
			u.login(dev, "default")
			u.wantToken(dev)
			u.wantToken(dev)
			u.wantCalls(fakecloud.GoogleToken, 1)
			change(u)
			u.wantToken(ops)
		})
	}
}

func TestImpersonatedTokensAreCachedApart(t *testing.T) {
	for _, name := range []string{"ADC user", "gcloud access token"} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			principal := sources()[name](u)
			u.AllowImpersonation(deploy, principal)
			u.AllowImpersonation(relay, principal)
			for range 2 {
				u.wantToken(principal)
				u.wantToken(deploy, "--impersonate-service-account", deploy)
				u.wantToken(relay, "--impersonate_service_account="+relay)
			}
			u.wantCalls(fakecloud.GenerateAccessToken, 2)
		})
	}
}

func TestTheMetadataServerIsAskedEachTime(t *testing.T) {
	u := newUser(t)
	for _, account := range []string{ci, deploy} {
		u.SetGCEAccount(account)
		u.wantToken(account)
	}
}

func TestGcloudsDirectoryIsLeftAlone(t *testing.T) {
	u := newUser(t)
	u.login(dev, "default")
	u.writeADC(u.AddGoogleUser(ops).JSON())
	list := func() map[string]time.Time {
		times := map[string]time.Time{}
		u.check(filepath.Walk(u.Path(gcloudDir), func(path string, info fs.FileInfo, err error) error {
			if err == nil {
				times[path] = info.ModTime()
			}
			return err
		}))
		return times
	}
	before := list()
	u.wantToken(dev)
	u.wantToken(ops, "--source", "adc")
	if after := list(); !maps.EqualFunc(before, after, time.Time.Equal) {
		t.Errorf("before: %v\nafter: %v", before, after)
	}
}
