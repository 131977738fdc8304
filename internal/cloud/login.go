package cloud

import (
	"context"
	"io"
	"time"
)

// LoginTimeout is how long a person has to finish a login, unless --timeout is given.
const LoginTimeout = 10 * time.Minute

// A Login is what a person starts in a browser, and several identities may share.
type Login interface {
	// String completes "logged in to".
	String() string

	// Start waits for the user until ctx ends. On failure the previous login stays.
	Start(ctx context.Context, opts LoginOptions) error
	// End reports whether there was a login to end.
	End(ctx context.Context) (found bool, err error)

	// ID is that of a [remedy.LoginError] which Start would fix.
	ID() string

	// CanStart reports whether this machine has what Start needs.
	CanStart() bool
	// LockFile is a path beside the login, so that parallel commands agree on it
	// whatever their caches. Neither it nor its directory need exist.
	LockFile() string
}

// LoginOptions say how to reach the user.
type LoginOptions struct {
	Messages      io.Writer
	NoBrowser     bool
	UseDeviceCode bool
}
