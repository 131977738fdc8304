//go:build unix

package cache

import (
	"bufio"
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

// awsHelper has a credential_process that adds a line to the file "runs", runs the
// script, and prints the file "reply".
func awsHelper(t *testing.T, script string) signIn {
	t.Parallel()
	u := clitest.New(t)
	u.Setenv("PATH=/bin:/usr/bin")
	u.Write("runs", "")
	u.Write("reply", string(u.Cloud.AddSession(devARN, time.Hour).ProcessJSON()))
	u.Write(".aws/config", "[default]\ncredential_process = sh "+u.Write("helper.sh", "echo >>runs\n"+script+"\ncat reply\n")+"\n")
	return signIn{User: u, args: []string{"eks", "--cluster-name", clitest.Cluster}, who: devARN}
}

func (s signIn) helperRuns() int {
	runs, err := os.ReadFile(s.Path("runs"))
	check.NoError(s.T, err)
	return len(runs)
}

// startWaiting starts a command, and returns once it says that it waits for another.
func (s signIn) startWaiting() (wait func() clitest.Result) {
	s.T.Helper()
	cmd := s.Command(s.args...)
	var stdout strings.Builder
	cmd.Stdout = &stdout
	stderr, err := cmd.StderrPipe()
	check.NoError(s.T, err)
	check.NoError(s.T, cmd.Start())
	if line, _ := bufio.NewReader(stderr).ReadString('\n'); !strings.Contains(line, "waiting for another command") {
		s.T.Errorf("stderr: %s", line)
	}
	return func() clitest.Result {
		_ = cmd.Wait()
		return clitest.Result{Stdout: stdout.String(), Code: cmd.ProcessState.ExitCode()}
	}
}

const untilAnswered = "until [ -e answered ]; do sleep 0.05; done\n"

func TestOneHelperRunsFirstAndThenTheRestTogether(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"file", "none"} {
		t.Run(mode, func(t *testing.T) {
			// A later run ends only once all four have started.
			s := awsHelper(t, "if mkdir first 2>/dev/null; then\n"+untilAnswered+"else until [ $(wc -l <runs) -ge 4 ]; do sleep 0.05; done; fi")
			s.Setenv("KUBE_CLOUD_AUTH_CACHE=" + mode)
			running := []func() clitest.Result{s.Start(s.Command(s.args...))}
			eventually(t, "the first run", func() bool { return s.helperRuns() == 1 })
			for range 3 {
				running = append(running, s.startWaiting())
			}
			if runs := s.helperRuns(); runs != 1 {
				t.Errorf("%d prompts", runs)
			}
			s.Write("answered", "")
			for _, wait := range running {
				s.WantPrincipal(wait(), s.who)
			}
		})
	}
}

// The config file's lock does not show whether its holder is still running.
func TestHelperThatNeverEndsDoesNotFailTheOthersWithoutACache(t *testing.T) {
	s := awsHelper(t, "if mkdir first 2>/dev/null; then "+untilAnswered+"fi")
	s.Setenv("KUBE_CLOUD_AUTH_CACHE=none")
	first := s.Start(s.Command(s.args...))
	eventually(t, "the first run", func() bool { return s.helperRuns() == 1 })
	s.run("--timeout", "16s")
	s.Write("answered", "")
	s.WantPrincipal(first(), s.who)
}

func TestNextHelperRunsAloneIfTheFirstFails(t *testing.T) {
	s := awsHelper(t, "if mkdir first 2>/dev/null; then until [ -e refused ]; do sleep 0.05; done; exit 1; fi\n"+untilAnswered)
	first := s.Start(s.Command(s.args...))
	eventually(t, "the first run", func() bool { return s.helperRuns() == 1 })
	running := []func() clitest.Result{s.startWaiting(), s.startWaiting()}
	s.Write("refused", "")
	s.WantFailure(first(), 3)
	eventually(t, "the second run", func() bool { return s.helperRuns() > 1 })
	running = append(running, s.startWaiting())
	if runs := s.helperRuns(); runs != 2 {
		t.Errorf("%d prompts", runs)
	}
	s.Write("answered", "")
	for _, wait := range running {
		s.WantPrincipal(wait(), s.who)
	}
}

func TestSlowHelperAndThoseWhoShareItsResultSayWhatTheyWaitFor(t *testing.T) {
	s := awsHelper(t, untilAnswered)
	s.Setenv("KUBE_CLOUD_AUTH_CACHE_OPAQUE=true")
	first := s.Start(s.Command(s.args...))
	eventually(t, "the first run", func() bool { return s.helperRuns() == 1 })
	second := s.startWaiting()
	s.Write("answered", "")
	s.WantPrincipal(second(), s.who)
	if r := first(); strings.Count(r.Stderr, "waiting for the credential_process") != 1 || s.helperRuns() != 1 {
		t.Errorf("%d runs; stderr: %s", s.helperRuns(), r.Stderr)
	}
}

// It may be waiting for a person.
func TestSlowHelperIsNotCutShortWhileTheOldTokenWorks(t *testing.T) {
	s := awsHelper(t, "[ ! -e slow ] || sleep 4")
	s.run("--cache-opaque")
	s.nearExpiry()
	s.Write("slow", "")
	if _, stderr := s.run("--cache-opaque"); strings.Contains(stderr, "could not refresh") || s.helperRuns() != 2 {
		t.Errorf("%d runs; stderr: %s", s.helperRuns(), stderr)
	}
}

func TestHelpersExpirationIsReadInAnyUsualFormOrElseIgnored(t *testing.T) {
	s := awsHelper(t, "")
	keys, expiry := s.AddSession(devARN, time.Hour), time.Now().Add(5*time.Minute).UTC().Truncate(time.Minute)
	run := func(keys fakecloud.Credentials, date string) (left time.Duration, warned bool) {
		reply, err := json.Marshal(struct {
			Version                                    int
			AccessKeyID, SecretAccessKey, SessionToken string
			Expiration                                 json.RawMessage
		}{1, keys.AccessKeyID, keys.SecretAccessKey, keys.SessionToken, json.RawMessage(date)})
		check.NoError(t, err)
		s.Write("reply", string(reply))
		r := s.Run(s.args...)
		cred, _ := s.WantPrincipal(r, s.who)
		return time.Until(cred.Expiry), strings.Contains(r.Stderr, "cannot read the Expiration")
	}
	for _, layout := range []string{"2006-01-02T15:04Z", "2006-01-02T15:04:05+00", "Mon, 02 Jan 2006 15:04:05 GMT", time.RFC1123Z} {
		if left, warned := run(keys, expiry.Format(`"`+layout+`"`)); left > 5*time.Minute || warned {
			t.Errorf("%s: lasts %v, warned %v", layout, left, warned)
		}
	}
	for date, want := range map[string]bool{`"tomorrow"`: true, `"2001-01-01T00:00:00"`: true, "1800000000": true, "null": false, `""`: false} {
		if left, warned := run(keys, date); left < 5*time.Minute || warned != want {
			t.Errorf("%s: lasts %v, warned %v", date, left, warned)
		}
	}
}
