// Package plugin serves one token request, with its cache, keyring, prompts and
// tunnel.
package plugin

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"os"
	"sync"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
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
	if isTerminal(s.host.Stdin) {
		opts.MFA = s.promptMFA
	}
	return opts
}

// Snapshot decides who the session signs in as.
func (s *Session) Snapshot() (cloud.Snapshot, error) { return s.inv.Config.Snapshot(s.Options()) }

// TunnelConfig describes the invocation's tunnel. Its Bastion may be empty, and
// so may identity unless the tunnel is to start.
func (s *Session) TunnelConfig(identity cloud.Snapshot) tunnel.Config {
	starter, _ := identity.(tunnel.SSMStarter) // a cloud without it refuses such a bastion
	return tunnel.Config{
		Flags:   tunnel.Options(s.inv.Common.Tunnel),
		Dir:     s.dir,
		Env:     s.host.Env,
		Timeout: s.inv.Common.Timeout,
		Logger:  s.host.Logger,
		SSM:     starter,
	}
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
