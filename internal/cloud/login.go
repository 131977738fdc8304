package cloud

import (
	"context"
	"io"
	"time"

	"github.com/spf13/pflag"
)

// LoginTimeout is how long a person has to finish a login, unless --timeout is given.
const LoginTimeout = 10 * time.Minute

// A LoginProvider is a [Provider] that can start and end a person's login.
type LoginProvider interface {
	// Login returns the login that req's identity depends on, whether or not it
	// is valid. It fails for an identity that has none. It uses no network.
	Login(req Request) (Login, error)
}

// A LoginSelector is a [LoginProvider] whose logins can be selected by flags,
// without a kubeconfig context.
type LoginSelector interface {
	// BindLogin adds those flags to fs, and returns the function that reads them.
	// With create, they may also describe a login that is not configured yet.
	BindLogin(fs *pflag.FlagSet, create bool) func(Request) (Login, error)
}

// A Login is what a person starts in a browser, and several identities may share.
type Login interface {
	// String completes "logged in to".
	String() string

	// Start waits for the user until ctx ends. On failure the previous login stays.
	Start(ctx context.Context, opts LoginOptions) error
	// End reports whether there was a login to end.
	End(ctx context.Context) (found bool, err error)

	// Fixes reports whether Start could fix an error of the identity's source.
	Fixes(err error) bool
	// Issued reports whether a cache entry with this subject may come from the login.
	Issued(subject string) bool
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
