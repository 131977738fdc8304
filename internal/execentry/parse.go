package execentry

import (
	"errors"
	"io"
	"slices"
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

// Parse reads an exec entry's command and arguments. The environment supplies
// the flags that have variables.
//
// The error matches [errors.ErrUnsupported] if the entry may well work, but not
// through us: another program, a wrapper, or a flag that we cannot honour. The
// Invocation then holds what is known of Program, Cloud and the cache's flags.
func Parse(command string, args []string, env environ.Env) (Invocation, error) {
	inv := Invocation{Program: ProgramOf(command)}
	var err error
	switch word := subcommand(args); {
	case inv.Program == "":
		program, _, _ := strings.Cut(command, " ") // the rest may be arguments, and secret
		err = unsupported("%q is not a plugin that %s replaces", program, Self).
			WithRemedy("if it wraps aws, aws-iam-authenticator or gke-gcloud-auth-plugin, change that word by hand")
	case inv.Program == GKEPlugin:
		err = inv.parseGKE(slices.Concat([]string{string(CloudGKE)}, args), env)
	case word == string(CloudGKE) && inv.Program == Self:
		err = inv.parseGKE(args, env)
	case word == string(CloudEKS) && inv.Program != IAMAuthenticator:
		err = inv.parseEKS(args, env)
	case word == authenticatorCommand && inv.Program == Self && slices.ContainsFunc(args, isContextFlag):
		err = errNoTokenCommand(inv.Program) // the token of another entry
	case word == authenticatorCommand && inv.Program != AWSCLI:
		err = inv.parseAuthenticator(args, env)
	default:
		err = errNoTokenCommand(inv.Program)
	}
	return inv, err
}

func isContextFlag(arg string) bool {
	return arg == "--context" || strings.HasPrefix(arg, "--context=")
}

// subcommand returns the first word that is not a flag or a flag's value. The
// AWS CLI and aws-iam-authenticator both allow flags before it.
func subcommand(args []string) string {
	var known *pflag.FlagSet
	for i := 0; i < len(args); i++ {
		if !strings.HasPrefix(args[i], "-") {
			return args[i]
		}
		if known == nil {
			known = new(Invocation).eksFlags(new(string))
		}
		if i+1 < len(args) && isValueOf(known, args[i], args[i+1]) {
			i++
		}
	}
	return ""
}

// isValueOf reports whether the word after flag is its value.
func isValueOf(known *pflag.FlagSet, flag, word string) bool {
	name, long := strings.CutPrefix(flag, "--")
	switch {
	case flag == "-v": // takes a value for one program, and none for another
		return word != "" && new(Common).setLogLevel(word) == nil
	case flag == "-h" || flag == "--help" || strings.Contains(flag, "="):
		return false
	case !long:
		return len(flag) == 2
	}
	f := known.Lookup(name)
	if f != nil && !isUnsupported(f) {
		return f.NoOptDefVal == ""
	}
	// Parsing will fail on this flag, and has to reach it to say so.
	return word != string(CloudEKS) && word != authenticatorCommand
}

func newFlagSet() *pflag.FlagSet {
	fs := pflag.NewFlagSet("", pflag.ContinueOnError)
	fs.SortFlags = false
	fs.SetOutput(io.Discard)
	fs.Usage = func() {}
	return fs
}

// parseFlags returns the words that are not flags.
func parseFlags(fs *pflag.FlagSet, args []string, env environ.Env, cloud Cloud) ([]string, error) {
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
		return nil, unsupported("%w", ErrHelp)
	case unknown:
		return nil, unsupported("%w", err).WithRemedy("run: %s %s --help", Self, cloud)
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

// expectWords allows "CLOUD" and "CLOUD get-token".
func expectWords(words []string, cloud Cloud) error {
	for i, word := range words {
		if (i == 0 && word == string(cloud)) || (i == 1 && word == "get-token") {
			continue
		}
		if word == "help" {
			return unsupported("%w", ErrHelp)
		}
		return unsupported("unexpected argument %q", word).WithRemedy("run: %s %s --help", Self, cloud)
	}
	return nil
}

func errNoTokenCommand(program Program) error {
	return unsupported("this %s command is not one that %s replaces: %w", program, Self, ErrOtherCommand).
		WithRemedy(`only "aws eks get-token" and "aws-iam-authenticator token" are`)
}
