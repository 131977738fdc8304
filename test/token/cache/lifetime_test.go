package cache

import (
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
)

// nearExpiry makes every entry due for a refresh, with 2 minutes left.
func nearExpiry(t *testing.T, dir string) {
	rewrite(t, dir, func(e *cache.Entry) {
		e.Minted, e.Token.Expiry = time.Now().Add(-time.Hour), time.Now().Add(2*time.Minute)
	})
}

func TestHungCloudIsNotAwaitedWhileTheOldTokenWorks(t *testing.T) {
	bothClouds(t, func(t *testing.T, s signIn) {
		s.run()
		nearExpiry(t, s.CacheDir())
		s.ResetCalls()
		s.Break(s.op, fakecloud.Hang())
		// It must give up within the first attempt, which gets 5 seconds.
		if _, stderr := s.run(); s.Count(s.op) > 1 || !strings.Contains(stderr, "no answer in time") {
			t.Errorf("%d calls; stderr: %s", s.Count(s.op), stderr)
		}
	})
}

func TestOldEKSTokenIsSignedAgainOnlyIfThatNeedsNoCall(t *testing.T) {
	s := awsRole(t)
	const old = "an old signature"
	run := func(change func(*cache.Entry)) string {
		rewrite(t, s.CacheDir(), change)
		return s.WantCredential(s.Run(s.args...)).Token
	}
	signedAgo := func(d time.Duration) func(*cache.Entry) {
		return func(e *cache.Entry) {
			if strings.HasPrefix(e.Token.Subject, "EKS cluster") {
				e.Token.Value, e.Minted, e.Token.Expiry = old, time.Now().Add(-d), time.Now().Add(15*time.Minute-d)
			}
		}
	}
	s.run()
	if run(signedAgo(2*time.Minute)) != old {
		t.Error("a young token was replaced")
	}
	signed := run(signedAgo(6 * time.Minute))
	if stored, _ := s.run(); signed == old || stored != signed {
		t.Errorf("signed again: %v; stored: %v", signed != old, stored == signed)
	}

	rewrite(t, s.CacheDir(), func(e *cache.Entry) { e.Minted = time.Now().Add(time.Hour) }) // no longer usable
	if run(signedAgo(6*time.Minute)) != old {
		t.Error("a token was replaced although its role's session was gone")
	}
	s.wantCalls(1)
}

// STS gives an expiry by its own clock.
func TestSlowClockDoesNotProlongASession(t *testing.T) {
	s := awsRole(t)
	s.SetClockOffset(4 * time.Minute)
	s.SetSessionLifetime(10 * time.Minute)
	if cred := s.WantCredential(s.Run(s.args...)); time.Until(cred.Expiry) > 10*time.Minute {
		t.Errorf("the token is said to last %v", time.Until(cred.Expiry))
	}
}

func TestOutageAddsNothingToTheList(t *testing.T) {
	bothClouds(t, func(t *testing.T, s signIn) {
		s.Break(s.op, fakecloud.Garbage())
		s.WantFailure(s.Run(s.args...), 5)
		if r := s.Run("cache", "list", "-o", "json"); r.Code != 0 || strings.Contains(r.Stdout, "expires") {
			t.Errorf("got %+v", r)
		}
		s.Restore(s.op)
		s.run()
		s.Run("cache", "clear")
		if left := filesUnder(t, s.CacheDir())[1:]; len(left) > 0 {
			t.Errorf("cache clear left %v", left)
		}
	})
}
