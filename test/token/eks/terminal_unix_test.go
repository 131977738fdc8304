//go:build unix

package eks_test

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
)

const prompt = "Enter MFA code for " + mfaSerial + ": "

// A terminal is a pseudo-terminal that answers each prompt with a code.
type terminal struct {
	master, tty *os.File
	prompts     chan int
}

func (u user) openTerminal(code string) *terminal {
	master, tty, err := pty.Open()
	u.check(err)
	u.T.Cleanup(func() { _ = tty.Close() })
	term := &terminal{master: master, tty: tty, prompts: make(chan int, 1)}
	go func() {
		defer master.Close()
		var screen []byte
		for reader := bufio.NewReader(master); ; {
			c, err := reader.ReadByte()
			if err != nil {
				break
			}
			if screen = append(screen, c); strings.HasSuffix(string(screen), prompt) {
				_, _ = io.WriteString(master, code+"\n")
			}
		}
		term.prompts <- strings.Count(string(screen), prompt)
	}()
	return term
}

// attach makes the terminal cmd's input and its controlling terminal, as under kubectl.
func (t *terminal) attach(cmd *exec.Cmd) *exec.Cmd {
	cmd.Stdin, cmd.SysProcAttr = t.tty, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	return cmd
}

// close returns how many prompts were shown.
func (t *terminal) close() int {
	_ = t.tty.Close()
	return <-t.prompts
}

// startAtTerminal gives the run a terminal of its own.
func (u user) startAtTerminal(code string, args ...string) (wait func() (r clitest.Result, prompts int)) {
	term := u.openTerminal(code)
	finish := u.Start(term.attach(u.Command(args...)))
	return func() (clitest.Result, int) { return finish(), term.close() }
}

// age makes the cache look as it would after d has passed.
func (u user) age(d time.Duration) {
	u.EditCache(func(e *cache.Entry) { e.Minted, e.Token.Expiry = e.Minted.Add(-d), e.Token.Expiry.Add(-d) })
}

func TestOneMFAPromptServesThreeClustersTwentyMinutesApart(t *testing.T) {
	u := newUser(t)
	admin := u.mfaProfile()
	prompts := 0
	for range 2 {
		for cluster, region := range map[string]string{"prod": "eu-west-1", "staging": "us-east-2", "tools": "ap-south-1"} {
			r, shown := u.startAtTerminal(mfaCode, "eks", "--cluster-name", cluster, "--region", region, "--profile", "admin")()
			prompts += shown
			answer := u.WantCredential(r)
			if who, err := u.VerifyEKS(answer.Token, cluster); err != nil || who.Name != admin || !answer.Expiry.After(time.Now()) {
				t.Errorf("%s: %q until %s, %v", cluster, who.Name, answer.Expiry, err)
			}
		}
		u.age(20 * time.Minute)
	}
	if prompts != 1 {
		t.Errorf("%d prompts", prompts)
	}
	u.WantCalls(fakecloud.AssumeRole, 1)

	u.age(time.Hour)
	if _, shown := u.startAtTerminal(mfaCode, tokenArgs("--profile", "admin")...)(); shown != 1 {
		t.Errorf("%d prompts after the session's end", shown)
	}
}

func TestParallelCallersSeeOneMFAPrompt(t *testing.T) {
	u := newUser(t)
	admin := u.mfaProfile()
	var runs []func() (clitest.Result, int)
	for i := range 6 {
		runs = append(runs, u.startAtTerminal(mfaCode, tokenArgs(inRegion("--profile", "admin")(i)...)...))
	}
	prompts := 0
	for _, wait := range runs {
		r, shown := wait()
		u.WantPrincipal(r, admin)
		prompts += shown
	}
	if prompts != 1 {
		t.Errorf("%d prompts", prompts)
	}
	u.WantCalls(fakecloud.AssumeRole, 1)
}

func TestWrongMFACode(t *testing.T) {
	u := newUser(t)
	u.mfaProfile()
	r, _ := u.startAtTerminal("000001", tokenArgs("--profile", "admin")...)()
	u.WantFailure(r, 4, "next MFA code")
}

func TestMFAWithoutATerminalGivesTheCommandToRunInOne(t *testing.T) {
	u := newUser(t)
	admin := u.mfaProfile()
	client := u.With(clitest.ExecInfo("v1"), "AWS_PROFILE=admin")

	// As with kubectl apply -f -, the input is the client's.
	const manifest = mfaCode + "\nkind: ConfigMap\n"
	input, err := os.Open(u.Write("manifest", manifest))
	u.check(err)
	defer input.Close()
	cmd := client.Command(tokenArgs()...)
	cmd.Stdin = input
	r := client.Start(cmd)()
	u.WantFailure(r, 3, "MFA code")
	if left, _ := io.ReadAll(input); string(left) != manifest {
		t.Errorf("of the input, only %q is left", left)
	}
	r, shown := user{client}.startAtTerminal(mfaCode, tokenArgs()...)()
	if u.WantFailure(r, 3, "MFA code"); shown != 0 {
		t.Error("it prompted on a terminal that the client had claimed")
	}
	u.WantCalls(fakecloud.Any, 0)

	_, command, _ := strings.Cut(r.Stderr, "terminal: kube-cloud-auth ")
	command, _, _ = strings.Cut(command, " >")
	r, _ = u.startAtTerminal(mfaCode, strings.Fields(command)...)()
	u.WantPrincipal(r, admin)
	u.WantPrincipal(client.Run(tokenArgs()...), admin)
}

// A shell that completes a word gives kubectl the terminal, and discards its errors.
func TestNoMFAPromptDuringShellCompletion(t *testing.T) {
	u := newUser(t)
	u.mfaProfile()
	term := u.openTerminal(mfaCode)
	cmd := term.attach(u.Command(tokenArgs("--profile", "admin")...))
	cmd.Stderr = nil
	_ = cmd.Run()
	if code, prompts := cmd.ProcessState.ExitCode(), term.close(); code != 3 || prompts != 0 {
		t.Errorf("got exit %d after %d prompts", code, prompts)
	}
}
