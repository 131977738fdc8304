package execentry

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/pflag"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Command lines that ask for something other than a token.
var (
	ErrOtherCommand = errors.New("it does not ask for a token")
	ErrHelp         = errors.New("it asks for help, not a token")
	ErrVersion      = errors.New("it asks for the version, not a token")
)

// NewFlagSet returns a set that keeps its order, and prints nothing.
func NewFlagSet() *pflag.FlagSet {
	fs := pflag.NewFlagSet("", pflag.ContinueOnError)
	fs.SortFlags = false
	fs.SetOutput(io.Discard)
	fs.Usage = func() {}
	return fs
}

// ParseFlags returns the words that are not flags.
func ParseFlags(fs *pflag.FlagSet, args []string, env environ.Env, cloud string) ([]string, error) {
	err := fs.Parse(args)
	if err != nil {
		recoverCacheFlags(fs, args)
	}
	envErr := ApplyEnv(fs, env)
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		if r, ok := invalid.GetFlag().Value.(*unsupportedFlag); ok {
			return nil, r.explain(invalid.GetFlag(), invalid.GetValue())
		}
	}
	_, unknown := errors.AsType[*pflag.NotExistError](err)
	switch {
	case errors.Is(err, pflag.ErrHelp):
		return nil, Unsupported("%w", ErrHelp)
	case unknown:
		return nil, Unsupported("%w", err).WithRemedy("run: %s %s --help", Self, cloud)
	case err != nil:
		return nil, token.ErrConfig.Errorf("%w", err).WithRemedy("run: %s %s --help", Self, cloud)
	}
	return fs.Args(), envErr
}

// recoverCacheFlags reads past a bad flag for those that say whether and where
// the failure may be recorded.
func recoverCacheFlags(fs *pflag.FlagSet, args []string) {
	for i, arg := range args {
		name, value, joined := strings.Cut(arg, "=")
		if !joined && i+1 < len(args) {
			value = args[i+1]
		}
		if name == "--cache" || name == "--cache-dir" {
			_ = fs.Set(name[len("--"):], value)
		}
	}
}

// ExpectWords allows "CLOUD" and "CLOUD get-token".
func ExpectWords(words []string, cloud string) error {
	for i, word := range words {
		if (i == 0 && word == cloud) || (i == 1 && word == "get-token") {
			continue
		}
		if word == "help" {
			return Unsupported("%w", ErrHelp)
		}
		return Unsupported("unexpected argument %q", word).WithRemedy("run: %s %s --help", Self, cloud)
	}
	return nil
}

// NoTokenCommand is the error for a command line of program that matches [ErrOtherCommand].
func NoTokenCommand(program Program) error {
	return Unsupported("this %s command is not one that %s replaces: %w", program, Self, ErrOtherCommand).
		WithRemedy("only the commands that print a token are")
}

// Args returns the flags of fs that differ from their defaults, as they would be typed.
func Args(fs *pflag.FlagSet) (args []string) {
	fs.VisitAll(func(f *pflag.Flag) {
		values := []string{f.Value.String()}
		if values[0] == f.DefValue {
			return
		} else if list, ok := f.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		for _, value := range values {
			switch {
			case f.NoOptDefVal != "":
				args = append(args, "--"+f.Name)
			case strings.HasPrefix(value, "-"):
				args = append(args, "--"+f.Name+"="+value)
			default:
				args = append(args, "--"+f.Name, value)
			}
		}
	})
	return args
}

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
