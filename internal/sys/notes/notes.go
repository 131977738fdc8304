// Package notes lets the callers that share one of our cache stores tell each other
// things such as "the cloud is unreachable". A note holds no secret, is kept apart
// from the tokens, and may be lost: its reader then finds out for itself.
package notes

import (
	"context"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A Note records that something happened.
type Note struct {
	At   time.Time `json:"at"`
	Text string    `json:"text,omitzero"`
}

// A Store keeps the last note for each key. It is safe for concurrent use.
type Store interface {
	// Load returns the zero Note if there is none.
	Load(key token.Key) Note
	Save(key token.Key, note Note)
}

// A Holder is embedded in a cache store to give it notes. Its one method is
// unexported, so that it adds nothing to the store's public API.
type Holder struct{ store Store }

// Hold returns a Holder for store, which may be nil.
func Hold(store Store) Holder { return Holder{store} }

func (h Holder) notes() Store { return h.store }

// cacheStore stands for cache.Store, whose package imports this one.
type cacheStore interface {
	Lock(ctx context.Context, key token.Key) (unlock func(), err error)
}

// Of returns the notes of a cache store, or nil if it embeds no [Holder].
func Of(store cacheStore) Store {
	if holder, ok := store.(interface{ notes() Store }); ok {
		return holder.notes()
	}
	return nil
}
