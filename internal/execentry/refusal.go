package execentry

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A refusal is a peer's flag that we cannot honour. To ignore it could give the
// user something other than what they asked for.
type refusal struct {
	spelling string // as the peer spells it, if that is not the flag's name
	except   string // the one value that asks for what we do anyway
	remedy   string
}

func refuse(fs *pflag.FlagSet, remedy string, names ...string) {
	for _, name := range names {
		// With or without a value, it is this flag that gets the blame.
		fs.VarPF(&refusal{spelling: name, remedy: remedy}, name, "", "").NoOptDefVal = "true"
	}
}

func acceptOnly(fs *pflag.FlagSet, name, value, remedy string) *pflag.Flag {
	return fs.VarPF(&refusal{except: value, remedy: remedy}, name, "", "")
}

func (r *refusal) Type() string   { return "string" }
func (r *refusal) String() string { return "" }

func (r *refusal) Set(value string) error {
	if r.except != "" && value == r.except {
		return nil
	}
	return errors.ErrUnsupported
}

func (r *refusal) explain(flag *pflag.Flag, value string) error {
	given := "--" + cmp.Or(r.spelling, flag.Name)
	if r.except != "" {
		given = strings.TrimSpace(given + " " + value)
	}
	return unsupported("%s is not supported", given).WithRemedy("%s", r.remedy)
}

// unsupported is a configuration error that also matches errors.ErrUnsupported.
func unsupported(format string, args ...any) *token.Error {
	return &token.Error{Kind: token.ErrConfig, Err: unsupportedError{fmt.Errorf(format, args...)}}
}

type unsupportedError struct{ error }

func (e unsupportedError) Unwrap() []error { return []error{e.error, errors.ErrUnsupported} }
