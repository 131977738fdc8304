// Package cache reuses tokens until shortly before they expire.
//
// [New] wraps any [token.Source]. On its own, the wrapper keeps one token and
// lets concurrent callers share one refresh. With a [Store] it shares tokens
// with other sources of the same identity: [Memory] within a process, and [Dir]
// among processes.
package cache

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A Store keeps entries by their token's key. It is safe for concurrent use.
//
// A store is optional: its errors are logged as warnings, and never fail a call. One that
// keeps bytes should use [Entry.MarshalBinary], as JSON leaves the secret out.
type Store interface {
	// Load returns the entry under key, whatever its age. One that is absent or
	// damaged is not found, which is not an error.
	Load(ctx context.Context, key token.Key) (e Entry, found bool, err error)

	// Save replaces the entry under e.Token.Key, atomically.
	Save(ctx context.Context, e Entry) error

	// Lock waits for the exclusive right to mint for key, or until ctx ends. It
	// blocks neither other keys nor Load.
	Lock(ctx context.Context, key token.Key) (unlock func(), err error)
}

// An Entry is a token as it is stored.
type Entry struct {
	Token token.Token

	// Minted is when the token was obtained.
	Minted time.Time

	// Renewed is when a rejection last forced a mint, or zero.
	Renewed time.Time

	// Sealed says that Token.Value is encrypted, and only the store that
	// encrypted it can use it.
	Sealed bool
}

// noteHolder makes the embedded field unexported.
type noteHolder = wait.NoteHolder

// dirNotes keeps each note in a file of its own.
type dirNotes struct{ dir *Dir }

func (n dirNotes) Load(key token.Key) (note wait.Note) {
	if exists, _ := n.dir.check(); exists {
		data, _ := safefile.Read(n.dir.file(fileID(key), noteSuffix), maxEntrySize)
		_ = json.Unmarshal(data, &note)
	}
	return note
}

func (n dirNotes) Save(key token.Key, note wait.Note) {
	if data, err := json.Marshal(note); err == nil {
		_ = n.dir.write(n.dir.file(fileID(key), noteSuffix), data)
	}
}

// memoryNotes drops all its notes when it has too many: each matters only briefly.
type memoryNotes struct{ *Memory }

func (m memoryNotes) Load(key token.Key) wait.Note {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.noted[key]
}

func (m memoryNotes) Save(key token.Key, note wait.Note) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, known := m.noted[key]; !known && len(m.noted) >= m.maxEntries {
		clear(m.noted)
	}
	m.noted[key] = note
}

// Format prints the wrapped source's type, and never a token or its settings.
func (s *Source) Format(f fmt.State, _ rune) { _, _ = fmt.Fprintf(f, "cache.Source{%T}", s.src) }

// Format prints the store's limit, and never its entries.
func (m *Memory) Format(f fmt.State, _ rune) {
	_, _ = fmt.Fprintf(f, "cache.Memory{at most %d entries}", m.maxEntries)
}
