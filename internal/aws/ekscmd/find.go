package ekscmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/spf13/pflag"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/creds"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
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
	execentry.Strict(fs, "assume-role-arn")
	return f
}

func (f *finder) Find(ctx context.Context, q cloud.Query) (cloud.Found, error) {
	if err := f.flags.checkRoleFlags(); err != nil {
		return cloud.Found{}, err
	}
	if q.All {
		return f.findAll(ctx, q)
	}
	flags := f.flags
	flags.Cluster = q.Name
	err := cmp.Or(f.regions.One(&flags.Region), f.profiles.One(&flags.Profile), f.ssoAccounts.One(&flags.SSOAccount), f.ssoRoles.One(&flags.SSORole))
	if own, ok := q.As.(config); ok {
		own.Cluster, own.Region = q.Name, cmp.Or(flags.Region, own.Region)
		flags = own
	}
	var accountName string
	if err == nil && flags.SSOSession != "" && !q.Offline {
		err = q.WithLogin(flags, func() (err error) {
			accountName, err = completeRole(ctx, &flags, q.Options)
			return err
		})
	}
	if err != nil {
		return cloud.Found{}, err
	}
	id := f.newIdentity(flags, q.Options)
	id.alias.AccountName = accountName
	if err := id.pin(); err != nil && (!q.Offline || !errors.Is(err, token.ErrLogin)) {
		return cloud.Found{}, err
	}
	if err := id.pinPrincipal(ctx, q.Offline); err != nil {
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
		id.lookUp = flags.assuming(slices.Concat(ownRoles, []string{f.assumeRoleARN}))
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
	return id.cluster(found), nil
}

// cluster returns the entry that signs in to a cluster as the identity.
func (id *identity) cluster(found token.Cluster) cloud.Cluster {
	entry, alias := id.entry, id.alias
	entry.Cluster, alias.Name = found.Audience, found.Name
	if where, err := arn.Parse(found.ID); err == nil {
		entry.Region, alias.Region, alias.Account = where.Region, where.Region, where.AccountID
	}
	return cloud.Cluster{Name: found.ID, Endpoint: cloud.Endpoint{Server: found.Server, CAData: found.CAData}, Config: entry, Env: id.env, Alias: alias}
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

// pin makes the entry choose the present identity and region in any shell.
func (id *identity) pin() error {
	now, err := id.entry.snapshot(id.opts)
	if err != nil {
		return err
	}
	if id.entry, id.env = now.pin(); !now.RegionGuessed {
		id.entry.Region = now.Network.Region
	}
	id.source, id.alias.Profile = now.String(), id.entry.Profile
	return nil
}

// pinPrincipal records whose the credentials are, if they could be anyone's. That is
// before any role, which may be unset later.
func (id *identity) pinPrincipal(ctx context.Context, offline bool) error {
	if id.env.Get(environ.Require) == "" {
		return nil
	}
	root, err := id.entry.withoutRoles().snapshot(id.opts)
	if err != nil || !root.CouldBeAnyone() {
		return err
	}
	_, isInstance := root.Root.(awsconfig.Instance)
	principal := id.opts.Env.Get(environ.Principal)
	if principal == "" && isInstance && offline { // the entry may be for another machine
		principal = environ.AnyPrincipal
	} else if principal == "" {
		principal, err = root.Owner(ctx)
	}
	if err != nil && (!isInstance || !errors.Is(err, token.ErrLogin)) { // or else there are no credentials
		err = remedy.UnknownPrincipal(err)
	}
	id.env = id.env.With(environ.Principal + "=" + principal)
	return err
}

func (c config) Pin(opts cloud.Options) (cloud.Config, environ.Env, error) {
	if c.OIDC != "" { // its token may exist only in the job
		return c, nil, nil
	}
	now, err := c.snapshot(opts)
	if err != nil {
		return nil, nil, err
	}
	c, env := now.pin()
	return c, env, nil
}

func (s *snapshot) pin() (config, environ.Env) {
	c := s.flags
	switch origin := s.Origin(); {
	case c.OIDC != "":
		return c, nil // the flags say it all
	case origin != "" && c.Profile == "":
		return c, environ.Env{environ.Require + "=" + origin}
	}
	c.Profile = s.Profile
	return c, Cloud{}.Variables().Pin(s.opts.Env)
}

func openPortal(ctx context.Context, c config, opts cloud.Options) (awsapi.Portal, error) {
	l, err := sessionLogin(c.SSOSession, opts)
	if err != nil {
		return awsapi.Portal{}, err
	}
	accessToken, err := creds.SSOAccessToken(ctx, l.API, l.SSO)
	return awsapi.Portal{API: l.API, SSO: l.SSO, AccessToken: accessToken}, err
}

var errNoRole = errors.New("no role was chosen")

// chooseRole never guesses, since any role could be the most powerful one.
func chooseRole(roles, wanted []string) (string, error) {
	for _, role := range wanted {
		if slices.Contains(roles, role) {
			return role, nil
		}
	}
	switch {
	case len(roles) == 0:
		return "", token.ErrDenied.Errorf("you have no role in it").WithRemedy("ask your administrator for access")
	case len(roles) == 1 && len(wanted) == 0:
		return roles[0], nil
	case len(wanted) > 0:
		return "", token.ErrConfig.Errorf("%w among %s, since --sso-role names none of them", errNoRole, strings.Join(roles, ", ")).
			WithRemedy("check the spelling, or add one to the list, as in: %s", shellword.Join("--sso-role", strings.Join(wanted, ",")+",ROLE"))
	}
	return "", token.ErrConfig.Errorf("%w among %s", errNoRole, strings.Join(roles, ", ")).
		WithRemedy("name one with --sso-role, which with --all takes a list in order of preference")
}

// completeRole fills in the account and the role of an sso-session, where the
// cluster's ARN or the portal leaves only one choice. It returns the account's name.
func completeRole(ctx context.Context, flags *config, opts cloud.Options) (string, error) {
	portal, err := openPortal(ctx, *flags, opts)
	if err != nil {
		return "", err
	}
	if cluster, err := arn.Parse(flags.Cluster); err == nil && flags.SSOAccount == "" {
		flags.SSOAccount = cluster.AccountID
	}
	account, err := chooseAccount(ctx, portal, flags.SSOAccount)
	if flags.SSOAccount = account.ID; err != nil || flags.SSORole != "" {
		return account.Name, err
	}
	roles, err := portal.Roles(ctx, account.ID)
	if err == nil {
		flags.SSORole, err = chooseRole(roles, nil)
	}
	if err != nil {
		return "", fmt.Errorf("account %.100s: %w", account.ID, err)
	}
	return account.Name, nil
}

// chooseAccount returns the account with that ID, or without one the only account.
func chooseAccount(ctx context.Context, portal awsapi.Portal, id string) (none awsapi.Account, _ error) {
	accounts, err := portal.Accounts(ctx)
	switch i := slices.IndexFunc(accounts, func(a awsapi.Account) bool { return a.ID == id }); {
	case err != nil:
		return none, err
	case i >= 0:
		return accounts[i], nil
	case id != "":
		return awsapi.Account{ID: id}, nil // signing in says what is wrong with it
	case len(accounts) == 0:
		return none, token.ErrDenied.Errorf("the SSO session has no account").WithRemedy("ask your administrator for access")
	case len(accounts) == 1:
		return accounts[0], nil
	}
	const maxListed = 10
	var names []string
	for _, a := range accounts[:min(len(accounts), maxListed)] {
		names = append(names, a.ID+" ("+a.Name+")")
	}
	return none, token.ErrConfig.Errorf("the SSO session has %d accounts", len(accounts)).
		WithRemedy("give the cluster's ARN, or pass --sso-account with an ID such as %s", strings.Join(names, ", "))
}
