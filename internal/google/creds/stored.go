package creds

import (
	"context"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Stored returns a source that reuses c's token through store, which may be nil.
func (c *Chain) Stored(store cache.Store) token.Renewer {
	if store == nil {
		return c
	}
	return stored{c, cache.New(rekeyed{c}, cache.Options{Store: store, Logger: c.API.Logger.With("tier", "credentials")})}
}

// stored keeps tokens under a key of its own. A cache that wraps it may use the
// same store, and holds the lock on the identity's key while it calls.
type stored struct {
	*Chain
	cache *cache.Source
}

func (s stored) Token(ctx context.Context) (token.Token, error) {
	return s.restoreKey(s.cache.Token(ctx))
}

func (s stored) Renew(ctx context.Context, rejected token.Token) (token.Token, error) {
	if rejected.Value == "" {
		return s.restoreKey(s.cache.Refresh(ctx))
	}
	return s.restoreKey(s.cache.Renew(ctx, rejected))
}

func (s stored) restoreKey(t token.Token, err error) (token.Token, error) {
	if !t.Key.IsZero() {
		t.Key = s.Setup.Key()
	}
	return t, err
}

// rekeyed is a Chain as the cache inside stored sees it.
type rekeyed struct{ chain *Chain }

func (r rekeyed) Key() (token.Key, error) { return storeKey(r.chain.Setup.Key()), nil }

func (r rekeyed) Token(ctx context.Context) (token.Token, error) { return rekey(r.chain.Token(ctx)) }

func (r rekeyed) Renew(ctx context.Context, rejected token.Token) (token.Token, error) {
	return rekey(r.chain.Renew(ctx, rejected))
}

func rekey(t token.Token, err error) (token.Token, error) {
	t.Key = storeKey(t.Key)
	return t, err
}

func storeKey(identity token.Key) token.Key {
	if identity.IsZero() {
		return identity
	}
	return token.NewKey("gke/credentials", identity.String())
}
