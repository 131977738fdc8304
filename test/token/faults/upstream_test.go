package faults

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

// slack is ample for a busy machine, yet short of the 30 s that a step would
// take if --timeout did not reach it.
const slack = 20 * time.Second

func TestFailingCloudIsExit5AfterBoundedRetries(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]fakecloud.Fault{
		"reset":        fakecloud.Reset(),
		"throttle":     fakecloud.Throttle(),
		"500":          fakecloud.Status(http.StatusInternalServerError),
		"garbage":      fakecloud.Garbage(),
		"not HTTP":     fakecloud.NotHTTP(),
		"empty object": fakecloud.Reply(http.StatusOK, "application/json", "{}"),
		"null":         fakecloud.Reply(http.StatusOK, "application/json", "null"),
		"sign-in page": fakecloud.Reply(http.StatusOK, "text/html", "<html><body>Welcome to the guest network</body></html>"),
		"endless":      fakecloud.Endless(),
	} {
		t.Run(name, func(t *testing.T) {
			runEach(t, logins, func(t *testing.T, login login) {
				s := login(clitest.New(t))
				s.Break(s.op, fault)
				wantUnreachable(s, s.run())
				// net/http repeats a GET once by itself if a reused connection drops.
				if calls := s.Count(s.op); calls < 1 || calls > 2*httpx.Attempts {
					t.Errorf("%d calls", calls)
				}
				s.Restore(s.op)
				s.wantToken()
			})
		})
	}
}

func TestStalledCloudIsExit5WithinTheTimeout(t *testing.T) {
	t.Parallel()
	runEach(t, map[string]fakecloud.Fault{"hang": fakecloud.Hang(), "trickle": fakecloud.Trickle()}, func(t *testing.T, fault fakecloud.Fault) {
		runEach(t, logins, func(t *testing.T, login login) {
			s := login(clitest.New(t))
			s.Break(s.op, fault)
			wantUnreachable(s, timeOut(s, func() bool { return s.Count(s.op) > 0 }))
		})
	})
}

func TestRepeatedTransientFailuresAreRetried(t *testing.T) {
	t.Parallel()
	runEach(t, map[string]fakecloud.Fault{"reset": fakecloud.Reset(), "throttle": fakecloud.Throttle(), "500": fakecloud.Status(http.StatusInternalServerError)}, func(t *testing.T, fault fakecloud.Fault) {
		runEach(t, logins, func(t *testing.T, login login) {
			s := login(clitest.New(t))
			s.Break(s.op, fault.Times(httpx.Attempts-1))
			s.wantToken()
		})
	})
}

func TestHungRequestIsAnnouncedAndSentAgain(t *testing.T) {
	t.Parallel()
	runEach(t, logins, func(t *testing.T, login login) {
		s := login(clitest.New(t))
		s.Break(s.op, fakecloud.Hang().Times(1))
		if r := s.wantToken(); !strings.Contains(r.Stderr, "waiting for ") {
			t.Errorf("stderr: %s", r.Stderr)
		}
	})
}

func TestInvalidIdentityTokenIsRetried(t *testing.T) {
	t.Parallel()
	s := awsWebIdentity(clitest.New(t))
	refusal := fakecloud.Reply(http.StatusBadRequest, "text/xml",
		"<ErrorResponse><Error><Code>InvalidIdentityToken</Code><Message>Couldn't retrieve verification key</Message></Error></ErrorResponse>")
	s.Break(s.op, refusal.Times(1))
	s.wantToken("--cache", "none")
	s.Break(s.op, refusal)
	s.WantFailure(s.run(), ExitDenied, "verification key", "trust policy")
}

func TestFailureToGetAMetadataSessionIsRetried(t *testing.T) {
	t.Parallel()
	runEach(t, map[string]fakecloud.Fault{"throttle": fakecloud.Throttle(), "reset": fakecloud.Reset()}, func(t *testing.T, fault fakecloud.Fault) {
		s := awsInstance(clitest.New(t))
		s.Break(fakecloud.IMDSToken, fault.Times(1))
		s.wantToken()
	})
}

// complaints is stderr without the reports of slow steps, which a busy machine causes.
func complaints(r clitest.Result) []string {
	return slices.DeleteFunc(slices.Collect(strings.Lines(r.Stderr)), func(line string) bool { return strings.Contains(line, "warning: waiting for ") })
}

// timeOut runs the command with a --timeout that is long enough for it to get
// stuck where it should, and requires it to keep to that.
func timeOut(s signIn, stuck func() bool) clitest.Result {
	s.T.Helper()
	for timeout := time.Second; ; timeout *= 2 {
		start := time.Now()
		r := s.run("--timeout", timeout.String())
		if took := time.Since(start); took > timeout+slack {
			s.T.Errorf("--timeout %v took %v", timeout, took)
		}
		if stuck() {
			return r
		}
		if timeout > slack {
			s.T.Fatalf("it never got far enough: %+v", r)
		}
	}
}

func wantUnreachable(s signIn, r clitest.Result) {
	s.T.Helper()
	s.WantFailure(r, ExitUnreachable)
	lines := complaints(r)
	if len(lines) != 2 || strings.Contains(lines[1], " login") {
		s.T.Errorf("want a cause, and a remedy other than logging in: %s", r.Stderr)
	}
}
