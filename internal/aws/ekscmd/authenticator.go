package ekscmd

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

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
	fs.VarP(execentry.Refused("give the file's clusterID as -i NAME"), "config", "c", "")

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
	if len(words) > 1 && *opaque && slices.Contains([]execentry.CacheMode{execentry.CacheAuto, execentry.CacheKeyring, execentry.CacheFile, execentry.CacheNone}, execentry.CacheMode(words[1])) {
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
	return setLogLevel(common, level)
}

func listOf(value string) []string {
	if value == "" {
		return nil
	}
	return []string{value}
}

func setLogLevel(c *execentry.Common, level string) error {
	switch strings.ToLower(level) {
	case "trace", "debug":
		c.Verbose = true
	case "", "info", "warn", "warning":
	case "error", "fatal", "panic":
		c.Quiet = true
	default:
		return token.ErrConfig.Errorf("--log-verbosity has the unknown level %q", level).
			WithRemedy("use debug, info, warn or error")
	}
	return nil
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

// Emulate implements [cloud.Cloud], for aws-iam-authenticator.
func (Cloud) Emulate(args []string, version string, stdout io.Writer) (err error) {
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
