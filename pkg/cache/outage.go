package cache

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// noteOutage tells the callers that wait for the lock that the cloud is
// unreachable. Otherwise each would wait out its own timeout, one after another.
func (f *fetch) noteOutage(ctx context.Context, err error) {
	if store := wait.NotesOf(f.store); store != nil && f.shared() && ctx.Err() == nil && token.KindOf(err) == token.ErrUnreachable {
		store.Save(f.key, wait.Note{At: f.now(), Text: token.Remedy(err) + "\n" + err.Error()})
	}
}

// outageSince returns the failure of a lock holder that this fetch waited for.
func (f *fetch) outageSince(queuedAt time.Time) error {
	store := wait.NotesOf(f.store)
	if store == nil {
		return nil
	}
	note := store.Load(f.key)
	if !note.At.After(queuedAt) || note.At.After(f.now()) {
		return nil
	}
	remedy, cause, _ := strings.Cut(note.Text, "\n")
	return &token.Error{Kind: token.ErrUnreachable, Err: errors.New(cause), Remedy: remedy}
}
