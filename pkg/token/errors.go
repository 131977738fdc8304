package token

import (
	"context"
	"errors"
	"fmt"
)

// A Kind is a class of failure. Test for one with [errors.Is], or use [KindOf].
type Kind string

// The kinds of failure.
const (
	// ErrConfig means bad options, input or files. Trying again will not help.
	ErrConfig Kind = "bad configuration"

	// ErrLogin means that there are no credentials, or that a person has to
	// sign in or answer a prompt.
	ErrLogin Kind = "login needed"

	// ErrDenied means that the cloud or the cluster refused the request.
	ErrDenied Kind = "denied"

	// ErrUnreachable means that the cloud or the cluster gave no usable answer
	// in time. Trying again may help.
	ErrUnreachable Kind = "unreachable"

	// ErrTunnel means that the connection through a bastion failed.
	ErrTunnel Kind = "tunnel failed"

	// ErrNotFound means that the cluster does not exist. Such an error also
	// matches ErrDenied on EKS, and ErrConfig on GKE.
	ErrNotFound Kind = "not found"
)

// KindOf returns the one kind that best describes err: [ErrNotFound] if it
// matches that, or else the kind of the outermost [Error]. A deadline that has
// passed is [ErrUnreachable]. The kind is "" for nil, for [context.Canceled], and
// for any other error.
func KindOf(err error) Kind {
	e, classified := errors.AsType[*Error](err)
	switch {
	case errors.Is(err, context.Canceled):
		return ""
	case errors.Is(err, ErrNotFound):
		return ErrNotFound
	case classified:
		return e.Kind
	case errors.Is(err, context.DeadlineExceeded):
		return ErrUnreachable
	}
	kind, _ := errors.AsType[Kind](err)
	return kind
}

func (k Kind) Error() string { return string(k) }

// Errorf returns an error of kind k. It formats the cause as [fmt.Errorf] does,
// %w included.
func (k Kind) Errorf(format string, args ...any) *Error {
	return &Error{Kind: k, Err: fmt.Errorf(format, args...)}
}

// An Error is a failure with its remedy. Neither holds a secret.
type Error struct {
	Kind Kind

	// Err is the cause. Its text is one line.
	Err error

	// Remedy is one line that tells the user what to do.
	Remedy string
}

// WithRemedy returns a copy of e with the formatted remedy.
func (e *Error) WithRemedy(format string, args ...any) *Error {
	return &Error{Kind: e.Kind, Err: e.Err, Remedy: fmt.Sprintf(format, args...)}
}

// Error returns the cause, without the remedy.
func (e *Error) Error() string {
	if e.Err == nil {
		return string(e.Kind)
	}
	return e.Err.Error()
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// Is reports whether target is the kind of e.
func (e *Error) Is(target error) bool { return target == e.Kind }

// Remedy returns the outermost remedy in err's chain, or "".
func Remedy(err error) string {
	for {
		e, ok := errors.AsType[*Error](err)
		if !ok {
			return ""
		}
		if e.Remedy != "" {
			return e.Remedy
		}
		err = e.Err
	}
}
