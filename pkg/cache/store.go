// Package cache reuses tokens until shortly before they expire.
//
// [New] wraps any [token.Source]. On its own, the wrapper keeps one token and
// lets concurrent callers share one refresh. With a [Store] it shares tokens
// with other sources of the same identity: [Memory] within a process, and [Dir]
// among processes.
package cache

import (
	"context"
	"time"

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
