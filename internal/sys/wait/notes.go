package wait

import (
	"context"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A Note lets the callers that share a cache store tell each other things such as
// "the cloud is unreachable". It holds no secret, is kept apart from the tokens, and
// may be lost: its reader then finds out for itself.
type Note struct {
	At   time.Time `json:"at"`
	Text string    `json:"text,omitzero"`
}

// Notes keeps the last note for each key. It is safe for concurrent use.
type Notes interface {
	// Load returns the zero Note if there is none.
	Load(key token.Key) Note
	Save(key token.Key, note Note)
}

// A NoteHolder is embedded in a cache store to give it notes. Its one method is
// unexported, so that it adds nothing to the store's public API.
type NoteHolder struct{ store Notes }

// HoldNotes returns a NoteHolder for store, which may be nil.
func HoldNotes(store Notes) NoteHolder { return NoteHolder{store} }

func (h NoteHolder) notes() Notes { return h.store }

// cacheStore stands for cache.Store, whose package imports this one.
type cacheStore interface {
	Lock(ctx context.Context, key token.Key) (unlock func(), err error)
}

// NotesOf returns the notes of a cache store, or nil if it embeds no [NoteHolder].
func NotesOf(store cacheStore) Notes {
	if holder, ok := store.(interface{ notes() Notes }); ok {
		return holder.notes()
	}
	return nil
}
