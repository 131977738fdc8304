package plugin

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/tunnel"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/execcred"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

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
	flags := s.inv.Common
	tunnelled := flags.Tunnel.Bastion != ""
	start := time.Now()
	t, err := s.tunnelAndToken(ctx)
	if err != nil {
		return err
	}
	if flags.TokenOnly {
		_, err := fmt.Fprintln(stdout, t.Value)
		return err
	}

	issued := s.openIssuedTokens(t)
	defer issued.close()
	if left := wait.FallbackTimeout - time.Since(start); left > 0 && issued.askedEarly(t, time.Now()) {
		t = s.replace(ctx, t, left)
	}
	now := time.Now()
	askAgain := execcred.AskAgain(t, now)
	if soon := now.Add(tunnel.AdvertisedLife).Truncate(time.Second); tunnelled && soon.Before(askAgain) {
		// A failed dial does not make client-go run us again, but an expiry does.
		askAgain = soon
	}
	issued.record(t, askAgain)
	return s.host.Request.Answer(stdout, t, askAgain)
}

// tunnelAndToken gets the token last, so that it cannot expire while the tunnel starts.
func (s *Session) tunnelAndToken(ctx context.Context) (token.Token, error) {
	src, err := s.Snapshot()
	if err != nil {
		return token.Token{}, err
	}
	tunnelReq := s.TunnelConfig(src)
	var early token.Token
	if tunnel.IsSSM(tunnelReq.Flags.Bastion) {
		// The session needs the same credentials, and a prompt for them must not
		// count against the tunnel's timeout.
		if early, err = s.token(ctx, src); err != nil {
			return early, err
		}
	}
	if tunnelReq.Flags.Bastion != "" {
		if err := tunnel.Ensure(ctx, tunnelReq); err != nil {
			return token.Token{}, err
		}
	}
	if time.Until(early.Expiry) > tunnel.AdvertisedLife {
		return early, nil
	}
	return s.token(ctx, src)
}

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
