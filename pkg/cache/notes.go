package cache

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A NoteStore is a [Store] with a second, separate store for notes: short-lived
// records, such as "the cloud is unreachable", that hold no secret. Without one,
// each caller that waits for a lock finds such things out for itself.
type NoteStore interface {
	Store

	// Notes returns the store for notes, or nil if there is none.
	Notes() Store
}

// Long enough for every waiting caller to read the note.
const outageNoteLife = time.Minute

// notes returns nil if this fetch shares nothing.
func (f *fetch) notes() Store {
	if store, ok := f.store.(NoteStore); ok && f.shared() {
		return store.Notes()
	}
	return nil
}

// noteOutage tells the callers that wait for the lock that the cloud is
// unreachable. Otherwise each would wait out its own timeout, one after another.
func (f *fetch) noteOutage(ctx context.Context, err error) {
	if ctx.Err() != nil || token.KindOf(err) != token.ErrUnreachable || f.notes() == nil {
		return
	}
	now := f.now()
	note := token.Token{Key: f.key, Value: token.Remedy(err) + "\n" + err.Error(), Expiry: now.Add(outageNoteLife)}
	_ = f.notes().Save(ctx, Entry{Token: note, Minted: now})
}

// outageSince returns the failure of a lock holder that this fetch waited for.
func (f *fetch) outageSince(ctx context.Context, queuedAt time.Time) error {
	if f.notes() == nil {
		return nil
	}
	note, found, _ := f.notes().Load(ctx, f.key)
	if !found || !note.Minted.After(queuedAt) || note.Minted.After(f.now()) {
		return nil
	}
	remedy, cause, _ := strings.Cut(note.Token.Value, "\n")
	return &token.Error{Kind: token.ErrUnreachable, Err: errors.New(cause), Remedy: remedy}
}

// isOldNote recognises the notes that the first release stored among the tokens.
func isOldNote(e Entry) bool {
	return e.Token.Subject == "note: the cloud was unreachable" || e.Token.Subject == "note: the keyring did not answer"
}
