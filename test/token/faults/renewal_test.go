package faults

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

// A renewal has to write to the home directory, where other logins only read.
var renewingLogins = map[string]login{"aws sso renewal": awsSSORenewal, "aws login renewal": awsLoginRenewal}

var expiresAt = regexp.MustCompile(`"expiresAt":"([^"]*)"`)

func loginFile(s signIn) string { return glob(s.T, s.Home, ".aws/*/cache/*.json")[0] }

// setLoginExpiry rewrites the login's file in place.
func setLoginExpiry(s signIn, left time.Duration) {
	path, field := loginFile(s), `"expiresAt":"`+time.Now().Add(left).UTC().Format(time.RFC3339)+`"`
	check.NoError(s.T, os.WriteFile(path, []byte(expiresAt.ReplaceAllString(check.ReadFile(s.T, path), field)), 0o600))
}

// wantTwoRenewals shows that the first renewal saved a refresh token that works.
func wantTwoRenewals(s signIn, run func() clitest.Result) {
	s.T.Helper()
	s.Setenv("KUBE_CLOUD_AUTH_CACHE=none")
	s.WantPrincipal(run(), s.who)
	setLoginExpiry(s, -time.Minute)
	s.WantPrincipal(run(), s.who)
	s.WantCalls(s.op, 2)
}

func TestCommandsWithNoCommonCacheRenewALoginOnce(t *testing.T) {
	t.Parallel()
	runEach(t, renewingLogins, func(t *testing.T, login login) {
		s := login(clitest.New(t))
		s.Break(s.op, fakecloud.Delay(300*time.Millisecond))
		var running []func() clitest.Result
		for range 15 {
			running = append(running, s.Start(s.Command(s.with("--cache", "none")...)), s.Start(s.Command(s.with("--cache-dir", t.TempDir()+"/cache")...)))
		}
		for _, wait := range running {
			s.WantPrincipal(wait(), s.who)
		}
		s.WantCalls(s.op, 1)
	})
}

// Windows cannot rename over a file that another program has open.
func TestLoginThatIsHeldOpenSurvivesRenewal(t *testing.T) {
	t.Parallel()
	runEach(t, renewingLogins, func(t *testing.T, login login) {
		s := login(clitest.New(t))
		reader, err := os.Open(loginFile(s))
		check.NoError(t, err)
		defer reader.Close()
		wantTwoRenewals(s, func() clitest.Result { return s.run() })
	})
}

func TestValidLoginIsUsedWhileItsRenewalHangs(t *testing.T) {
	t.Parallel()
	s := ssoFor(clitest.New(t), 4*time.Minute, fakecloud.SSOCreateToken)
	s.Break(s.op, fakecloud.Hang())
	if r := s.wantToken(); !strings.Contains(r.Stderr, "could not renew the login") {
		t.Errorf("stderr: %s", r.Stderr)
	}
	if calls := s.Count(s.op); calls > 1 {
		t.Errorf("it waited for %d attempts", calls)
	}
}

func TestRenewedLoginIsDatedFromBeforeTheRequest(t *testing.T) {
	t.Parallel()
	runEach(t, renewingLogins, func(t *testing.T, login login) {
		s := login(clitest.New(t))
		s.Break(s.op, fakecloud.Hang())
		wait := s.Start(s.Command(s.args...))
		eventually(t, "the call to the cloud", func() bool { return s.Count(s.op) > 0 })
		latest := time.Now().Add(map[fakecloud.Op]time.Duration{fakecloud.SSOCreateToken: time.Hour, fakecloud.SigninCreateToken: 15 * time.Minute}[s.op])
		time.Sleep(2 * time.Second)
		s.Restore(s.op)
		s.WantPrincipal(wait(), s.who)

		saved, err := time.Parse(time.RFC3339, expiresAt.FindStringSubmatch(check.ReadFile(t, loginFile(s)))[1])
		if err != nil || saved.After(latest) {
			t.Errorf("it expires at %v, after %v; %v", saved, latest, err)
		}
	})
}
