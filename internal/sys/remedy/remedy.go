// Package remedy lets an error carry one remedy for Go callers, which names
// fields, and another for users of the binary, which names flags.
package remedy

import (
	"errors"
	"fmt"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// withCLI wraps the cause of a [token.Error], so that the public type needs no
// field that only the binary uses.
type withCLI struct {
	error
	forGo, forCLI string
}

func (w withCLI) Unwrap() error { return w.error }

// WithCLI returns a copy of e whose remedy in the binary is the formatted text.
// [token.Remedy] still returns e's own.
func WithCLI(e *token.Error, format string, args ...any) *token.Error {
	return &token.Error{Kind: e.Kind, Err: withCLI{e.Err, e.Remedy, fmt.Sprintf(format, args...)}, Remedy: e.Remedy}
}

// ForCLI is [token.Remedy] for a user of the binary.
func ForCLI(err error) string {
	forGo := token.Remedy(err)
	// If they differ, a caller has since replaced the remedy.
	if both, ok := errors.AsType[withCLI](err); ok && both.forGo == forGo {
		return both.forCLI
	}
	return forGo
}
