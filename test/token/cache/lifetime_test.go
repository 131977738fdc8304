package cache

import (
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
)

// nearExpiry makes every entry due for a refresh, with 2 minutes left.
func (s signIn) nearExpiry() {
	s.EditCache(func(e *cache.Entry) {
		e.Minted, e.Token.Expiry = time.Now().Add(-time.Hour), time.Now().Add(2*time.Minute)
	})
}

func TestHungCloudIsNotAwaitedWhileTheOldTokenWorks(t *testing.T) {
	bothClouds(t, func(t *testing.T, s signIn) {
		s.run()
		s.nearExpiry()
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
	// signedAgo reports whether the next run replaces a token that was signed d ago.
	signedAgo := func(d time.Duration) (replaced bool) {
		s.EditCache(func(e *cache.Entry) {
			if strings.HasPrefix(e.Token.Subject, "EKS cluster") {
				e.Minted, e.Token.Expiry = time.Now().Add(-d), time.Now().Add(15*time.Minute-d)
			}
		})
		_, stderr := s.run("-v")
		return strings.Contains(stderr, "signed the cached token again")
	}
	s.run()
	if signedAgo(2 * time.Minute) {
		t.Error("a young token was replaced")
	}
	if !signedAgo(6 * time.Minute) {
		t.Error("an old token was kept")
	}
	if r := s.Run(append(s.args, "-v")...); strings.Contains(r.Stderr, "signed the cached") || time.Until(s.WantCredential(r).Expiry) < 10*time.Minute {
		t.Errorf("the new signature was not stored: %s", r.Stderr)
	}

	s.EditCache(func(e *cache.Entry) { e.Minted = time.Now().Add(time.Hour) }) // no longer usable
	if signedAgo(6 * time.Minute) {
		t.Error("a token was replaced although its role's session was gone")
	}
	s.wantCalls(1)
}
