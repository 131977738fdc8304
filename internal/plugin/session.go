// Package plugin puts the library together as the command line asks: source,
// cache, keyring, prompts and tunnel.
package plugin

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"os"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry/ekscmd"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry/gkecmd"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/tunnel"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/execcred"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/gke"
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
	ends := &inv.Common.Tunnel
	ends.Server = cmp.Or(ends.Server, host.Request.Server)
	if ends.Bastion != "" {
		ends.ProxyURL = cmp.Or(ends.ProxyURL, host.Request.ProxyURL)
	}
	return &Session{inv: inv, host: host, stores: openStores(inv.Common, host)}
}

// EKSConfig returns the invocation's configuration, with leave to prompt, to run
// helpers and to store credentials.
func (s *Session) EKSConfig() eks.Config {
	cfg := ekscmd.Config(s.inv, s.host.Env)
	cfg.Logger, cfg.Helpers, cfg.Store, cfg.SaveLogins = s.host.Logger, s.helpers(), s.credentials, true
	if isTerminal(s.host.Stdin) {
		cfg.MFA = s.promptMFA
	}
	return cfg
}

// GKEConfig returns the invocation's configuration, with leave to run helpers.
func (s *Session) GKEConfig() gke.Config {
	cfg := gkecmd.Config(s.inv, s.host.Env)
	cfg.Logger, cfg.Helpers = s.host.Logger, s.helpers()
	return cfg
}

func (s *Session) helpers() *token.Helpers {
	return &token.Helpers{Stdin: s.host.Stdin, Stderr: s.host.Stderr, Timeout: s.inv.Common.Timeout}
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

// Token returns the invocation's token, from the cache unless it says --refresh.
func (s *Session) Token(ctx context.Context) (token.Token, error) {
	src, err := s.source(mayPrompt)
	if err != nil {
		return token.Token{}, err
	}
	get := src.Token
	if s.inv.Common.Refresh {
		get = src.Refresh
	}
	t, err := get(ctx)
	if errors.Is(err, eks.ErrMFANeeded) {
		key, _ := src.Key()
		err = s.withTerminalRemedy(err, key.IsZero())
	}
	return t, err
}

type manner bool

const (
	mayPrompt  manner = true
	unattended manner = false
)

// source is the one place that knows the clouds apart.
func (s *Session) source(m manner) (*cache.Source, error) {
	var src token.Renewer
	var err error
	switch s.inv.Cloud {
	case execentry.CloudEKS:
		cfg := s.EKSConfig()
		if m == unattended {
			// A credential helper may open a dialog, whatever its input is.
			cfg.MFA, cfg.Helpers = nil, nil
		}
		src, err = eks.New(cfg)
	case execentry.CloudGKE:
		cfg := s.GKEConfig()
		if m == unattended {
			cfg.Helpers.Stdin = nil // gcloud prompts only on a terminal
		}
		src, err = gke.New(cfg)
	default:
		err = token.ErrConfig.Errorf("unknown cloud %q", s.inv.Cloud)
	}
	if err != nil {
		return nil, err
	}
	return cache.New(interruptible{src}, cache.Options{Store: s.tokens, Logger: s.host.Logger}), nil
}
