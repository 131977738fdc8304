package ekscmd

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/execcred"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// The programs whose arguments we read.
const (
	awsCLI              execentry.Program = "aws"
	authenticator       execentry.Program = "aws-iam-authenticator"
	heptioAuthenticator execentry.Program = "heptio-authenticator-aws" // its first name
)

// parse chooses between the AWS CLI's form of arguments and aws-iam-authenticator's.
func parse(program execentry.Program, args []string, env environ.Env) (inv cloud.Invocation, err error) {
	inv.Program = program
	if program == heptioAuthenticator {
		inv.Program = authenticator
	}
	var c config
	switch word := subcommand(args); {
	case word == "eks" && inv.Program != authenticator:
		err = c.parseCLI(&inv, args, env)
	case word == "token" && program != awsCLI && (program != execentry.Self || !isOurTokenCommand(args, env)):
		err = c.parseAuthenticator(&inv.Common, args, env)
	default:
		return inv, execentry.NoTokenCommand(inv.Program)
	}
	inv.Config = c
	return inv, err
}

// isOurTokenCommand recognises the command that prints the token of a context. Without
// --context, nothing may suggest aws-iam-authenticator's: an exec entry that has lost
// its cluster must not sign in as the current context.
func isOurTokenCommand(args []string, env environ.Env) bool {
	ours := env.Get(clusterIDVariable, "DEFAULT_ROLE", execcred.EnvVar) == ""
	for _, arg := range args {
		switch name, _, _ := strings.Cut(arg, "="); name {
		case "--context":
			return true
		case "--kubeconfig", "--token-only", "--refresh", "--timeout", "--verbose", "-v":
		default:
			ours = ours && !strings.HasPrefix(name, "-")
		}
	}
	return ours
}

// subcommand returns the first word that is not a flag or a flag's value. The
// AWS CLI and aws-iam-authenticator both allow flags before it.
func subcommand(args []string) string {
	for i := 0; i < len(args); i++ {
		if !strings.HasPrefix(args[i], "-") {
			return args[i]
		}
		if i+1 < len(args) && isValueOf(args[i], args[i+1]) {
			i++
		}
	}
	return ""
}

// isValueOf reports whether the word after flag is its value.
func isValueOf(flag, word string) bool {
	name, long := strings.CutPrefix(flag, "--")
	switch {
	case strings.Contains(flag, "="):
		return false
	case word != "eks" && word != "token" && !strings.HasPrefix(word, "-"):
		return true // or else parsing will fail on it, and has to reach it to say so
	case !long:
		return len(flag) == 2 && flag != "-v" && flag != "-h"
	}
	known := new(config).cliFlags(new(execentry.Common)).Lookup(name)
	return known != nil && known.NoOptDefVal == ""
}

// parseCLI reads "eks [get-token] ...", which is ours and the AWS CLI's.
func (c *config) parseCLI(inv *cloud.Invocation, args []string, env environ.Env) error {
	fs := c.cliFlags(&inv.Common)
	if inv.Program == awsCLI {
		execentry.Lenient(fs, "profile")
	}
	words, err := execentry.ParseFlags(fs, args, env, "eks")
	if err != nil {
		return err
	}
	if inv.Program == awsCLI && !slices.Equal(words, []string{"eks", "get-token"}) {
		return execentry.NoTokenCommand(inv.Program)
	}
	if inv.Program == execentry.Self && !fs.Changed("cluster-name") && !fs.Changed("cluster-id") {
		request, _ := execcred.ParseRequest(env.Get(execcred.EnvVar)) // one entry serves a fleet's ClusterProfiles
		c.Cluster = request.ClusterName
	}
	switch err := execentry.ExpectWords(words, "eks"); {
	case err != nil:
		return err
	case fs.Changed("cluster-name") && fs.Changed("cluster-id"):
		return token.ErrConfig.Errorf("--cluster-name and --cluster-id are both given").WithRemedy("give one of them")
	case c.Cluster == "":
		return token.ErrConfig.Errorf("no cluster is named").WithRemedy("add --cluster-name NAME")
	case inv.Program == awsCLI && len(c.RoleARNs) > 1:
		return execentry.Unsupported("--role-arn is repeated: the AWS CLI keeps the last, and %s would chain them", execentry.Self).
			WithRemedy("keep the one that you mean")
	}
	return c.checkRoleFlags()
}

// cliFlags returns our flags and the AWS CLI's global ones.
func (c *config) cliFlags(common *execentry.Common) *pflag.FlagSet {
	fs := execentry.NewFlagSet()
	c.bind(fs)
	common.Bind(fs)
	fs.StringVar(&c.caBundle, "ca-bundle", "", "")
	fs.BoolVar(&common.Verbose, "debug", false, "")
	execentry.AcceptOnly(fs, "output", "json", "the answer is always JSON; use --token-only for the bare token")

	// These ask for what we do anyway.
	fs.Bool("no-cli-pager", false, "")
	fs.Bool("no-cli-auto-prompt", false, "")
	fs.Bool("no-paginate", false, "")
	fs.Var(execentry.OneOf(new(string), "on", "off", "auto"), "color", "")
	fs.Var(execentry.OneOf(new(string), "base64", "raw-in-base64-out"), "cli-binary-format", "")

	// These have no effect on the token of "aws eks get-token" either.
	for _, name := range []string{"endpoint-url", "cli-read-timeout", "cli-connect-timeout", "cli-error-format"} {
		fs.String(name, "", "")
	}

	execentry.Reject(fs, "use --token-only for the bare token", "query")
	execentry.Reject(fs, "name the certificates to trust with --ca-bundle", "no-verify-ssl")
	execentry.Reject(fs, "remove it", "no-sign-request", "cli-auto-prompt", "version")

	fs.SetNormalizeFunc(unabbreviate)
	return fs
}

// unabbreviate expands a prefix of exactly one flag, as the AWS CLI does; that
// CLI itself writes --role for --role-arn. Our own flags have no short forms, so
// that a new one can never make an old command line ambiguous.
func unabbreviate(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	matches := slices.DeleteFunc([]string{
		"ca-bundle", "cluster-id", "cluster-name", "color", "debug", "endpoint-url",
		"no-cli-pager", "no-paginate", "output", "profile", "query", "region", "role-arn",
	}, func(flag string) bool { return !strings.HasPrefix(flag, name) })
	if len(matches) == 1 {
		name = matches[0]
	}
	return pflag.NormalizedName(name)
}

const clusterIDVariable = "KUBERNETES_AWS_AUTHENTICATOR_CLUSTER_ID"

// parseAuthenticator reads aws-iam-authenticator's "token ...".
func (c *config) parseAuthenticator(common *execentry.Common, args []string, env environ.Env) error {
	c.authenticatorForm, c.GoSDKChain = true, true
	var role, externalID, sessionName, level string
	fs := execentry.NewFlagSet()
	fs.StringVarP(&c.Cluster, "cluster-id", "i", env.Get(clusterIDVariable), "")
	fs.StringVar(&c.Region, "region", "", "")
	fs.StringVarP(&role, "role", "r", env.Get("DEFAULT_ROLE"), "")
	fs.StringVarP(&externalID, "external-id", "e", "", "")
	fs.StringVarP(&sessionName, "session-name", "s", "", "")
	fs.BoolVar(&c.ForwardSessionName, "forward-session-name", false, "")
	fs.StringVarP(&level, "log-verbosity", "v", env.Get("AWS_IAM_AUTHENTICATOR_LOG_VERBOSITY"), "")
	// Its --cache keeps credentials from every source, helpers included.
	opaque := fs.Bool("cache", false, "")
	// These two have no effect on its token.
	fs.StringP("log-format", "l", "", "")
	fs.String("feature-gates", "", "")
	fs.FuncP("config", "c", "", execentry.Refusal("config", "give the file's clusterID as -i NAME"))

	// Our flags work here too, but for the two whose spellings are taken.
	ours := execentry.NewFlagSet()
	common.Bind(ours)
	ours.Lookup("verbose").Shorthand = ""
	if err := execentry.ApplyEnv(ours, env); err != nil {
		return err
	}
	fs.AddFlagSet(ours)

	words, err := execentry.ParseFlags(fs, args, nil, "eks")
	if err != nil {
		return err
	}
	// It ignores stray words. But one of our cache modes must not turn its --cache on.
	if modes := execentry.Choices(ours.Lookup("cache").Value); *opaque && len(words) > 1 && slices.Contains(modes, words[1]) {
		return execentry.Unsupported("unexpected argument %q", words[1]).
			WithRemedy("remove it; here --cache takes no value, and the mode comes from KUBE_CLOUD_AUTH_CACHE")
	}
	if c.Cluster == "" {
		return token.ErrConfig.Errorf("no cluster is named").WithRemedy("add -i NAME")
	}

	common.CacheOpaque = common.CacheOpaque || *opaque
	// There, the other three apply only with a role, and are no error without.
	c.ForwardSessionName = c.ForwardSessionName && role != ""
	if role != "" {
		c.RoleARNs, c.externalIDs, c.sessionNames = []string{role}, listOf(externalID), listOf(sessionName)
	}
	switch strings.ToLower(level) {
	case "trace", "debug":
		common.Verbose = true
	case "", "info", "warn", "warning":
	case "error", "fatal", "panic":
		common.Quiet = true
	default:
		return token.ErrConfig.Errorf("--log-verbosity has the unknown level %q", level).WithRemedy("use debug, info, warn or error")
	}
	return nil
}

func listOf(value string) []string {
	if value == "" {
		return nil
	}
	return []string{value}
}

// authenticatorVersion is the release of aws-iam-authenticator whose token
// command we match. Tools compare it with that program's own history: given a
// low number such as ours, eksctl writes v1alpha1 entries.
const authenticatorVersion = "v0.7.20+kube-cloud-auth"

const authenticatorHelp = `This is kube-cloud-auth, replacing aws-iam-authenticator's token command.

Usage:
  aws-iam-authenticator version [--short] [--output json|yaml]
  aws-iam-authenticator token -i NAME [-r ARN]
`

// emulateAuthenticator answers its commands other than "token".
func emulateAuthenticator(args []string, version string, stdout io.Writer) (err error) {
	fs := execentry.NewFlagSet()
	fs.ParseErrorsAllowlist.UnknownFlags = !slices.Contains(args, "version") // so that another command is refused by its name
	short, format := fs.BoolP("short", "s", false, ""), fs.StringP("output", "o", "json", "")
	switch parseErr := fs.Parse(args); {
	case errors.Is(parseErr, pflag.ErrHelp), parseErr == nil && (fs.NArg() == 0 || fs.Arg(0) == "help"):
		_, err = io.WriteString(stdout, authenticatorHelp)
	case parseErr != nil:
		err = token.ErrConfig.Errorf("%w", parseErr).WithRemedy("run: %s --help", authenticator)
	case fs.Arg(0) != "version":
		err = token.ErrConfig.Errorf("the command %q is not supported", fs.Arg(0)).WithRemedy("%s replaces only token and version", execentry.Self)
	case *short:
		_, err = fmt.Fprintln(stdout, authenticatorVersion)
	case *format == "json":
		err = json.NewEncoder(stdout).Encode(struct{ Version, Commit string }{authenticatorVersion, version})
	case *format == "yaml":
		_, err = fmt.Fprintf(stdout, "version: %s\ncommit: %s\n", authenticatorVersion, version)
	default:
		err = token.ErrConfig.Errorf("unknown output format %q", *format).WithRemedy("use json or yaml")
	}
	return err
}
