package execentry

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// An unsupportedFlag is a peer's flag that we cannot honour. To ignore it could give the
// user something other than what they asked for.
type unsupportedFlag struct {
	spelling string // as the peer spells it, if that is not the flag's name
	except   string // the one value that asks for what we do anyway
	remedy   string
}

func isUnsupported(f *pflag.Flag) bool {
	_, ok := f.Value.(*unsupportedFlag)
	return ok
}

func reject(fs *pflag.FlagSet, remedy string, names ...string) {
	for _, name := range names {
		// With or without a value, the error names this flag.
		fs.VarPF(&unsupportedFlag{spelling: name, remedy: remedy}, name, "", "").NoOptDefVal = "true"
	}
}

func acceptOnly(fs *pflag.FlagSet, name, value, remedy string) *pflag.Flag {
	return fs.VarPF(&unsupportedFlag{except: value, remedy: remedy}, name, "", "")
}

func (r *unsupportedFlag) Type() string   { return "string" }
func (r *unsupportedFlag) String() string { return "" }

func (r *unsupportedFlag) Set(value string) error {
	if r.except != "" && value == r.except {
		return nil
	}
	return errors.ErrUnsupported
}

func (r *unsupportedFlag) explain(flag *pflag.Flag, value string) error {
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
