package execentry

import (
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// EKS holds the flags that choose an EKS cluster and an AWS identity.
type EKS struct {
	Cluster            string
	Region             string
	Profile            string
	SSOSession         string
	SSOAccount         string
	SSORole            string
	OIDC               OIDC
	GoSDKChain         bool
	RoleARNs           []string
	ExternalID         string
	SessionName        string
	Duration           time.Duration
	ForwardSessionName bool
}

// Bind adds the flags to fs.
func (e *EKS) Bind(fs *pflag.FlagSet) {
	fs.StringVar(&e.Cluster, "cluster-name", "", "the cluster's `name` or ARN")
	fs.StringVar(&e.Cluster, "cluster-id", "", "the `ID` of a local cluster on Outposts, in place of its name")
	e.BindIdentity(fs)
}

// BindIdentity adds all flags but those that name the cluster.
func (e *EKS) BindIdentity(fs *pflag.FlagSet) {
	fs.StringVar(&e.Region, "region", "", "AWS `region`")
	fs.StringVar(&e.Profile, "profile", "", "AWS `profile`; it takes precedence over keys in the environment")
	fs.Var((*nonEmpty)(&e.SSOSession), "sso-session", "sign in through the sso-session of this `name`, with no profile")
	fs.Var((*nonEmpty)(&e.SSOAccount), "sso-account", "the account's `ID`, for --sso-session")
	fs.Var((*nonEmpty)(&e.SSORole), "sso-role", "the role's `name`, for --sso-session")
	e.OIDC.Bind(fs)
	fs.BoolVar(&e.GoSDKChain, "go-sdk-chain", false, "find credentials as aws-iam-authenticator and the AWS SDK for Go do, not as the AWS CLI does")
	fs.Var((*nonEmptyList)(&e.RoleARNs), "role-arn", "assume the role with this `ARN`; repeat for a chain")
	fs.StringVar(&e.ExternalID, "external-id", "", "external `ID` for --role-arn")
	fs.StringVar(&e.SessionName, "session-name", "", "session `name` for --role-arn")
	fs.Var((*positiveDuration)(&e.Duration), "duration", "session length for --role-arn (default 1h)")
	fs.BoolVar(&e.ForwardSessionName, "forward-session-name", false, "keep the caller's session name for --role-arn")
}

// parseEKS reads "eks [get-token] ...", which is ours and the AWS CLI's.
func (inv *Invocation) parseEKS(args []string, env environ.Env) error {
	inv.Cloud = CloudEKS
	var caBundle string
	fs := inv.eksFlags(&caBundle)
	words, err := parseFlags(fs, args, env, CloudEKS)
	if err != nil {
		return err
	}
	if inv.Program == AWSCLI && !slices.Equal(words, []string{"eks", "get-token"}) {
		return errNoTokenCommand(inv.Program)
	}
	if err := expectWords(words, CloudEKS); err != nil {
		return err
	}

	if caBundle != "" {
		inv.Env = append(inv.Env, "AWS_CA_BUNDLE="+caBundle)
	}
	switch {
	case fs.Changed("cluster-name") && fs.Changed("cluster-id"):
		return token.ErrConfig.Errorf("--cluster-name and --cluster-id are both given").WithRemedy("give one of them")
	case inv.EKS.Cluster == "":
		return token.ErrConfig.Errorf("no cluster is named").WithRemedy("add --cluster-name NAME")
	case inv.Program == AWSCLI && len(inv.EKS.RoleARNs) > 1:
		return unsupported("--role-arn is repeated: the AWS CLI keeps the last, and %s would chain them", Self).
			WithRemedy("keep the one that you mean")
	}
	return nil
}

// eksFlags returns our flags and the AWS CLI's global ones.
func (inv *Invocation) eksFlags(caBundle *string) *pflag.FlagSet {
	fs := newFlagSet()
	inv.EKS.Bind(fs)
	inv.Common.Bind(fs)
	fs.StringVar(caBundle, "ca-bundle", "", "")
	fs.BoolVar(&inv.Common.Verbose, "debug", false, "")
	acceptOnly(fs, "output", "json", "the answer is always JSON; use --token-only for the bare token")

	// These ask for what we do anyway.
	fs.Bool("no-cli-pager", false, "")
	fs.Bool("no-cli-auto-prompt", false, "")
	fs.Bool("no-paginate", false, "")
	fs.Var(OneOf(new(string), "on", "off", "auto"), "color", "")
	fs.Var(OneOf(new(string), "base64", "raw-in-base64-out"), "cli-binary-format", "")

	// These have no effect on the token of "aws eks get-token" either.
	for _, name := range []string{"endpoint-url", "cli-read-timeout", "cli-connect-timeout", "cli-error-format"} {
		fs.String(name, "", "")
	}

	reject(fs, "use --token-only for the bare token", "query")
	reject(fs, "name the certificates to trust with --ca-bundle", "no-verify-ssl")
	reject(fs, "remove it", "no-sign-request", "cli-auto-prompt", "version")

	fs.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(unabbreviate(name))
	})
	return fs
}

// unabbreviate expands a prefix of exactly one flag, as the AWS CLI does; that
// CLI itself writes --role for --role-arn. Our own flags have no short forms, so
// that a new one can never make an old command line ambiguous.
func unabbreviate(name string) string {
	full := name
	for _, flag := range [...]string{
		"ca-bundle", "cluster-id", "cluster-name", "color", "debug", "endpoint-url",
		"no-cli-pager", "no-paginate", "output", "profile", "query", "region", "role-arn",
	} {
		if !strings.HasPrefix(flag, name) {
			continue
		}
		if full != name {
			return name
		}
		full = flag
	}
	return full
}
