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

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const maxAnswer = 256

func isTerminal(f *os.File) bool { return f != nil && term.IsTerminal(int(f.Fd())) }

// promptMFA leaves the echo on. The code works only once, and this way a process
// that is killed at the prompt cannot leave the terminal mute.
func (s *Session) promptMFA(ctx context.Context, serial string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(s.inv.Common.Timeout, child.DefaultTimeout))
	defer cancel()

	// The user may have sent stderr elsewhere, and would then face a silent wait.
	screen := s.host.Stderr
	if device, err := os.OpenFile(terminalDevice(), os.O_WRONLY, 0); err == nil {
		defer device.Close()
		screen = device
	}
	fmt.Fprintf(screen, "Enter MFA code for %s: ", oneline.Of(serial))

	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(io.LimitReader(s.host.Stdin, maxAnswer)).ReadString('\n')
		answer <- strings.Join(strings.Fields(line), "") // apps show codes as "123 456"
	}()
	select {
	case code := <-answer:
		if code != "" {
			return code, nil
		}
	case <-ctx.Done():
		fmt.Fprintln(screen)
	}
	return "", token.ErrLogin.Errorf("no MFA code was entered for %s", serial).
		WithRemedy("run the command again, and enter the code")
}

func terminalDevice() string {
	if runtime.GOOS == "windows" {
		return "CONOUT$"
	}
	return "/dev/tty"
}

// withTerminalRemedy gives the command that caches the session which this run
// could not prompt for.
func (s *Session) withTerminalRemedy(err error, opaque bool) error {
	if s.dir == "" {
		return token.ErrLogin.Errorf("%w", err).WithRemedy("run this from a terminal, or turn the cache on so that one code lasts the session")
	}
	// Only a profile's role asks for a code, so --role-arn and its external ID can stay out.
	profile := execentry.EKS{Cluster: s.inv.EKS.Cluster, Region: s.inv.EKS.Region, Profile: s.inv.EKS.Profile}
	inv := execentry.Invocation{Cloud: s.inv.Cloud, EKS: profile, Common: execentry.Common{
		Cache: s.inv.Common.Cache, CacheDir: s.inv.Common.CacheDir, CacheOpaque: s.inv.Common.CacheOpaque || opaque,
	}}
	// The profile and the files may come from the kubeconfig's env, which the user's shell lacks.
	if inv.EKS.Profile == "" && s.host.Env.Get("AWS_ACCESS_KEY_ID") == "" {
		inv.EKS.Profile = s.host.Env.Get("AWS_PROFILE", "AWS_DEFAULT_PROFILE")
	}
	var command []string
	for _, name := range []string{"AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"} {
		if path := s.host.Env.Get(name); path != "" {
			command = append(command, name+"="+shellword.Join(path))
		}
	}
	discard := ">/dev/null"
	if runtime.GOOS == "windows" {
		discard = ">NUL"
	}
	command = append(command, string(execentry.Self), shellword.Join(inv.Args()...), discard)

	remedy := "run this once in a terminal: "
	if opaque {
		remedy = "add --cache-opaque to the exec entry, and " + remedy
	}
	return token.ErrLogin.Errorf("%w", err).WithRemedy("%s", remedy+strings.Join(command, " "))
}
