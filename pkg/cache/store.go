// Package cache reuses tokens until shortly before they expire.
//
// [New] wraps any [token.Source]. On its own, the wrapper keeps one token and
// lets concurrent callers share one refresh. With a [Store] it shares tokens
// with other sources of the same identity: [Memory] within a process, and [Dir]
// among processes.
package cache

import (
	"container/list"
	"context"
	"fmt"
	"sync"
	"time"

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
type noteHolder = wait.NoteHolder[Store]

// Memory is a [Store] of bounded size for the tenants of one process. It lets a
// controller build a new [Source] for each reconcile, and still mint once.
type Memory struct {
	noteHolder
	maxEntries int

	mu      sync.Mutex
	entries map[token.Key]*list.Element
	recent  list.List // of Entry, the last used first

	locks sync.Map // for each key that is locked, a channel that unlocking closes
}

var _ Store = (*Memory)(nil)

// NewMemory returns a store that drops the least recently used entry once it
// has maxEntries. A value below 1 means 10,000.
func NewMemory(maxEntries int) *Memory {
	if maxEntries < 1 {
		maxEntries = 10_000
	}
	notes := &Memory{maxEntries: maxEntries, entries: map[token.Key]*list.Element{}}
	return &Memory{noteHolder: wait.HoldNotes[Store](notes), maxEntries: maxEntries, entries: map[token.Key]*list.Element{}}
}

// Load implements [Store].
func (m *Memory) Load(_ context.Context, key token.Key) (Entry, bool, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	element, ok := m.entries[key]
	if !ok {
		return Entry{}, false, nil
	}
	m.recent.MoveToFront(element)
	return element.Value.(Entry), true, nil
}

// Save implements [Store].
func (m *Memory) Save(_ context.Context, e Entry) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if element, ok := m.entries[e.Token.Key]; ok {
		m.recent.Remove(element)
	}
	m.entries[e.Token.Key] = m.recent.PushFront(e)
	if m.recent.Len() > m.maxEntries {
		delete(m.entries, m.recent.Remove(m.recent.Back()).(Entry).Token.Key)
	}
	return nil
}

// Lock implements [Store].
func (m *Memory) Lock(ctx context.Context, key token.Key) (unlock func(), err error) {
	mine := make(chan struct{})
	for {
		theirs, locked := m.locks.LoadOrStore(key, mine)
		if !locked {
			return func() { m.locks.Delete(key); close(mine) }, nil
		}
		select {
		case <-theirs.(chan struct{}):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// Format prints the store's limit, and never its entries.
func (m *Memory) Format(f fmt.State, _ rune) {
	_, _ = fmt.Fprintf(f, "cache.Memory{at most %d entries}", m.maxEntries)
}
