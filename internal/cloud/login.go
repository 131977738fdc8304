package cloud

import (
	"context"
	"errors"
	"io"
	"time"
)

// LoginTimeout is how long a person has to finish a login, unless --timeout is given.
const LoginTimeout = 10 * time.Minute

// ErrLoggedIn is the cause of a cancelled [Login.Start] when the login has been saved
// already, perhaps by another program.
var ErrLoggedIn = errors.New("the login has been saved")

// A Login is what a person starts in a browser, and several identities may share.
type Login interface {
	// String completes "logged in to".
	String() string

	// ID is the path of the JSON file in which any program saves the login. It is also
	// the ID of a [remedy.LoginError] which Start would fix.
	ID() string
	// LockFile is a path beside the login, so that parallel commands agree on it
	// whatever their caches. Neither it nor its directory need exist.
	LockFile() string
	// IsNew reports whether that file's text is a new login, and not a renewal of old.
	IsNew(text, old string) bool

	// CanStart reports whether this machine has what Start needs.
	CanStart() bool
	// Start waits for the user until ctx ends. On failure the previous login stays.
	Start(ctx context.Context, opts LoginOptions) error

	// End also removes what the cloud's own CLI has kept from the login. It reports
	// whether there was a login to end.
	End(ctx context.Context) (found bool, err error)
}

// LoginOptions say how to reach the user.
type LoginOptions struct {
	Messages      io.Writer
	NoBrowser     bool
	NoAdvice      bool  // on what to run next
	UseDeviceCode *bool // nil leaves it to the cloud
}
