package ekscmd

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
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

type finder struct {
	flags                                    config
	regions, profiles, ssoAccounts, ssoRoles *cloud.ListFlag

	assumeRoleARN string // the role for the look-up alone
}

// BindFinder implements [cloud.Cloud].
func (Cloud) BindFinder(fs *pflag.FlagSet) cloud.Finder {
	f := new(finder)
	f.flags.bindIdentity(fs)
	f.regions = cloud.MakeList(fs, "region", `a list, or "all"`)
	f.profiles = cloud.MakeList(fs, "profile", `a list, or "all"`)
	f.ssoAccounts = cloud.MakeList(fs, "sso-account", "a list (default: every account)")
	f.ssoRoles = cloud.MakeList(fs, "sso-role", "a list, of which each account takes the first that it has")
	fs.StringVar(&f.assumeRoleARN, "assume-role-arn", "", "look the cluster up as the role with this `ARN`; --role-arn is for signing in")
	return f
}

func (f *finder) Find(ctx context.Context, q cloud.Query) (cloud.Found, error) {
	if q.All {
		return f.findAll(ctx, q)
	}
	flags := f.flags
	flags.Cluster = q.Name
	err := cmp.Or(f.regions.One(&flags.Region), f.profiles.One(&flags.Profile), f.ssoAccounts.One(&flags.SSOAccount), f.ssoRoles.One(&flags.SSORole))
	if err == nil && flags.SSOSession != "" && (flags.SSOAccount == "" || flags.SSORole == "") && !q.Offline {
		err = q.WithLogin(flags, func() error { return completeRole(ctx, &flags, q.Options) })
	}
	if err != nil {
		return cloud.Found{}, err
	}
	id := f.newIdentity(flags, q.Options)
	if err := id.pin(); err != nil && (!q.Offline || !errors.Is(err, token.ErrLogin)) {
		return cloud.Found{}, err
	}
	alias := id.alias
	alias.Name, alias.Region = q.Name[strings.LastIndex(q.Name, "/")+1:], id.entry.Region
	cluster := cloud.Cluster{Name: q.Name, Config: id.entry, Env: id.env, Alias: alias}
	if !q.Offline {
		err = q.WithLogin(flags, func() (err error) {
			cluster, err = id.describe(ctx, q.Name, flags.Region)
			return err
		})
	}
	return cloud.Found{Clusters: []cloud.Cluster{cluster}, Identity: id.source}, err
}

// An identity looks clusters up, and becomes the identity of their entries.
type identity struct {
	entry, lookUp config
	env           environ.Env // of the entries
	opts          cloud.Options
	alias         cloud.AliasFields
	source        string // where its credentials come from, for people to read

	// signInRole is the role that the entries assume and the look-up does not.
	signInRole string
}

// newIdentity follows the AWS CLI, where --role-arn is only for signing in to
// the cluster: such a role often has no permissions in AWS at all.
func (f *finder) newIdentity(flags config, opts cloud.Options) *identity {
	id := &identity{entry: flags, lookUp: flags, opts: opts, alias: cloud.AliasFields{Account: flags.SSOAccount, Role: flags.SSORole}}
	var ownRoles []string
	if flags.OIDC != "" { // the token itself is exchanged for the first
		ownRoles = flags.RoleARNs[:min(1, len(flags.RoleARNs))]
	}
	switch {
	case f.assumeRoleARN != "":
		id.lookUp.RoleARNs = slices.Concat(ownRoles, []string{f.assumeRoleARN})
		if len(flags.RoleARNs) == 0 {
			id.entry = flags.withoutRoles()
		}
	case len(flags.RoleARNs) > len(ownRoles):
		id.lookUp, id.signInRole = flags.withoutRoles(), flags.RoleARNs[len(flags.RoleARNs)-1]
		id.lookUp.RoleARNs = ownRoles
	}
	return id
}

// at returns the look-up's identity for a cluster and a region. Either may be empty.
func (id *identity) at(cluster, region string) (*snapshot, error) {
	c := id.lookUp
	c.Cluster, c.Region = cluster, region
	return c.snapshot(id.opts)
}

func (id *identity) describe(ctx context.Context, name, region string) (cloud.Cluster, error) {
	s, err := id.at(name, region)
	if err != nil {
		return cloud.Cluster{}, err
	}
	found, err := s.LookUp(ctx)
	if err != nil {
		return cloud.Cluster{}, id.explain(err)
	}
	entry, alias := id.entry, id.alias
	entry.Cluster, alias.Name = found.Audience, found.Name
	if where, err := arn.Parse(found.ID); err == nil {
		entry.Region, alias.Region, alias.Account = where.Region, where.Region, where.AccountID
	}
	return cloud.Cluster{Name: found.ID, Endpoint: cloud.Endpoint{Server: found.Server, CAData: found.CAData}, Config: entry, Env: id.env, Alias: alias}, nil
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
	now, err := id.entry.snapshot(id.opts)
	if err != nil {
		return err
	}
	if !now.RegionGuessed {
		id.entry.Region = now.Network.Region
	}
	if id.source = now.String(); id.entry.OIDC != "" {
		return nil // the flags say it all
	}
	if id.entry.SSOSession == "" {
		// The profile may have been read only for its region.
		named := id.entry
		named.Profile = now.Profile
		if pinned, err := named.snapshot(id.opts); now.Profile == "" || err != nil || pinned.String() != id.source {
			id.opts.Logger.Warn("the identity is not from a profile, so it cannot be pinned: kubectl will use the AWS credentials of its own environment")
			return nil //nolint:nilerr // a profile that fails is not the one in use
		}
		id.entry.Profile, id.alias.Profile = now.Profile, now.Profile
	}
	id.env = Cloud{}.Variables().Pin(id.opts.Env)
	return nil
}
