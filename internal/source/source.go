// Package source has what the token sources of both clouds share.
package source

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"reflect"
	"strings"
	"syscall"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/wait"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Funcs is a [token.Renewer] that is made of two functions. With it, a cache can keep
// other things than tokens too.
type Funcs struct {
	KeyFunc func() (token.Key, error)

	// Mint serves Token, for which rejected is nil, and Renew.
	Mint func(ctx context.Context, rejected *token.Token) (token.Token, error)
}

// Key implements [token.Source].
func (f Funcs) Key() (token.Key, error) { return f.KeyFunc() }

// Token implements [token.Source].
func (f Funcs) Token(ctx context.Context) (token.Token, error) { return f.Mint(ctx, nil) }

// Renew implements [token.Renewer].
func (f Funcs) Renew(ctx context.Context, rejected token.Token) (token.Token, error) {
	return f.Mint(ctx, &rejected)
}

// Mint asks src for what a [Funcs.Mint] is asked for.
func Mint(ctx context.Context, src token.Renewer, rejected *token.Token) (token.Token, error) {
	if rejected == nil {
		return src.Token(ctx)
	}
	return src.Renew(ctx, *rejected)
}

// Fresh returns a source that takes a new snapshot for each call.
func Fresh(snapshot func() (token.Renewer, error)) Funcs {
	key := func() (token.Key, error) {
		src, err := snapshot()
		if err != nil {
			return token.Key{}, err
		}
		return src.Key()
	}
	return Funcs{key, func(ctx context.Context, rejected *token.Token) (token.Token, error) {
		src, err := snapshot()
		if err != nil {
			return token.Token{}, err
		}
		return Mint(ctx, src, rejected)
	}}
}

// IsNil also recognises a nil pointer or function in an interface.
func IsNil[T any](value T) bool {
	v := reflect.ValueOf(value)
	return !v.IsValid() || (v.Kind() == reflect.Pointer || v.Kind() == reflect.Func) && v.IsNil()
}

// A Callback is code of the caller's that gives credentials.
type Callback struct {
	Name    string
	Timeout time.Duration
	Logger  *slog.Logger
}

// Call runs f within the timeout, and announces a long wait.
func (c Callback) Call(ctx context.Context, f func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	defer wait.Announce(ctx, c.Logger, c.Name)()
	return CallbackError(ctx, c.Name, f(ctx))
}

// Token is [Callback.Call] for a function that gives a bearer token.
func (c Callback) Token(ctx context.Context, f func(context.Context) (string, error)) (bearer string, _ error) {
	err := c.Call(ctx, func(ctx context.Context) (err error) {
		bearer, err = f(ctx)
		if bearer = strings.TrimSpace(bearer); err == nil && bearer == "" {
			return errors.New("it returned an empty token")
		}
		return err
	})
	return bearer, err
}

// CallbackError classifies a failure of the caller's code, unless it is nil or has a kind.
func CallbackError(ctx context.Context, name string, err error) error {
	switch _, hasKind := errors.AsType[*token.Error](err); {
	case err == nil || hasKind:
		return err
	case errors.Is(ctx.Err(), context.Canceled):
		return ctx.Err()
	}
	err = remedy.WithText(err, err.Error())
	failure, isNetwork := errors.AsType[net.Error](err)
	_, isErrno := failure.(syscall.Errno) // which is a net.Error even for a missing file
	if isNetwork && !isErrno {
		return token.ErrUnreachable.Errorf("%s gave no answer in time: %w", name, err).WithRemedy("try again, or allow a longer timeout")
	}
	return token.ErrLogin.Errorf("%s failed: %w", name, err).WithRemedy("correct that, and try again")
}

// OtherPrincipal is the error for credentials that are not those of [environ.Principal].
func OtherPrincipal(want, got string) error {
	return token.ErrLogin.Errorf("the context was added as %s, but the credentials here belong to %s", want, got).
		WithRemedy("provide the former's credentials; for the latter, add another context with: kube-cloud-auth kubeconfig add ... --alias NAME")
}

// UnknownPrincipal is the error for an entry whose [environ.Principal] could not be found out.
func UnknownPrincipal(err error) error {
	return cmp.Or(token.KindOf(err), token.ErrConfig).Errorf("cannot tell whose credentials these are, which the context has to record: %w", err).
		WithRemedy("%s; or set %s to their owner, or to %q to let it sign in as anyone", cmp.Or(token.Remedy(err), "try again"), environ.Principal, environ.AnyPrincipal)
}
