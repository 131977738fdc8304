package cache

import (
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
)

// age moves the times of every entry back by d.
func (s signIn) age(d time.Duration) {
	s.EditCache(func(e *cache.Entry) {
		e.Minted, e.Renewed, e.Token.Expiry = e.Minted.Add(-d), e.Renewed.Add(-d), e.Token.Expiry.Add(-d)
	})
}

// The test process is the parent of every run, as one kubectl would be.
func TestClientThatAsksAgainEarlyGetsANewTokenAtMostEvery30Seconds(t *testing.T) {
	bothClouds(t, func(t *testing.T, s signIn) {
		s.Setenv(clitest.ExecInfo("v1"))
		first, _ := s.run()
		second, _ := s.run()
		s.wantCalls(2)

		if third, _ := s.run(); second == first || third != second {
			t.Errorf("replaced: %v; then kept: %v", second != first, third == second)
		}
		s.wantCalls(2)

		s.age(30 * time.Second)
		s.run()
		s.wantCalls(3)
	})
}

func TestScriptThatAsksAgainIsNoSignOfRejection(t *testing.T) {
	bothClouds(t, func(_ *testing.T, s signIn) {
		s.run()
		s.run()
		s.wantCalls(1)
	})
}
