package plugin

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/source"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/tunnel"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/execcred"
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
	codes := map[token.Kind]int{
		token.ErrConfig:      ExitConfig,
		token.ErrLogin:       ExitLogin,
		token.ErrDenied:      ExitDenied,
		token.ErrUnreachable: ExitUnreachable,
		token.ErrTunnel:      ExitTunnel,
	}
	if e, ok := errors.AsType[*token.Error](err); ok && codes[e.Kind] != 0 {
		return codes[e.Kind]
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
	lifetime := s.inv.Config.Cloud().SignedLifetime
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

// clientID identifies the client that runs the plugin, or is zero if there is none
// that can be recognised. One process may hold a client for each of many clusters.
func (s *Session) clientID() token.Key {
	if s.host.Request.APIVersion == "" {
		return token.Key{}
	}
	process := child.ParentID()
	if process == "" {
		return token.Key{}
	}
	return token.NewKey(append([]string{process, s.host.Env.Get(execcred.EnvVar)}, s.inv.Args()...)...)
}

// clientTokenKey is the cache key for a token that only this client may get again,
// or zero if the client would not ask again before the token's expiry. It covers
// all that the key under --cache-opaque does, such as the profile's helper.
func (s *Session) clientTokenKey() token.Key {
	if !s.tunnelled() {
		return token.Key{}
	}
	client := s.clientID()
	if client.IsZero() {
		return token.Key{}
	}
	opts := s.Options()
	opts.CacheOpaque = true
	src, err := s.inv.Config.Snapshot(opts)
	if err != nil {
		return token.Key{}
	}
	identity, err := src.Key()
	if err != nil {
		return token.Key{}
	}
	dir, _ := os.Getwd()
	return token.NewKey(slices.Concat([]string{"plugin/client", client.String(), identity.String(), dir}, s.host.Env)...)
}

// cached gives the client's key to the tokens that have none, such as a helper's.
// Behind a tunnel, the client asks again every few seconds. It would otherwise have
// kept the token in memory, so it may have that token again.
func (s *Session) cached(src token.Renewer) *cache.Source {
	clientKey := sync.OnceValue(s.clientTokenKey) // called only for such tokens, as it reads files
	key := func() (token.Key, error) {
		key, err := src.Key()
		if err == nil && key.IsZero() {
			key = clientKey()
		}
		return key, err
	}
	mint := func(ctx context.Context, rejected *token.Token) (token.Token, error) {
		// A helper has to exit with us. Listening for signals starts a thread, so only a miss does.
		ctx, stop := UntilSignal(ctx)
		defer stop()
		t, err := source.Mint(ctx, src, rejected)
		if err == nil && t.Key.IsZero() {
			t.Key = clientKey()
		}
		return t, err
	}
	return cache.New(source.Funcs{KeyFunc: key, Mint: mint}, cache.Options{Store: s.tokens, Logger: s.host.Logger})
}

// client-go runs the plugin again straight after a 401, without saying why.
// Otherwise it waits for the expiry that it was given. So a client that comes
// back early for the token that it already has, has had that token rejected.
//
// This file records the expiry that each client was given. It has a fixed size,
// so that a hit needs no lock and leaves nothing to delete. A slot is half a
// digest of the client and token, and then the expiry in Unix seconds. A slot
// that is half written or overwritten costs one missed or one needless mint.
const (
	issuedFileName = "kube-cloud-auth-answers"
	slots          = 512
	idSize         = 16
	slotSize       = idSize + 8

	// Asking less than this ahead of time is a client's own margin, not a 401.
	earlyBy = time.Second
)

// issue returns when the client is to ask again, and records that if t is cached. It
// also reports whether the client has t already, and has asked before its time.
func (s *Session) issue(t token.Token) (askAgain time.Time, askedEarly bool) {
	now := time.Now()
	askAgain = execcred.AskAgain(t, now)
	if soon := now.Add(tunnel.AdvertisedLife).Truncate(time.Second); s.tunnelled() && soon.Before(askAgain) {
		// A failed dial does not make client-go run us again, but an expiry does.
		askAgain = soon
	}
	if s.inv.Common.Refresh || t.Key.IsZero() || t.Expiry.IsZero() {
		return askAgain, false
	}
	return askAgain, s.swapExpiry(t, askAgain).Sub(now) > earlyBy
}

// swapExpiry records the expiry that the client is given for t. It returns the one
// that the client was given before, or zero.
func (s *Session) swapExpiry(t token.Token, expiry time.Time) (before time.Time) {
	client := s.clientID()
	if client.IsZero() || safefile.CheckPrivateDir(s.Dir) != nil {
		return before
	}
	file, err := os.OpenFile(filepath.Join(s.Dir, issuedFileName), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return before
	}
	defer file.Close()

	digest := token.NewKey(string(client[:]), t.Value)
	id := digest[:idSize:idSize]
	offset := int64(binary.BigEndian.Uint16(digest[idSize:])) % slots * slotSize
	var slot [slotSize]byte
	if _, err := file.ReadAt(slot[:], offset); err == nil && bytes.HasPrefix(slot[:], id) {
		before = time.Unix(int64(binary.BigEndian.Uint64(slot[idSize:])), 0)
	}
	_, _ = file.WriteAt(binary.BigEndian.AppendUint64(id, uint64(expiry.Unix())), offset)
	return before
}
