// Package plugin serves one token request, with its cache, keyring, prompts and
// tunnel.
package plugin

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/term"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/tunnel"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/execcred"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A Host is the process in which a session runs.
type Host struct {
	Env     environ.Env
	Files   *safefile.Memo // shared by all sessions of one run
	Stdin   *os.File       // nil if it must not be read
	Stderr  io.Writer      // for helpers' messages, and prompts if there is no terminal device
	Logger  *slog.Logger
	Request execcred.Request
}

// A Session serves one invocation.
type Session struct {
	inv  cloud.Invocation
	host Host
	stores
}

// Open prepares a session. It reads no credentials and writes nothing.
func Open(inv cloud.Invocation, host Host) *Session {
	if host.Logger == nil {
		host.Logger = slog.New(slog.DiscardHandler)
	}
	if host.Request.NoStdin {
		host.Stdin = nil
	}
	flags := &inv.Common.Tunnel
	flags.Server = cmp.Or(flags.Server, host.Request.Server)
	if flags.Bastion != "" {
		flags.ProxyURL = cmp.Or(flags.ProxyURL, host.Request.ProxyURL)
	}
	return &Session{inv: inv, host: host, stores: openStores(inv.Common, host)}
}

// Options returns the permission to prompt, to run helpers and to store credentials.
func (s *Session) Options() cloud.Options {
	opts := cloud.Options{
		Common:     s.inv.Common,
		Env:        s.host.Env.With(s.inv.Env...),
		Files:      s.host.Files,
		Logger:     s.host.Logger,
		Helpers:    &token.Helpers{Stdin: s.host.Stdin, Stderr: s.host.Stderr, Timeout: s.inv.Common.Timeout},
		Store:      s.credentials,
		SaveLogins: true,
	}
	if s.attended() {
		opts.MFA = s.promptMFA
	}
	return opts
}

// Snapshot decides who the session signs in as.
func (s *Session) Snapshot() (cloud.Snapshot, error) { return s.inv.Config.Snapshot(s.Options()) }

// TunnelConfig describes the invocation's tunnel. Its Bastion may be empty, and
// so may identity unless the tunnel is to start.
func (s *Session) TunnelConfig(identity cloud.Snapshot) tunnel.Config {
	req := tunnel.Config{
		Flags:   s.inv.Common.Tunnel,
		Dir:     s.dir,
		Env:     s.host.Env,
		Timeout: s.inv.Common.Timeout,
		Logger:  s.host.Logger,
	}
	if identity != nil {
		req.Cluster = s.inv.Config.ClusterName()
		req.SSM, _ = identity.(tunnel.SSMStarter) // a cloud without it refuses such a bastion
	}
	return req
}

// token returns a token of src, from the cache unless it says --refresh.
func (s *Session) token(ctx context.Context, src token.Renewer) (token.Token, error) {
	cached := s.cached(src)
	get := cached.Token
	if s.inv.Common.Refresh {
		get = cached.Refresh
	}
	t, err := get(ctx)
	if err == nil {
		return s.resignIfOld(ctx, t), nil
	}
	return t, err
}

func (s *Session) cached(src token.Renewer) *cache.Source {
	return cache.New(perClient{interruptible{src}, sync.OnceValue(s.clientTokenKey)}, cache.Options{Store: s.tokens, Logger: s.host.Logger})
}

// An interruptible source cancels its context on a signal, so that a
// helper exits with us. Listening for signals starts a thread, which is why
// it is done only here, on a miss.
type interruptible struct{ token.Renewer }

func (s interruptible) Token(ctx context.Context) (token.Token, error) {
	ctx, stop := UntilSignal(ctx)
	defer stop()
	return s.Renewer.Token(ctx)
}

func (s interruptible) Renew(ctx context.Context, rejected token.Token) (token.Token, error) {
	ctx, stop := UntilSignal(ctx)
	defer stop()
	return s.Renewer.Renew(ctx, rejected)
}

// UntilSignal returns a context that Ctrl-C or SIGTERM cancels.
func UntilSignal(ctx context.Context) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
}

const maxCodeLength = 256

func isTerminal(f *os.File) bool { return f != nil && term.IsTerminal(int(f.Fd())) }

// attended reports whether a person is at the terminal to answer. Stderr goes to the
// null device while a shell completes a word, and the shell would seem to have frozen.
func (s *Session) attended() bool {
	if !isTerminal(s.host.Stdin) {
		return false
	}
	stderr, _ := s.host.Stderr.(*os.File)
	info, err := stderr.Stat()
	return err != nil || info.Mode()&os.ModeCharDevice == 0 || isTerminal(stderr)
}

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
