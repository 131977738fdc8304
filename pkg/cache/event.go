package cache

import (
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// An EventKind says what a call led to. It suits a metric's label.
type EventKind string

// The kinds of event.
const (
	EventHit     EventKind = "hit"     // a token was reused
	EventMiss    EventKind = "miss"    // a token was minted, with none to replace
	EventRefresh EventKind = "refresh" // a token was minted in place of an older one
	EventError   EventKind = "error"   // minting failed, even if an older token then served
)

// An Event reports one use of a [Source]. It holds no secret.
type Event struct {
	Kind EventKind

	// Key and Subject are the token's, where they are known.
	Key     token.Key
	Subject string

	// Duration is how long minting took. It is zero for a hit.
	Duration time.Duration

	// Err is set for [EventError].
	Err error
}

func (s *Source) emit(kind EventKind, t *token.Token, took time.Duration, err error) {
	if s.opts.OnEvent != nil {
		s.opts.OnEvent(Event{Kind: kind, Key: t.Key, Subject: t.Subject, Duration: took, Err: err})
	}
}
