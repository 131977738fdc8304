package eks

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/spf13/pflag"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/eks"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

type finder struct {
	regions, profiles, ssoAccounts, ssoRoles *cloud.ListFlag

	assumeRoleARN string // the role for the look-up alone
}

// BindFinder implements [cloud.Provider].
func (Provider) BindFinder(fs *pflag.FlagSet, inv *execentry.Invocation) cloud.Finder {
	inv.EKS.BindIdentity(fs)
	f := &finder{
		regions:     cloud.MakeList(fs, "region", `a list, or "all"`),
		profiles:    cloud.MakeList(fs, "profile", `a list, or "all"`),
		ssoAccounts: cloud.MakeList(fs, "sso-account", "a list (default: every account)"),
		ssoRoles:    cloud.MakeList(fs, "sso-role", "a list, of which each account takes the first that it has"),
	}
	fs.StringVar(&f.assumeRoleARN, "assume-role-arn", "", "look the cluster up as the role with this `ARN`; --role-arn is for signing in")
	return f
}

func (f *finder) Find(ctx context.Context, q cloud.Query) (cloud.Found, error) {
	if q.All {
		return f.findAll(ctx, q)
	}
	flags := &q.Invocation.EKS
	flags.Cluster = q.Name
	err := cmp.Or(f.regions.One(&flags.Region), f.profiles.One(&flags.Profile), f.ssoAccounts.One(&flags.SSOAccount), f.ssoRoles.One(&flags.SSORole))
	if err == nil && flags.SSOSession != "" && (flags.SSOAccount == "" || flags.SSORole == "") && !q.Offline {
		err = q.WithLogin(q.Invocation, func() error { return completeRole(ctx, q.Request, flags) })
	}
	if err != nil {
		return cloud.Found{}, err
	}
	id := f.newIdentity(q.Request)
	if err := id.pin(); err != nil && (!q.Offline || !errors.Is(err, token.ErrLogin)) {
		return cloud.Found{}, err
	}
	alias := id.alias
	alias.Name, alias.Region = q.Name[strings.LastIndex(q.Name, "/")+1:], id.entry.Invocation.EKS.Region
	cluster := cloud.Cluster{Name: q.Name, Invocation: id.entry.Invocation, Alias: alias}
	if !q.Offline {
		err = q.WithLogin(q.Invocation, func() (err error) {
			cluster, err = id.describe(ctx, q.Name, flags.Region)
			return err
		})
	}
	return cloud.Found{Clusters: []cloud.Cluster{cluster}, Identity: id.source}, err
}

// An identity looks clusters up, and becomes the identity of their entries.
type identity struct {
	entry  cloud.Request
	lookUp eks.Config
	alias  cloud.AliasFields
	source string // where its credentials come from, for people to read

	// signInRole is the role that the entries assume and the look-up does not.
	signInRole string
}

// newIdentity follows the AWS CLI, where --role-arn is only for signing in to
// the cluster: such a role often has no permissions in AWS at all.
func (f *finder) newIdentity(req cloud.Request) *identity {
	id, lookUp := &identity{entry: req}, req
	flags := req.Invocation.EKS
	id.alias = cloud.AliasFields{Account: flags.SSOAccount, Role: flags.SSORole}
	var ownRoles []string
	if flags.OIDC.Source != "" { // the token itself is exchanged for the first
		ownRoles = flags.RoleARNs[:min(1, len(flags.RoleARNs))]
	}
	switch {
	case f.assumeRoleARN != "":
		lookUp.Invocation.EKS.RoleARNs = slices.Concat(ownRoles, []string{f.assumeRoleARN})
		if len(flags.RoleARNs) == 0 {
			id.entry.Invocation.EKS = withoutRoles(flags)
		}
	case len(flags.RoleARNs) > len(ownRoles):
		lookUp.Invocation.EKS, id.signInRole = withoutRoles(flags), flags.RoleARNs[len(flags.RoleARNs)-1]
		lookUp.Invocation.EKS.RoleARNs = ownRoles
	}
	id.lookUp = Config(lookUp)
	return id
}

func withoutRoles(flags execentry.EKS) execentry.EKS {
	flags.RoleARNs, flags.ExternalID, flags.SessionName, flags.Duration, flags.ForwardSessionName = nil, "", "", 0, false
	return flags
}

func describe(ctx context.Context, cfg eks.Config, name string) (token.Cluster, error) {
	cfg.Cluster = name
	source, err := eks.New(cfg)
	if err != nil {
		return token.Cluster{}, err
	}
	return source.Cluster(ctx)
}

func (id *identity) configIn(region string) eks.Config {
	cfg := id.lookUp
	cfg.Region = region
	return cfg
}

func (id *identity) describe(ctx context.Context, name, region string) (cloud.Cluster, error) {
	found, err := describe(ctx, id.configIn(region), name)
	if err != nil {
		return cloud.Cluster{}, id.explain(err)
	}
	cluster := cloud.Cluster{
		Name: found.ID, Endpoint: cloud.Endpoint{Server: found.Server, CAData: found.CAData},
		Invocation: id.entry.Invocation, Alias: id.alias,
	}
	cluster.Invocation.EKS.Cluster, cluster.Alias.Name = found.Audience, found.Name
	if where, err := arn.Parse(found.ID); err == nil {
		cluster.Invocation.EKS.Region, cluster.Alias.Region, cluster.Alias.Account = where.Region, where.Region, where.AccountID
	}
	return cluster, nil
}

// explain offers the entries' role for a look-up that was denied without it.
func (id *identity) explain(err error) error {
	if id.signInRole == "" || (awsapi.Code(err) != "AccessDeniedException" && !errors.Is(err, token.ErrNotFound)) {
		return err
	}
	return token.ErrDenied.Errorf("%w", err).
		WithRemedy("--role-arn is only for signing in; to look the cluster up as that role too, add %s; or %s",
			shellword.Join("--assume-role-arn", id.signInRole), remedy.ForCLI(err))
}

// pin makes the entry choose the present identity and region in any shell, as far
// as that needs no secret.
func (id *identity) pin() error {
	origin, err := originOf(id.entry)
	if err != nil {
		return err
	}
	req, flags := id.entry, &id.entry.Invocation.EKS
	if setup, err := resolve(Config(req)); err == nil && !setup.RegionGuessed {
		flags.Region = origin.Region
	}
	id.source = origin.Source

	if flags.OIDC.Source != "" {
		return nil // the flags say it all
	}
	if flags.SSOSession == "" {
		// The profile may have been read only for its region.
		req.Invocation.EKS.Profile = origin.Profile
		if pinned, err := originOf(req); origin.Profile == "" || err != nil || pinned.Source != origin.Source {
			req.Logger.Warn("the identity is not from a profile, so it cannot be pinned: kubectl will use the AWS credentials of its own environment")
			return nil //nolint:nilerr // a profile that fails is not the one in use
		}
		flags.Profile, id.alias.Profile = origin.Profile, origin.Profile
	}
	id.entry.Invocation.Env = slices.Concat(req.Invocation.Env, Provider{}.Variables().Pin(req.Env))
	return nil
}

func originOf(req cloud.Request) (eks.Origin, error) {
	source, err := eks.NewWithoutCluster(Config(req))
	if err != nil {
		return eks.Origin{}, err
	}
	return source.Origin()
}
