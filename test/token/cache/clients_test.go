package cache

import (
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

// Java's fabric8 client reads both streams from one pipe.
func TestOnePipeForBothStreamsGetsOnlyTheCredential(t *testing.T) {
	bothClouds(t, func(t *testing.T, s signIn) {
		merged := func(more ...string) clitest.Result {
			cmd := s.Command(append(s.args, more...)...)
			text, _ := cmd.CombinedOutput()
			return clitest.Result{Stdout: string(text), Code: cmd.ProcessState.ExitCode()}
		}
		s.Break(s.op, fakecloud.Delay(2500*time.Millisecond))
		s.WantPrincipal(merged(), s.who)
		if r := merged("-v"); !strings.Contains(r.Stdout, "cache hit") {
			t.Errorf("-v printed: %s", r.Stdout)
		}

		s.Break(s.op, fakecloud.Hang())
		if r := merged("--refresh", "--timeout", "4s"); r.Code != 5 || !strings.Contains(r.Stdout, "waiting for") || !strings.Contains(r.Stdout, "hint: ") {
			t.Errorf("a failure printed: %+v", r)
		}
	})
}

// kube-rs runs the plugin three times to build a client, which looks like a 401.
func TestClientThatAsksThreeTimesWaitsOnceAndBrieflyForAHungCloud(t *testing.T) {
	bothClouds(t, func(t *testing.T, s signIn) {
		s.Setenv(clitest.ExecInfo("v1"))
		first, _ := s.run()
		s.ResetCalls()
		s.Break(s.op, fakecloud.Hang())
		second, stderr := s.run()
		third, _ := s.run()
		// It must give up within the first attempt, which gets 5 seconds.
		if second != first || third != first || s.Count(s.op) > 1 {
			t.Errorf("kept: %v, %v; %d calls; stderr: %s", second == first, third == first, s.Count(s.op), stderr)
		}
	})
}
