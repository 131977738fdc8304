//go:build unix

package eks_test

import (
	"bufio"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/term"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
)

// startAtRawPrompt returns once the command shows its MFA prompt on a terminal in
// raw mode, as k9s leaves it.
func (u user) startAtRawPrompt(args ...string) (keyboard *os.File, wait func() clitest.Result) {
	keyboard, device, err := pty.Open()
	check.NoError(u.T, err)
	defer device.Close()
	u.T.Cleanup(func() { _ = keyboard.Close() })
	_, err = term.MakeRaw(int(device.Fd()))
	check.NoError(u.T, err)

	cmd := u.Command(args...)
	cmd.Stdin, cmd.SysProcAttr = device, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	wait = u.Start(cmd)
	_, err = io.ReadFull(keyboard, make([]byte, len(prompt)))
	check.NoError(u.T, err)
	return keyboard, wait
}

func TestKeysWorkAtAnMFAPromptOnARawTerminal(t *testing.T) {
	u := newUser(t)
	admin := u.mfaProfile()
	press := func(keys string) clitest.Result {
		keyboard, wait := u.startAtRawPrompt(tokenArgs("--profile", "admin", "--timeout", "1h")...)
		_, err := keyboard.WriteString(keys)
		check.NoError(t, err)
		return wait()
	}
	for _, keys := range []string{"12\x03", "\x04", "\r"} { // Ctrl-C, Ctrl-D and Enter
		u.WantFailure(press(keys), 3, "no MFA code")
	}
	u.WantPrincipal(press("9\x7f"+mfaCode+"\r"), admin)
}

func TestCommandSaysThatItWaitsForAnothersMFAPrompt(t *testing.T) {
	u := newUser(t)
	admin := u.mfaProfile()
	keyboard, first := u.startAtRawPrompt(tokenArgs("--profile", "admin")...)

	second := u.Command(tokenArgs("--profile", "admin")...)
	stderr, err := second.StderrPipe()
	check.NoError(t, err)
	check.NoError(t, second.Start())
	lines := bufio.NewReader(stderr)
	line, _ := lines.ReadString('\n')
	_, err = keyboard.WriteString(mfaCode + "\r")
	check.NoError(t, err)
	u.WantPrincipal(first(), admin)
	if more, _ := io.ReadAll(lines); !strings.Contains(line, "waiting for another command") || len(more) > 0 || second.Wait() != nil {
		t.Errorf("%v; stderr: %s%s", second.ProcessState, line, more)
	}
}
