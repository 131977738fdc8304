package faults

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/gofrs/flock"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

const killsPerLogin = 100

func TestKilledMintLeavesNoDamageAndNoLock(t *testing.T) {
	for name, login := range map[string]login{"aws role": awsRole, "aws sso renewal": awsSSORenewal, "gcloud user": gcloudUser} {
		t.Run(name, func(t *testing.T) {
			u, random := clitest.New(t), seeded(1)
			span, afterCall := 10*time.Millisecond, 0
			for kills := 0; kills < killsPerLogin && !t.Failed(); {
				if random.IntN(4) == 0 {
					check.NoError(t, os.RemoveAll(u.CacheDir()))
				}
				s := login(u) // a new one each time, so that there is something to mint
				// The span follows the length of a run, however busy the machine is.
				if !killDuringMint(s, random, span) {
					span = span * 3 / 4
					continue
				}
				span = span * 11 / 10
				kills++
				afterCall += min(1, u.Count(s.op))
				wantRecovery(s)
			}
			t.Logf("%d of %d kills came after the call to the cloud", afterCall, killsPerLogin)
		})
	}
}

// killDuringMint reports whether the kill came before the run's end. Half of the
// kills are timed from the call to the cloud, since the writes come after it.
func killDuringMint(s signIn, random *rand.Rand, span time.Duration) bool {
	s.ResetCalls()
	cmd := s.Command(s.args...)
	wait := s.Start(cmd)
	pause := time.Duration(random.Float64() * float64(span))
	if random.IntN(2) == 0 {
		pause /= 8
		eventually(s.T, "the call to the cloud", func() bool { return s.Count(s.op) > 0 })
	}
	time.Sleep(pause)
	_ = cmd.Process.Kill() // it may have finished

	r := wait()
	if r.Stdout != "" {
		s.WantPrincipal(clitest.Result{Stdout: r.Stdout}, s.who)
	}
	return r.Code != 0
}

func wantRecovery(s signIn) {
	s.T.Helper()
	for _, path := range glob(s.T, s.CacheDir(), "*.lock*") {
		wantUnlocked(s.T, path)
	}
	for _, path := range glob(s.T, s.Home, ".aws/sso/cache/*.json") {
		if !json.Valid([]byte(check.ReadFile(s.T, path))) {
			s.T.Errorf("%s is damaged", path)
		}
	}

	r := s.run()
	// A refresh token works once, so a kill between its use and the saving of the
	// next one ends the login, whatever the client does.
	if r.Code == ExitLogin && s.Count(fakecloud.SSOCreateToken) > 1 {
		s.WantFailure(r, ExitLogin, "aws sso login")
		return
	}
	s.WantPrincipal(r, s.who)
	if len(complaints(r)) > 0 {
		s.T.Errorf("the next run complained: %s", r.Stderr)
	}
}

// wantUnlocked allows a moment, which Windows needs to free a dead process's lock.
func wantUnlocked(t testing.TB, path string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	lock := flock.New(path)
	if locked, err := lock.TryLockContext(ctx, 10*time.Millisecond); !locked {
		t.Fatalf("%s is still locked: %v", path, err)
	}
	check.NoError(t, lock.Unlock())
}
