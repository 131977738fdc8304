package plugin

import (
	"context"
	"log/slog"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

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
