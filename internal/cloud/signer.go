package cloud

import "time"

// A LocalSigner is a [Provider] whose tokens are signed on this machine, and so are
// dated by its clock.
type LocalSigner interface {
	// TokenLifetime is the longest that a token lasts from its signing.
	TokenLifetime() time.Duration
}
