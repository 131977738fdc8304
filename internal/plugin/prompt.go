package plugin

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"

	"golang.org/x/term"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const maxCodeLength = 256

func isTerminal(f *os.File) bool { return f != nil && term.IsTerminal(int(f.Fd())) }

// promptMFA leaves the echo on. The code works only once, and this way a process
// that is killed at the prompt cannot leave the echo off.
func (s *Session) promptMFA(ctx context.Context, serial string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(s.inv.Common.Timeout, child.DefaultTimeout))
	defer cancel()

	out, closeOut := s.promptOutput()
	defer closeOut()
	fmt.Fprintf(out, "Enter MFA code for %s: ", oneline.Of(serial))

	answer := make(chan string, 1)
	go func() { answer <- readCode(bufio.NewReader(io.LimitReader(s.host.Stdin, maxCodeLength))) }()
	select {
	case code := <-answer:
		if code != "" {
			return code, nil
		}
	case <-ctx.Done():
		fmt.Fprintln(out)
	}
	return "", token.ErrLogin.Errorf("no MFA code was entered for %s", serial).
		WithRemedy("run the command again, and enter the code")
}

// readCode also handles the keys that reach it unprocessed when the client, such
// as k9s, has put the terminal in raw mode. It returns "" if the user gives up.
func readCode(keys io.ByteReader) string {
	const ctrlC, ctrlD, del = 0x03, 0x04, 0x7f
	var code []byte
	for {
		switch key, err := keys.ReadByte(); {
		case key == ctrlC, key == ctrlD:
			return ""
		case err != nil, key == '\r', key == '\n':
			return strings.TrimSpace(string(code))
		case key == '\b', key == del:
			code = code[:max(0, len(code)-1)]
		default:
			code = append(code, key)
		}
	}
}

// promptOutput prefers the terminal, as the user may have sent stderr elsewhere,
// and would then face a silent wait.
func (s *Session) promptOutput() (_ io.Writer, done func()) {
	if isTerminal(s.host.Stdin) {
		if device, err := os.OpenFile(terminalDevice(), os.O_WRONLY, 0); err == nil {
			return device, func() { _ = device.Close() }
		}
	}
	return s.host.Stderr, func() {}
}

func terminalDevice() string {
	if runtime.GOOS == "windows" {
		return "CONOUT$"
	}
	return "/dev/tty"
}
