package cache

import (
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
)

// rewrite changes every entry in dir.
func rewrite(t *testing.T, dir string, change func(*cache.Entry)) {
	t.Helper()
	store := cache.NewDir(dir)
	entries, err := store.List(t.Context())
	if err != nil || len(entries) == 0 {
		t.Fatalf("%d entries, %v", len(entries), err)
	}
	// Saving removes expired entries, so all are loaded first.
	for i := range entries {
		entries[i], _, _ = store.Load(t.Context(), entries[i].Token.Key)
	}
	for _, e := range entries {
		change(&e)
		if err := store.Save(t.Context(), e); err != nil {
			t.Fatal(err)
		}
	}
}

// age moves the times of every entry in dir back by d, and returns one's value.
func age(t *testing.T, dir string, d time.Duration) (value string) {
	t.Helper()
	rewrite(t, dir, func(e *cache.Entry) {
		e.Minted, e.Renewed, e.Token.Expiry = e.Minted.Add(-d), e.Renewed.Add(-d), e.Token.Expiry.Add(-d)
		value = e.Token.Value
	})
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
