package ekscmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/spf13/pflag"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/creds"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/source"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

type finder struct {
	flags                                    config
	regions, profiles, ssoAccounts, ssoRoles *cloud.ListFlag

	assumeRoleARN string // the role for the look-up alone
}

func bindFinder(fs *pflag.FlagSet) cloud.Finder {
	f := new(finder)
	f.flags.bindIdentity(fs)
	f.regions = cloud.MakeList(fs, "region", `a list, or "all"`)
	f.profiles = cloud.MakeList(fs, "profile", `a list, or "all"`)
	f.ssoAccounts = cloud.MakeList(fs, "sso-account", "a list (default: every account)")
	f.ssoRoles = cloud.MakeList(fs, "sso-role", "a list, of which each account takes the first that it has")
	fs.StringVar(&f.assumeRoleARN, "assume-role-arn", "", "look the cluster up as the role with this `ARN`; --role-arn is for signing in")
	execentry.Strict(fs, "assume-role-arn")
	return f.Find
}

func (f *finder) Find(ctx context.Context, q cloud.Query) (found cloud.Found, err error) {
	flags := f.flags
	if err := flags.checkRoleFlags(); err != nil {
		return found, err
	}
	if q.All {
		return q.Search(ctx, f.search)
	}
	err = cmp.Or(f.regions.One(&flags.Region), f.profiles.One(&flags.Profile), f.ssoAccounts.One(&flags.SSOAccount), f.ssoRoles.One(&flags.SSORole))
	if err != nil {
		return found, err
	}
	if own, ok := q.As.(config); ok {
		own.Region = cmp.Or(flags.Region, own.Region)
		flags = own
	}
	flags.Cluster = q.Name
	err = q.WithLogin(flags, func() (err error) {
		found, err = f.findOne(ctx, q, flags)
		return err
	})
	return found, err
}

func (f *finder) findOne(ctx context.Context, q cloud.Query, flags config) (_ cloud.Found, err error) {
	var accountName string
	if flags.SSOSession != "" && !q.Offline {
		if accountName, err = completeRole(ctx, &flags, q.Options); err != nil {
			return cloud.Found{}, err
		}
	}
	id := f.newIdentity(flags, accountName)
	if err := id.pin(ctx, q); err != nil {
		return cloud.Found{}, err
	}
	cluster := token.Cluster{ID: q.Name, Audience: q.Name, Name: path.Base(q.Name)}
	if !q.Offline {
		cluster, err = id.describe(ctx, q.Options)
	}
	return cloud.Found{Clusters: []cloud.Cluster{id.cluster(cluster)}, Identity: id.source}, err
}

// An identity looks clusters up, and becomes the identity of their entries.
type identity struct {
	entry, lookUp config
	env           environ.Env // of the entries
	alias         cloud.AliasFields
	source        string // where its credentials come from, for people to read

	// signInRole is the role that the entries assume and the look-up does not.
	signInRole string
}

// newIdentity follows the AWS CLI, where --role-arn is only for signing in to
// the cluster: such a role often has no permissions in AWS at all.
func (f *finder) newIdentity(flags config, accountName string) identity {
	id := identity{entry: flags, lookUp: flags}
	id.alias = cloud.AliasFields{Account: flags.SSOAccount, AccountName: accountName, Role: flags.SSORole}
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

func (id *identity) describe(ctx context.Context, opts cloud.Options) (token.Cluster, error) {
	s, err := id.lookUp.snapshot(opts)
	if err != nil {
		return token.Cluster{}, err
	}
	found, err := s.LookUp(ctx)
	return found, id.explain(err)
}

// cluster returns the entry that signs in to a cluster as the identity.
func (id *identity) cluster(found token.Cluster) cloud.Cluster {
	entry, alias := id.entry, id.alias
	if where, err := arn.Parse(found.ID); err == nil {
		entry.Region, alias.Account = where.Region, where.AccountID
	}
	entry.Cluster = found.Audience
	alias.Name, alias.Region, alias.Profile = found.Name, entry.Region, entry.Profile
	endpoint := cloud.Endpoint{Server: found.Server, CAData: found.CAData}
	return cloud.Cluster{Name: found.ID, Endpoint: endpoint, Config: entry, Env: id.env, Alias: alias}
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
func (id *identity) pin(ctx context.Context, q cloud.Query) error {
	now, err := id.entry.snapshot(q.Options)
	if q.Offline && errors.Is(err, token.ErrLogin) {
		return nil
	} else if err != nil {
		return err
	}
	id.source = now.String()
	id.entry, id.env, err = now.pin(func() (string, error) {
		// The principal is the one before any role, which may be unset later.
		root, err := now.flags.withoutRoles().snapshot(q.Options)
		if err != nil {
			return "", err
		}
		_, isInstance := root.Root.(awsconfig.Instance)
		return q.Principal(ctx, isInstance, root.Owner)
	})
	if !now.RegionGuessed {
		id.entry.Region = now.Network.Region
	}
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
	return now.pin(func() (string, error) {
		return "", source.UnknownPrincipal(token.ErrConfig.Errorf("the profile %q has none, which leaves %s", c.Profile, now.Root).
			WithRemedy("give the profile credentials first, or give the same flags to kubeconfig add"))
	})
}

// pin requires the credentials that no flag can select, even behind a profile that has none.
// It calls ask for their principal, if they could be anyone's and the user has not said.
func (s *snapshot) pin(ask func() (string, error)) (c config, env environ.Env, err error) {
	c, origin := s.flags, s.Origin()
	if c.OIDC == "" && (origin == "" || c.Profile != "") {
		c.Profile, env = s.Profile, variables.Pin(s.opts.Env)
	}
	if origin != "" {
		env = append(env, environ.Require+"="+origin)
	}
	if !s.CouldBeAnyone() {
		return c, env, nil
	}
	principal := s.opts.Env.Get(environ.Principal)
	if principal == "" {
		principal, err = ask()
	}
	return c, append(env, environ.Principal+"="+principal), err
}

func openPortal(ctx context.Context, session string, opts cloud.Options) (awsapi.Portal, error) {
	l, err := sessionLogin(session, opts)
	if err != nil {
		return awsapi.Portal{}, err
	}
	accessToken, err := creds.SSOAccessToken(ctx, l.API, l.SSO)
	return awsapi.Portal{API: l.API, SSO: l.SSO, AccessToken: accessToken}, err
}

var (
	errNoRole   = errors.New("no role was chosen")
	errRoleCase = errors.New("differs only in case")
)

// chooseRole never guesses, since any role could be the most powerful one.
func chooseRole(roles, wanted []string) (string, error) {
	for _, role := range roles {
		// In the place of a misspelt role, a stronger one may be next in the list.
		if i := slices.IndexFunc(wanted, func(w string) bool { return strings.EqualFold(w, role) }); i >= 0 && !slices.Contains(wanted, role) {
			return "", token.ErrConfig.Errorf("--sso-role %s %w from the role %s", wanted[i], errRoleCase, role).WithRemedy("write it as %s", role)
		}
	}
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
		return "", token.ErrConfig.Errorf("%w among %s, since you do not have %s", errNoRole, strings.Join(roles, ", "), strings.Join(wanted, " or ")).
			WithRemedy("if you should have that role, check its spelling, or ask your administrator")
	}
	return "", token.ErrConfig.Errorf("%w among %s", errNoRole, strings.Join(roles, ", ")).
		WithRemedy("name one with --sso-role, which with --all takes a list in order of preference")
}

// completeRole fills in the account and the role of an sso-session, where the
// cluster's ARN or the portal leaves only one choice. It returns the account's name.
func completeRole(ctx context.Context, flags *config, opts cloud.Options) (name string, _ error) {
	portal, err := openPortal(ctx, flags.SSOSession, opts)
	if err != nil {
		return "", err
	}
	accounts, err := portal.Accounts(ctx)
	if err != nil {
		return "", err
	}
	cluster, _ := arn.Parse(flags.Cluster)
	flags.SSOAccount = cmp.Or(flags.SSOAccount, cluster.AccountID)
	if flags.SSOAccount == "" && len(accounts) != 1 {
		return "", errWhichAccount(accounts)
	}
	for _, a := range accounts { // if it is none of them, signing in says what is wrong
		if flags.SSOAccount == "" || flags.SSOAccount == a.ID {
			flags.SSOAccount, name = a.ID, a.Name
		}
	}
	if flags.SSORole != "" {
		return name, nil
	}
	roles, err := portal.Roles(ctx, flags.SSOAccount)
	if err == nil {
		flags.SSORole, err = chooseRole(roles, nil)
	}
	if err != nil {
		return "", fmt.Errorf("account %.100s: %w", flags.SSOAccount, err)
	}
	return name, nil
}

func errWhichAccount(accounts []awsapi.Account) error {
	if len(accounts) == 0 {
		return token.ErrDenied.Errorf("the SSO session has no account").WithRemedy("ask your administrator for access")
	}
	var names []string
	for _, a := range accounts {
		names = append(names, a.ID+" ("+a.Name+")")
	}
	return token.ErrConfig.Errorf("the SSO session has %d accounts", len(accounts)).
		WithRemedy("give the cluster's ARN, or pass --sso-account with an ID such as %s", oneline.List(names, 10))
}
