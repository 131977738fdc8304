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
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud/clouds"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/tunnel"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/execcred"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A Host is the process in which a session runs.
type Host struct {
	Env     environ.Env
	Stdin   *os.File  // nil if it must not be read
	Stderr  io.Writer // for helpers' messages, and prompts if there is no terminal device
	Logger  *slog.Logger
	Request execcred.Request
}

// A Session serves one invocation.
type Session struct {
	inv  execentry.Invocation
	host Host
	stores
}

// Open prepares a session. It reads no credentials and writes nothing.
func Open(inv execentry.Invocation, host Host) *Session {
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

// Request returns the invocation, with permission to prompt, to run helpers and
// to store credentials.
func (s *Session) Request() cloud.Request {
	req := cloud.Request{
		Invocation: s.inv,
		Env:        s.host.Env,
		Logger:     s.host.Logger,
		Helpers:    &token.Helpers{Stdin: s.host.Stdin, Stderr: s.host.Stderr, Timeout: s.inv.Common.Timeout},
		Store:      s.credentials,
		SaveLogins: true,
	}
	if isTerminal(s.host.Stdin) {
		req.MFA = s.promptMFA
	}
	return req
}

// TunnelRequest describes the invocation's tunnel. Its Bastion may be empty.
func (s *Session) TunnelRequest() tunnel.Request {
	return tunnel.Request{
		Flags:   tunnel.Options(s.inv.Common.Tunnel),
		Dir:     s.dir,
		Env:     s.host.Env,
		Timeout: s.inv.Common.Timeout,
		Logger:  s.host.Logger,
	}
}

// token returns a token of req's source, from the cache unless it says --refresh.
func (s *Session) token(ctx context.Context, req cloud.Request, src token.Renewer) (token.Token, error) {
	cached := s.cached(src)
	get := cached.Token
	if s.inv.Common.Refresh {
		get = cached.Refresh
	}
	t, err := get(ctx)
	if err == nil {
		return s.resignIfOld(ctx, t), nil
	}
	if explainer, ok := clouds.For(s.inv.Cloud).(cloud.PromptExplainer); ok {
		err = explainer.ExplainPrompt(req, src, err)
	}
	return t, err
}

func (s *Session) cached(src token.Renewer) *cache.Source {
	return cache.New(perClient{interruptible{src}, sync.OnceValue(s.clientTokenKey)}, cache.Options{Store: s.tokens, Logger: s.host.Logger})
}
