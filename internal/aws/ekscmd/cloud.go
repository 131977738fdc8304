// Package ekscmd is all that the commands know about EKS.
package ekscmd

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/creds"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/ekstoken"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/ssm"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/oidc"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Cloud is EKS.
var Cloud = &cloud.Cloud{
	Name:           "eks",
	Variables:      variables,
	Replaces:       []execentry.Program{awsCLI, authenticator, heptioAuthenticator},
	SignedLifetime: ekstoken.Lifetime,
	Parse:          parse,
	Emulate:        emulateAuthenticator,
	BindFlags:      func(fs *pflag.FlagSet) { new(config).bind(fs) },
	BindFinder:     bindFinder,
	BindLogin:      bindLogin,
	Logins:         logins,
	Complete:       complete,
	Rules: cloud.Rules{
		Sources:          [][]string{{"profile"}, {"sso-session", "sso-account", "sso-role"}, {"oidc", "oidc-audience"}},
		Roles:            [][]string{{"role-arn", "external-id", "session-name", "duration", "forward-session-name"}, {"go-sdk-chain"}},
		AccountVariables: []string{"AWS_PROFILE", "AWS_DEFAULT_PROFILE", "AWS_ACCESS_KEY_ID", "AWS_ROLE_ARN"},
		Owner:            "account",
		Place:            "region",
		AnyCluster:       "arn:*:eks:*:*:cluster/*",
		SSM:              true,
	},
	TokenHelp: cloud.Usage{
		Use:   "[get-token] --cluster-name NAME",
		Short: "Print a token for an EKS cluster",
		Long: `Print a token for an EKS cluster, as an ExecCredential for client-go.

It signs in as the AWS CLI would. The arguments of "aws eks get-token" work as
they are, and so do those of "aws-iam-authenticator token":

  kube-cloud-auth token -i NAME [-r ARN] [-e ID] [-s NAME] [--region R] [--cache]

For the token of a context in a kubeconfig, see: kube-cloud-auth help token`,
		Example: `  kube-cloud-auth eks --cluster-name prod --region eu-west-1
  kube-cloud-auth eks --cluster-name prod --profile dev --role-arn arn:aws:iam::111122223333:role/admin
  kube-cloud-auth eks --cluster-name prod --token-only`,
	},
	AddHelp: cloud.Usage{
		Short: "Add EKS clusters, as aws eks update-kubeconfig does",
		Example: `  kube-cloud-auth kubeconfig add eks --name prod --region eu-west-1 --profile dev
  kube-cloud-auth kubeconfig add eks --all --sso-session acme --region all
  kube-cloud-auth kubeconfig add eks --all --profile dev,prod --region eu-west-1,us-east-1 --alias '{{.Name}}-{{.Profile}}'
  kube-cloud-auth kubeconfig add eks --name prod --bastion dev@bastion.example.com -o terraform`,
	},
	DoctorHelp: cloud.Usage{
		Long:    "Without them, the cluster is looked up.",
		Example: "  kube-cloud-auth doctor eks --cluster-name prod --region eu-west-1",
	},
}

// variables stands apart from Cloud, whose functions use it.
var variables = cloud.Variables{
	{Name: "AWS_PROFILE", Traits: cloud.Identity | cloud.Harmless},
	{Name: "AWS_DEFAULT_PROFILE", Traits: cloud.Identity | cloud.Harmless},
	{Name: "AWS_CONFIG_FILE", Traits: cloud.Identity | cloud.Path},
	{Name: "AWS_SHARED_CREDENTIALS_FILE", Traits: cloud.Identity | cloud.Path},
	{Name: "AWS_LOGIN_CACHE_DIRECTORY", Traits: cloud.Identity | cloud.Path},
	{Name: "AWS_REGION", Traits: cloud.Harmless},
	{Name: "AWS_DEFAULT_REGION", Traits: cloud.Harmless},
	{Name: "AWS_DEFAULT_OUTPUT", Traits: cloud.Harmless},
	{Name: "AWS_SDK_LOAD_CONFIG", Traits: cloud.Harmless},
	{Name: "AWS_STS_REGIONAL_ENDPOINTS", Traits: cloud.Harmless},
	{Name: "AWS_USE_FIPS_ENDPOINT", Traits: cloud.Kept | cloud.Harmless},
	{Name: "AWS_USE_DUALSTACK_ENDPOINT", Traits: cloud.Kept | cloud.Harmless},
	{Name: "AWS_CA_BUNDLE", Traits: cloud.Kept},
	{Name: "AWS_ENDPOINT_URL*", Traits: cloud.Kept},
	{Name: "AWS_*", Traits: cloud.Identity},
	{Name: "DEFAULT_ROLE", Traits: cloud.Flag | cloud.Kept},
	{Name: "BOTO_CONFIG", Traits: cloud.Identity},
}

func complete(flag string, env environ.Env) (values []string) {
	switch flag {
	case "profile":
		values, _ = awsconfig.Profiles(nil, env)
	case "sso-session":
		values, _ = awsconfig.SSOSessionNames(nil, env)
	case "region", "sso-region":
		_, values = awsconfig.PartitionOf(env.Get("AWS_REGION", "AWS_DEFAULT_REGION"))
	}
	return values
}

// config implements [cloud.Config].
type config struct {
	awsconfig.Config
	caBundle string // the AWS CLI's flag for AWS_CA_BUNDLE

	// These hold one value for all of RoleARNs, or one for each.
	externalIDs, sessionNames []string

	// authenticatorForm says that the arguments were aws-iam-authenticator's, so a
	// hint has to name its flags.
	authenticatorForm bool
}

func (c *config) bind(fs *pflag.FlagSet) {
	fs.StringVar(&c.Cluster, "cluster-name", "", "the cluster's `name` or ARN")
	fs.StringVar(&c.Cluster, "cluster-id", "", "the `ID` of a local cluster on Outposts, in place of its name")
	c.bindIdentity(fs)
}

// bindIdentity adds all flags but those that name the cluster.
func (c *config) bindIdentity(fs *pflag.FlagSet) {
	fs.StringVar(&c.Region, "region", "", "AWS `region`")
	fs.StringVar(&c.Profile, "profile", "", "AWS `profile`; it takes precedence over keys in the environment")
	fs.StringVar(&c.SSOSession, "sso-session", "", "sign in through the sso-session of this `name`, with no profile")
	fs.StringVar(&c.SSOAccount, "sso-account", "", "the account's `ID`, for --sso-session")
	fs.StringVar(&c.SSORole, "sso-role", "", "the role's `name`, for --sso-session")
	execentry.BindOIDC(fs, &c.OIDC, &c.OIDCAudience)
	fs.BoolVar(&c.GoSDKChain, "go-sdk-chain", false, "find credentials as aws-iam-authenticator and the AWS SDK for Go do, not as the AWS CLI does")
	fs.StringArrayVar(&c.RoleARNs, "role-arn", nil, "assume the role with this `ARN`; repeat for a chain")
	fs.StringArrayVar(&c.externalIDs, "external-id", nil, "external `ID` for every --role-arn, or repeated, for each in turn")
	fs.StringArrayVar(&c.sessionNames, "session-name", nil, "session `name` for every --role-arn, or repeated, for each in turn")
	fs.Var(execentry.PositiveDuration(&c.Duration), "duration", "session length for --role-arn (default 1h)")
	fs.BoolVar(&c.ForwardSessionName, "forward-session-name", false, "keep the caller's session name for --role-arn")
	execentry.Strict(fs, "profile", "sso-session", "sso-account", "sso-role", "role-arn", "session-name", "duration")
}

// checkRoleFlags refuses values that cannot be matched to the roles.
func (c config) checkRoleFlags() error {
	if slices.Equal(c.externalIDs, []string{""}) {
		return token.ErrConfig.Errorf("--external-id is empty").WithRemedy("to do without it, leave the flag out")
	}
	if len(c.sessionNames) > 0 && c.ForwardSessionName {
		return token.ErrConfig.Errorf("a session name is both given and to be forwarded").WithRemedy("give --session-name or --forward-session-name")
	}
	for _, n := range []int{len(c.externalIDs), len(c.sessionNames)} {
		if n > 1 && n != len(c.RoleARNs) {
			return token.ErrConfig.Errorf("--external-id or --session-name is given %d times, and --role-arn %d", n, len(c.RoleARNs)).
				WithRemedy(`give it once for all roles, or once for each, with --external-id "" for a role that has none`)
		}
	}
	return nil
}

// forRole returns the value of the role at index i, which is -1 for one that is not in RoleARNs.
func forRole(values []string, i int) string {
	switch {
	case len(values) == 1:
		return values[0]
	case i >= 0 && i < len(values):
		return values[i]
	}
	return ""
}

// assuming returns c with other roles, each with the values that c gives it.
func (c config) assuming(arns []string) config {
	other := c
	other.RoleARNs, other.externalIDs, other.sessionNames = arns, nil, nil
	for _, arn := range arns {
		i := slices.Index(c.RoleARNs, arn)
		other.externalIDs, other.sessionNames = append(other.externalIDs, forRole(c.externalIDs, i)), append(other.sessionNames, forRole(c.sessionNames, i))
	}
	return other
}

func (c config) Args() []string {
	return execentry.ArgsOf(c, func(c *config, fs *pflag.FlagSet) {
		fs.StringVar(&c.Cluster, "cluster-name", "", "")
		c.bindIdentity(fs)
		fs.StringVar(&c.caBundle, "ca-bundle", "", "")
	})
}

func (config) Cloud() *cloud.Cloud   { return Cloud }
func (c config) ClusterName() string { return c.Cluster }
func (c config) Secrets() []string   { return c.externalIDs }

func (c config) WithoutCluster() cloud.Config {
	c.Cluster, c.Region = "", ""
	return c
}

func (c config) WithAbsolutePaths(env environ.Env) cloud.Config {
	c.OIDC, c.caBundle = oidc.WithAbsolutePath(c.OIDC, env), env.Abs(c.caBundle)
	return c
}

func (c config) withoutRoles() config {
	c.RoleARNs, c.externalIDs, c.sessionNames, c.Duration, c.ForwardSessionName = nil, nil, nil, 0, false
	return c
}

// With returns the configuration for one run.
func (c config) With(opts cloud.Options) awsconfig.Config {
	cfg := c.Config
	cfg.Server, cfg.CacheOpaque, cfg.Timeout = opts.Tunnel.Server, opts.CacheOpaque, opts.Timeout
	cfg.Env, cfg.Logger, cfg.Store, cfg.SaveLogins = opts.Env.With(), opts.Logger, opts.Store, opts.SaveLogins
	cfg.ExternalID, cfg.SessionName = forRole(c.externalIDs, -1), forRole(c.sessionNames, -1)
	if len(c.externalIDs) > 1 || len(c.sessionNames) > 1 {
		cfg.RoleARNs, cfg.ExternalID, cfg.SessionName, cfg.Duration = nil, "", "", 0
		for i, arn := range c.RoleARNs {
			cfg.Roles = append(cfg.Roles, awsconfig.Role{ARN: arn, ExternalID: forRole(c.externalIDs, i), SessionName: forRole(c.sessionNames, i), Duration: c.Duration})
		}
	}
	if c.caBundle != "" {
		cfg.Env = append(cfg.Env, "AWS_CA_BUNDLE="+c.caBundle)
	}
	if !opts.Unattended { // a credential helper may open a dialog, whatever its input is
		cfg.Helpers, cfg.MFA = opts.Helpers, opts.MFA
	}
	return cfg
}

func (c config) Source(opts cloud.Options) (token.Renewer, error) { return creds.New(c.With(opts)) }

func (c config) Snapshot(opts cloud.Options) (cloud.Snapshot, error) { return c.snapshot(opts) }

func (c config) snapshot(opts cloud.Options) (*snapshot, error) {
	src, err := creds.New(c.With(opts))
	if err != nil {
		return nil, err
	}
	s, err := src.Snapshot(opts.Files)
	return &snapshot{s, c, opts}, err
}

// snapshot implements [cloud.Snapshot].
type snapshot struct {
	*creds.Snapshot
	flags config
	opts  cloud.Options
}

// at returns the same identity, with the credentials that it has, for another
// cluster or region. Either may be empty.
func (s *snapshot) at(cluster, region string) (*creds.Snapshot, error) {
	src, err := s.Source.For(cluster, region)
	if err != nil {
		return nil, err
	}
	return src.Snapshot(s.opts.Files)
}

// NeedsCacheOpaque leaves out instance metadata, which is quick, and is also what
// a machine with no credentials at all falls back to.
func (s *snapshot) NeedsCacheOpaque() bool {
	switch s.Root.(type) {
	case awsconfig.Process, awsconfig.Container:
		return !s.opts.CacheOpaque && s.opts.Cache != execentry.CacheNone
	}
	return false
}

// StartSSM starts a Systems Manager session as the identity.
func (s *snapshot) StartSSM(ctx context.Context, target ssm.Target) (ssm.Session, error) {
	identity := s.Snapshot
	if region := awsconfig.RegionOfServer("https://" + target.Address); s.RegionGuessed && region != "" {
		var err error
		if identity, err = s.at("", region); err != nil {
			return ssm.Session{}, err
		}
	}
	api, keys, err := identity.Credentials(ctx)
	if err != nil {
		return ssm.Session{}, err
	}
	return ssm.Start(ctx, api, keys, cloud.Invocation{Config: s.flags, Common: s.opts.Common}.Args(), target)
}

func (s *snapshot) Token(ctx context.Context) (token.Token, error) {
	t, err := s.Snapshot.Token(ctx)
	return t, s.explainPrompt(err)
}

func (s *snapshot) Renew(ctx context.Context, rejected token.Token) (token.Token, error) {
	t, err := s.Snapshot.Renew(ctx, rejected)
	return t, s.explainPrompt(err)
}

// explainPrompt gives the command that caches the MFA session which this run
// could not prompt for.
func (s *snapshot) explainPrompt(err error) error {
	if !errors.Is(err, creds.ErrMFANeeded) {
		return err
	}
	if s.opts.Store == nil {
		return token.ErrLogin.Errorf("%w", err).WithRemedy("run this from a terminal, or turn the cache on so that one code lasts the session")
	}
	key, _ := s.Key()
	// Only a profile's role asks for a code, so --role-arn and its external ID can stay out.
	// The profile and the files may come from the kubeconfig's env, which the user's shell lacks.
	flags, opaque := s.flags.withoutRoles(), key.IsZero()
	flags.Profile = cmp.Or(flags.Profile, s.opts.Env.Get("AWS_PROFILE", "AWS_DEFAULT_PROFILE"))
	inv := cloud.Invocation{Config: flags, Common: execentry.Common{Cache: s.opts.Cache, CacheDir: s.opts.CacheDir, CacheOpaque: s.opts.CacheOpaque || opaque}}
	files := slices.DeleteFunc(variables.Pin(s.opts.Env), func(variable string) bool { return strings.HasSuffix(variable, "=") })
	command := shellword.Command{Env: files, Args: append([]string{string(execentry.Self)}, inv.Args()...), DiscardOutput: true}
	remedy := "run this once in a terminal: "
	if opaque {
		remedy = "add --cache-opaque to the exec entry, and " + remedy
	}
	return token.ErrLogin.Errorf("%w", err).WithRemedy("%s%s", remedy, command)
}
