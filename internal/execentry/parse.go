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
		err = inv.parseGKE(slices.Concat([]string{"gke"}, args), env)
	case word == "gke" && inv.Program == Self:
		err = inv.parseGKE(args, env)
	case word == "eks" && inv.Program != IAMAuthenticator:
		err = inv.parseEKS(args, env)
	case word == "token" && inv.Program != AWSCLI:
		err = inv.parseAuthenticator(args, env)
	default:
		err = errNoTokenCommand(inv.Program)
	}
	return inv, err
}

// subcommand returns the first word that is not a flag or a flag's value. The
// AWS CLI and aws-iam-authenticator both allow flags before it.
func subcommand(args []string) string {
	for i := 0; i < len(args); i++ {
		arg := args[i]
		switch {
		case !strings.HasPrefix(arg, "-"):
			return arg
		case arg == "-v": // takes a value for one program, and none for another
			if i+1 < len(args) && args[i+1] != "" && new(Common).setLogLevel(args[i+1]) == nil {
				i++
			}
		case takesValue(arg):
			i++
		}
	}
	return ""
}

func takesValue(flag string) bool {
	name, long := strings.CutPrefix(flag, "--")
	if !long {
		return len(flag) == 2 && flag != "-h"
	}
	switch unabbreviate(name) {
	case "cache-opaque", "cli-auto-prompt", "debug", "forward-session-name", "help",
		"refresh", "ssh-accept-new", "token-only", "verbose", "version":
		return false
	}
	return !strings.Contains(name, "=") && !strings.HasPrefix(name, "no-")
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
	if refused, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		if r, ok := refused.GetFlag().Value.(*refusal); ok {
			return nil, r.explain(refused.GetFlag(), refused.GetValue())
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
