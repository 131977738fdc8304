package execentry

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// An unsupportedFlag is another plugin's flag that we cannot honour. To ignore it could give the
// user something other than what they asked for.
type unsupportedFlag struct {
	spelling string // as that plugin spells it, if that is not the flag's name
	except   string // the one value that asks for what we do anyway
	remedy   string
}

// IsUnsupported reports whether giving f is an error, with any value or all but one.
func IsUnsupported(f *pflag.Flag) bool {
	_, ok := f.Value.(*unsupportedFlag)
	return ok
}

// Refused returns the value of a flag that is an error to give.
func Refused(remedy string) pflag.Value { return &unsupportedFlag{remedy: remedy} }

// Reject adds flags that are an error to give.
func Reject(fs *pflag.FlagSet, remedy string, names ...string) {
	for _, name := range names {
		// With or without a value, the error names this flag.
		fs.VarPF(&unsupportedFlag{spelling: name, remedy: remedy}, name, "", "").NoOptDefVal = "true"
	}
}

// AcceptOnly adds a flag that is an error with any other value.
func AcceptOnly(fs *pflag.FlagSet, name, value, remedy string) *pflag.Flag {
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
	return Unsupported("%s is not supported", given).WithRemedy("%s", r.remedy)
}

// Unsupported is a configuration error that also matches errors.ErrUnsupported.
func Unsupported(format string, args ...any) *token.Error {
	return &token.Error{Kind: token.ErrConfig, Err: unsupportedError{fmt.Errorf(format, args...)}}
}

type unsupportedError struct{ error }

func (e unsupportedError) Unwrap() []error { return []error{e.error, errors.ErrUnsupported} }
