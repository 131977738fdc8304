package plugin

import (
	"context"
	"os"
	"slices"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/child"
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
