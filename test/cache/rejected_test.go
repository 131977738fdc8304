package cache

import (
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// age moves the times of every entry in dir back by d, and returns one's value.
func age(t *testing.T, dir string, d time.Duration) (value string) {
	t.Helper()
	store := cache.NewDir(dir)
	entries, err := store.List(t.Context())
	if err != nil || len(entries) == 0 {
		t.Fatalf("%d entries, %v", len(entries), err)
	}
	for _, listed := range entries {
		e, _, _ := store.Load(t.Context(), listed.Token.Key)
		e.Minted, e.Renewed = e.Minted.Add(-d), e.Renewed.Add(-d)
		e.Token = token.Token{Value: e.Token.Value, Key: e.Token.Key, Expiry: e.Token.Expiry.Add(-d)}
		if err := store.Save(t.Context(), e); err != nil {
			t.Fatal(err)
		}
		value = e.Token.Value
	}
	return value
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

		age(t, s.CacheDir(), 30*time.Second)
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
