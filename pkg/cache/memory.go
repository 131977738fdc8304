package cache

import (
	"container/list"
	"context"
	"sync"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Memory is a [Store] of bounded size for the tenants of one process. It lets a
// controller build a new [Source] for each reconcile, and still mint once.
type Memory struct {
	noteHolder
	maxEntries int

	mu      sync.Mutex
	entries map[token.Key]*list.Element
	recent  list.List // of Entry, the last used first
	noted   map[token.Key]wait.Note

	locks sync.Map // for each key that is locked, a channel that unlocking closes
}

var _ Store = (*Memory)(nil)

// NewMemory returns a store that drops the least recently used entry once it
// has maxEntries. A value below 1 means 10,000.
func NewMemory(maxEntries int) *Memory {
	if maxEntries < 1 {
		maxEntries = 10_000
	}
	m := &Memory{maxEntries: maxEntries, entries: map[token.Key]*list.Element{}, noted: map[token.Key]wait.Note{}}
	m.noteHolder = wait.HoldNotes(memoryNotes{m})
	return m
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
