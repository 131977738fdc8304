// Package exitcode maps errors to exit codes. Terraform shows a plugin's code and
// hides its stderr, so each code has one meaning, which never changes.
package exitcode

import (
	"context"
	"errors"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// The exit codes.
const (
	OK          = 0
	Other       = 1
	Config      = 2
	Login       = 3
	Denied      = 4
	Unreachable = 5
	Tunnel      = 6
)

// Of returns the code for the outermost [token.Error] in err.
func Of(err error) int {
	if err == nil {
		return OK
	}
	if e, ok := errors.AsType[*token.Error](err); ok {
		switch e.Kind {
		case token.ErrConfig:
			return Config
		case token.ErrLogin:
			return Login
		case token.ErrDenied:
			return Denied
		case token.ErrUnreachable:
			return Unreachable
		case token.ErrTunnel:
			return Tunnel
		}
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return Unreachable
	}
	return Other
}
