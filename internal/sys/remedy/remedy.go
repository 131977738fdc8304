// Package remedy helps to word errors, and to tell which login would fix one.
package remedy

import (
	"errors"
	"fmt"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// ForCLI is [token.Remedy] for a user of the binary. A remedy is written once, with
// the library's fields, and here each of those becomes the flag that sets it.
func ForCLI(err error) string {
	return strings.NewReplacer(
		" Config.Account", " --account",
		" Config.ForwardSessionName", " --forward-session-name",
		" Config.OIDC=", " --oidc ",
		" Config.OIDC", " --oidc",
		" Config.Profile", " --profile",
		" Config.Project=", " --project ",
		" Config.Region", " --region",
		" Config.RoleARNs=", " --role-arn ",
		" Config.RoleARNs", " --role-arn",
		" Config.SessionName", " --session-name",
		" Config.SSOAccount", " --sso-account",
		" Config.SSORole", " --sso-role",
		" Config.SSOSession", " --sso-session",
		" Config.Timeout", " --timeout",
		" Config.WorkloadIdentityProvider=", " --workload-identity-provider ",
		" Config.WorkloadIdentityProvider", " --workload-identity-provider",
		" Config.Login", " --source",
		" Host.AcceptNew", " the variable KUBE_CLOUD_AUTH_SSH_ACCEPT_NEW=true",
		" Host.HostKey", " --ssh-host-key",
		" Host.KeyFiles", " --ssh-key",
		" Host.KnownHosts", " --ssh-known-hosts",
		" Host.Signers", " the variable "+environ.SSHKeyData,
		"set Config.Helpers", "run the command in a terminal",
		"set Config.MFA to a function that asks for it", "sign in from a terminal, where the code can be asked for",
		"set Config.SaveLogins to renew it, or ", "",
	).Replace(token.Remedy(err))
}

// InText adds the remedy to the text of an error that leaves the library, since most
// programs print nothing else.
func InText(err error) error {
	if remedy := token.Remedy(err); remedy != "" && !strings.Contains(err.Error(), remedy) {
		return fmt.Errorf("%w (hint: %s)", err, remedy)
	}
	return err
}

// InResult is [InText] for the results of a call.
func InResult[T any](value T, err error) (T, error) { return value, InText(err) }

// WithText returns an error that has text as its one line, for when err quotes what
// may be a secret. [errors.As] still finds err.
func WithText(err error, text string) error { return textError{oneline.Of(text), err} }

type textError struct {
	text string
	err  error
}

func (e textError) Error() string { return e.text }
func (e textError) Unwrap() error { return e.err }

// A LoginError is a [token.ErrLogin] that a person can fix by starting one login.
type LoginError struct {
	error
	ID string // the same for every identity that shares the login
}

// Unwrap returns the cause.
func (e *LoginError) Unwrap() error { return e.error }

// NeedsLogin makes err a [LoginError] if it is a [token.ErrLogin] and id is not empty.
func NeedsLogin(err error, id string) error {
	if id == "" || token.KindOf(err) != token.ErrLogin {
		return err
	}
	return &LoginError{err, id}
}

// LoginID returns the ID of the login that would fix err, or "".
func LoginID(err error) string {
	if needed, ok := errors.AsType[*LoginError](err); ok {
		return needed.ID
	}
	return ""
}
