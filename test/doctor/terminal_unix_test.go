//go:build unix

package doctor_test

import (
	"io"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/clitest"
)

// onTerminal returns all that the binary writes to a pseudo-terminal.
func onTerminal(t *testing.T, u *clitest.User, args ...string) string {
	t.Helper()
	cmd := u.Command(args...)
	terminal, err := pty.Start(cmd)
	if err != nil {
		t.Fatal(err)
	}
	defer terminal.Close()
	screen, _ := io.ReadAll(terminal) // on Linux it ends with EIO
	_ = cmd.Wait()
	return string(screen)
}

func TestColourOnlyOnATerminalThatWantsIt(t *testing.T) {
	e := newTestEnv(t)
	e.writeKubeconfig()
	if screen := onTerminal(t, e.User, "doctor"); !strings.Contains(screen, "\x1b[32mok") || !strings.Contains(screen, "\x1b[1;31mFAIL\x1b[0m") {
		t.Errorf("no colour: %q", screen)
	}
	for name, screen := range map[string]string{
		"NO_COLOR":  onTerminal(t, e.With("NO_COLOR=1"), "doctor"),
		"TERM=dumb": onTerminal(t, e.With("TERM=dumb"), "doctor"),
		"JSON":      onTerminal(t, e.User, "doctor", "-o", "json"),
		"pipe":      e.Run("doctor").Stdout,
	} {
		if strings.Contains(screen, "\x1b") || !strings.Contains(screen, "no AWS credentials") {
			t.Errorf("%s: %q", name, screen)
		}
	}
}

func TestInspectDoesNotWaitOnATerminal(t *testing.T) {
	if screen := onTerminal(t, clitest.New(t), "inspect"); !strings.Contains(screen, "no token to inspect") {
		t.Error(screen)
	}
}
