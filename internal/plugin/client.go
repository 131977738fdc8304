package plugin

import (
	"bytes"
	"context"
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/execcred"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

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
	if s.inv.Common.Tunnel.Bastion == "" {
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

// A perClient source gives its key to the tokens that have none, such as a
// helper's. Behind a tunnel, the client asks again every few seconds. It would
// otherwise have kept the token in memory, so it may have that token again.
type perClient struct {
	token.Renewer
	key func() token.Key // called only for such tokens, as it reads files
}

func (p perClient) Key() (token.Key, error) {
	key, err := p.Renewer.Key()
	if err == nil && key.IsZero() {
		key = p.key()
	}
	return key, err
}

func (p perClient) Token(ctx context.Context) (token.Token, error) {
	return p.withKey(p.Renewer.Token(ctx))
}

func (p perClient) Renew(ctx context.Context, rejected token.Token) (token.Token, error) {
	return p.withKey(p.Renewer.Renew(ctx, rejected))
}

func (p perClient) withKey(t token.Token, err error) (token.Token, error) {
	if err == nil && t.Key.IsZero() {
		t.Key = p.key()
	}
	return t, err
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

// issuedTokens is the open file. A nil one records nothing.
type issuedTokens struct {
	file   *os.File
	client token.Key
}

// openIssuedTokens returns nil unless a client is asking, for a token that is cached.
func (s *Session) openIssuedTokens(t token.Token) *issuedTokens {
	if s.inv.Common.Refresh || t.Key.IsZero() || t.Expiry.IsZero() {
		return nil
	}
	client := s.clientID()
	if client.IsZero() || safefile.CheckPrivateDir(s.dir) != nil {
		return nil
	}
	file, err := os.OpenFile(filepath.Join(s.dir, issuedFileName), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil
	}
	return &issuedTokens{file: file, client: client}
}

func (it *issuedTokens) askedEarly(t token.Token, now time.Time) bool {
	if it == nil {
		return false
	}
	id, offset := it.locate(t)
	var slot [slotSize]byte
	if _, err := it.file.ReadAt(slot[:], offset); err != nil || !bytes.Equal(slot[:idSize], id) {
		return false
	}
	expiry := time.Unix(int64(binary.BigEndian.Uint64(slot[idSize:])), 0)
	return expiry.Sub(now) > earlyBy
}

func (it *issuedTokens) record(t token.Token, expiry time.Time) {
	if it != nil {
		id, offset := it.locate(t)
		_, _ = it.file.WriteAt(binary.BigEndian.AppendUint64(id, uint64(expiry.Unix())), offset)
	}
}

func (it *issuedTokens) locate(t token.Token) (id []byte, offset int64) {
	digest := token.NewKey(string(it.client[:]), t.Value)
	return digest[:idSize:idSize], int64(binary.BigEndian.Uint16(digest[idSize:])) % slots * slotSize
}

func (it *issuedTokens) close() {
	if it != nil {
		_ = it.file.Close()
	}
}
