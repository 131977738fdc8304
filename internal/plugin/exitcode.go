package plugin

import (
	"context"
	"errors"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// The exit codes. Terraform shows a plugin's code and hides its stderr, so each has
// one meaning, which never changes.
const (
	ExitOK          = 0
	ExitOther       = 1
	ExitConfig      = 2
	ExitLogin       = 3
	ExitDenied      = 4
	ExitUnreachable = 5
	ExitTunnel      = 6
)

// ExitCode returns the code for the outermost [token.Error] in err.
func ExitCode(err error) int {
	if err == nil {
		return ExitOK
	}
	if e, ok := errors.AsType[*token.Error](err); ok {
		switch e.Kind {
		case token.ErrConfig:
			return ExitConfig
		case token.ErrLogin:
			return ExitLogin
		case token.ErrDenied:
			return ExitDenied
		case token.ErrUnreachable:
			return ExitUnreachable
		case token.ErrTunnel:
			return ExitTunnel
		}
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return ExitUnreachable
	}
	return ExitOther
}
