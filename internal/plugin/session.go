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
	"syscall"

	"golang.org/x/term"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/tunnel"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache/keyring"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/execcred"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A Host is the process in which a session runs.
type Host struct {
	Env     environ.Env
	Files   *safefile.Memo // shared by all sessions of one run
	Stdin   *os.File       // nil if it must not be read
	Stderr  io.Writer      // for helpers' messages, and prompts if there is no terminal device
	Logger  *slog.Logger   // never nil
	Request execcred.Request
}

// A Session serves one invocation.
type Session struct {
	inv  cloud.Invocation
	host Host

	// With no cache, the rest are zero.
	Dir         string         // the cache's directory, which may not exist yet
	Keyring     *keyring.Store // nil too if the cache mode does not use it
	tokens      cache.Store
	credentials cache.Store
}

// Open prepares a session. It reads no credentials and writes nothing.
func Open(inv cloud.Invocation, host Host) *Session {
	if host.Request.NoStdin {
		host.Stdin = nil
	}
	flags := &inv.Common.Tunnel
	flags.Server = cmp.Or(flags.Server, host.Request.Server)
	if flags.Bastion != "" {
		flags.ProxyURL = cmp.Or(flags.ProxyURL, host.Request.ProxyURL)
	}
	s := &Session{inv: inv, host: host}
	if inv.Common.Cache != execentry.CacheNone {
		s.openCache(inv.Common.Cache)
	}
	return s
}

func (s *Session) openCache(mode execentry.CacheMode) {
	dir, err := CacheDir(s.inv.Common.CacheDir, s.host.Env)
	if err != nil {
		s.host.Logger.Warn("continuing without the cache", "error", err)
		return
	}
	files := cache.NewDir(dir)
	s.Dir = dir
	switch mode {
	case execentry.CacheFile:
		s.tokens, s.credentials = files, files
	case execentry.CacheKeyring:
		s.Keyring = keyring.New(files, keyring.Options{Account: dir})
		s.tokens, s.credentials = s.Keyring, s.Keyring
	default:
		// A token is short-lived, and is read on the path that has to be fastest.
		s.Keyring = keyring.New(files, keyring.Options{Account: dir, AllowPlain: true})
		s.tokens, s.credentials = files, s.Keyring
	}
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
		Dir:     s.Dir,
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

// UntilSignal returns a context that Ctrl-C or SIGTERM cancels.
func UntilSignal(ctx context.Context) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
}

const maxCodeLength = 256

// IsTerminal reports whether stream is a terminal. It may be a nil file.
func IsTerminal(stream io.Writer) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// attended reports whether a person is at the terminal to answer. Stderr goes to the
// null device while a shell completes a word, and the shell would seem to have frozen.
func (s *Session) attended() bool {
	if !IsTerminal(s.host.Stdin) {
		return false
	}
	stderr, _ := s.host.Stderr.(*os.File)
	info, err := stderr.Stat()
	return err != nil || info.Mode()&os.ModeCharDevice == 0 || IsTerminal(stderr)
}

// promptMFA leaves the echo on. The code works only once, and this way a process
// that is killed at the prompt cannot leave the echo off.
func (s *Session) promptMFA(ctx context.Context, serial string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(s.inv.Common.Timeout, child.DefaultTimeout))
	defer cancel()

	out, closeOut := s.promptOutput()
	defer closeOut()
	fmt.Fprintf(out, "Enter MFA code for %s: ", oneline.Of(serial))

	code, err := wait.Call(ctx, func() (string, error) {
		return readCode(bufio.NewReader(io.LimitReader(s.host.Stdin, maxCodeLength))), nil
	})
	if err != nil {
		fmt.Fprintln(out)
	}
	if code == "" {
		return "", token.ErrLogin.Errorf("no MFA code was entered for %s", serial).
			WithRemedy("run the command again, and enter the code")
	}
	return code, nil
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
	name := "/dev/tty"
	if runtime.GOOS == "windows" {
		name = "CONOUT$"
	}
	if IsTerminal(s.host.Stdin) {
		if device, err := os.OpenFile(name, os.O_WRONLY, 0); err == nil {
			return device, func() { _ = device.Close() }
		}
	}
	return s.host.Stderr, func() {}
}
