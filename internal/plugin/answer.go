package plugin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/tunnel"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// The exit codes. Terraform shows a plugin's code and hides its stderr, so each has
// one meaning, which never changes.
const (
	ExitOK          = 0
	ExitOther       = 1
	ExitConfig      = 2
	ExitLogin       = 3
	ExitDenied      = 4
	ExitUnreachable = 5
	ExitTunnel      = 6
)

// ExitCode returns the code for the outermost [token.Error] in err.
func ExitCode(err error) int {
	if err == nil {
		return ExitOK
	}
	if e, ok := errors.AsType[*token.Error](err); ok {
		switch e.Kind {
		case token.ErrConfig:
			return ExitConfig
		case token.ErrLogin:
			return ExitLogin
		case token.ErrDenied:
			return ExitDenied
		case token.ErrUnreachable:
			return ExitUnreachable
		case token.ErrTunnel:
			return ExitTunnel
		}
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return ExitUnreachable
	}
	return ExitOther
}

// Answer starts the tunnel if there is one, and then writes the token to stdout.
// It starts a login if one is needed and --login allows it.
func (s *Session) Answer(ctx context.Context, stdout io.Writer) error {
	if timeout := s.inv.Common.Timeout; timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	return s.WithLogin(ctx, func() error { return s.answer(ctx, stdout) })
}

func (s *Session) answer(ctx context.Context, stdout io.Writer) error {
	start := time.Now()
	t, err := s.tunnelAndToken(ctx)
	if err != nil {
		return err
	}
	defer s.host.Logger.DebugContext(ctx, "answered")
	if s.inv.Common.TokenOnly {
		_, err := fmt.Fprintln(stdout, t.Value)
		return err
	}

	askAgain, askedEarly := s.issue(t)
	if left := wait.FallbackTimeout - time.Since(start); askedEarly && left > 0 {
		t = s.replace(ctx, t, left)
		askAgain, _ = s.issue(t)
	}
	return s.host.Request.Answer(stdout, t, askAgain)
}

// tunnelAndToken gets the token last, so that it cannot expire while the tunnel starts.
func (s *Session) tunnelAndToken(ctx context.Context) (token.Token, error) {
	src, err := s.Snapshot()
	if err != nil {
		return token.Token{}, err
	}
	cached := s.cached(src)
	get := cached.Token
	if s.inv.Common.Refresh {
		get = cached.Refresh
	}
	if tunnel.IsSSM(s.inv.Common.Tunnel.Bastion) {
		// The session needs the same credentials, and a prompt for them must not
		// count against the tunnel's timeout.
		if _, err := get(ctx); err != nil {
			return token.Token{}, err
		}
		get = cached.Token // which keeps that token in memory while it is fresh
	}
	if s.tunnelled() {
		if err := tunnel.Ensure(ctx, s.TunnelConfig(src)); err != nil {
			return token.Token{}, err
		}
	}
	t, err := get(ctx)
	if err != nil {
		return token.Token{}, err
	}
	return s.resignIfOld(ctx, t), nil
}

func (s *Session) tunnelled() bool { return s.inv.Common.Tunnel.Bastion != "" }

// replace returns a token in place of one that seems to have been rejected. That
// is only a guess, since kube-rs asks three times to build a client. So it adds no
// prompt and no long wait, and a failure leaves the first token.
func (s *Session) replace(ctx context.Context, rejected token.Token, timeout time.Duration) token.Token {
	ctx, cancel := wait.WithSoftTimeout(ctx, timeout)
	defer cancel()
	s.host.Logger.DebugContext(ctx, "the same client asks again early, so its token was probably rejected")
	opts := s.Options()
	// A token that is kept only for this client stands in for a new run of its helper.
	opts.Unattended = rejected.Key != s.clientTokenKey()
	src, err := s.inv.Config.Snapshot(opts)
	if err != nil {
		return rejected
	}
	t, err := s.cached(src).Renew(ctx, rejected)
	if err != nil {
		s.host.Logger.WarnContext(ctx, "could not replace a token that seems to have been rejected", "error", wait.Explain(ctx, err))
		return rejected
	}
	return t
}

const (
	// A token that is signed by a slow clock, as in WSL after sleep, expires early by
	// as much as the clock is slow. A young one leaves room for that.
	maxSignatureAge = 5 * time.Minute

	// Signing again must not wait long for a lock or the keyring.
	resignTimeout = 1500 * time.Millisecond
)

// resignIfOld replaces a cached token that was signed long ago, if that needs
// neither the network nor a prompt. Otherwise it returns t.
func (s *Session) resignIfOld(ctx context.Context, t token.Token) token.Token {
	lifetime := s.inv.Config.Cloud().SignedLifetime()
	if lifetime == 0 || s.tokens == nil || t.Key.IsZero() || lifetime-time.Until(t.Expiry) < maxSignatureAge {
		return t
	}
	entry, found, _ := s.tokens.Load(ctx, t.Key)
	if !found || time.Since(entry.Minted) < maxSignatureAge {
		return t
	}

	opts := s.Options()
	opts.Unattended, opts.SaveLogins, opts.Logger = true, false, slog.New(slog.DiscardHandler)
	src, err := s.inv.Config.Snapshot(opts)
	if err != nil {
		return t
	}
	offline, cancel := context.WithTimeout(httpx.Offline(ctx), resignTimeout)
	defer cancel()
	if entry.Token, err = src.Token(offline); err != nil || entry.Token.Key != t.Key {
		return t
	}
	s.host.Logger.DebugContext(ctx, "signed the cached token again", "age", time.Since(entry.Minted))
	entry.Minted = time.Now()
	_ = s.tokens.Save(ctx, entry) // or the next command signs again
	return entry.Token
}
