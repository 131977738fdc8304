package ekscmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/time/rate"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/cache"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Room for the sessions of the longest chain of roles.
const maxSessions = 64

// An account is one of the identities that "add --all" searches.
type account struct {
	*identity
	label      string
	discovered bool   // the user did not name it, so a denial is to be expected
	isSSO      bool   // its credentials start from an SSO login
	homeRegion string // says which partition it is in
	err        error  // why it is skipped
}

// accounts returns the identities that the flags select, each signed in.
func (f *finder) accounts(ctx context.Context, flags config, q cloud.Query) ([]*account, error) {
	limiter := awsapi.NewPortalLimiter()
	var accounts []*account
	if flags.SSOSession != "" {
		err := q.WithLogin(flags, func() (err error) {
			accounts, err = f.sessionAccounts(ctx, flags, q, limiter)
			return err
		})
		if err != nil {
			return nil, err
		}
	} else if f.ssoAccounts.String()+f.ssoRoles.String() != "" {
		return nil, token.ErrConfig.Errorf("--sso-account and --sso-role need a session").WithRemedy("add --sso-session NAME")
	}
	profiles, err := f.profileAccounts(flags, q)
	if err != nil {
		return nil, err
	}
	accounts = append(accounts, profiles...)

	var unattended []*account
	for _, a := range accounts {
		switch {
		case a.err != nil:
		case a.prepare():
			unattended = append(unattended, a)
		case a.err == nil:
			a.err = a.signIn(ctx) // one at a time, as it may prompt
		}
	}
	cloud.Parallel(q, "Signing in", unattended, func(a *account) {
		if a.err = limiter.Wait(ctx); a.err == nil {
			a.err = a.signIn(ctx)
		}
	})
	// One login at a time, and none for a profile that only "all" has led to.
	for _, a := range profiles {
		if !a.discovered && errors.Is(a.err, token.ErrLogin) && a.isSSO {
			if a.err = q.WithLogin(a.entry, func() error { return a.signIn(ctx) }); errors.Is(a.err, context.Canceled) {
				return nil, a.err
			}
		}
	}
	return accounts, nil
}

func (f *finder) profileAccounts(flags config, q cloud.Query) ([]*account, error) {
	named, everything := f.profiles.List()
	names := named
	if everything {
		all, err := awsconfig.Profiles(q.Files, q.Env)
		if err != nil {
			return nil, err
		}
		if slices.Contains(all, cloud.Everything) {
			all = []string{cloud.Everything} // the profile of that name
		}
		names = cloud.Union(named, all)
	}
	if len(names) == 0 && flags.SSOSession == "" {
		return []*account{{identity: f.newIdentity(flags, q.Options), label: "the current AWS identity"}}, nil
	}
	var accounts []*account
	for _, name := range names {
		flags.Profile, flags.SSOSession = name, ""
		accounts = append(accounts, &account{identity: f.newIdentity(flags, q.Options), label: "profile " + name, discovered: !slices.Contains(named, name)})
	}
	return accounts, nil
}

func (f *finder) sessionAccounts(ctx context.Context, flags config, q cloud.Query, limiter *rate.Limiter) ([]*account, error) {
	portal, err := openPortal(ctx, flags, q.Options)
	if err != nil {
		return nil, err
	}
	portal.Limiter = limiter
	assigned, err := portal.Accounts(ctx)
	if err != nil {
		return nil, err
	}
	named, everything := f.ssoAccounts.List()
	if len(named) > 0 && !everything {
		assigned = slices.DeleteFunc(assigned, func(a awsapi.Account) bool { return !slices.Contains(named, a.ID) })
	}
	for _, id := range named {
		if !slices.ContainsFunc(assigned, func(a awsapi.Account) bool { return a.ID == id }) {
			return nil, token.ErrConfig.Errorf("the SSO session has no account %q", id).WithRemedy("give an account's ID, or leave out --sso-account")
		}
	}

	accounts := make([]*account, len(assigned))
	for i, a := range assigned {
		accounts[i] = &account{
			identity: &identity{alias: cloud.AliasFields{Account: a.ID, AccountName: a.Name}},
			label:    fmt.Sprintf("account %s (%s)", a.ID, a.Name), discovered: !slices.Contains(named, a.ID),
		}
	}
	wanted, _ := f.ssoRoles.List()
	cloud.Parallel(q, "Listing roles", accounts, func(a *account) {
		flags, name := flags, a.alias.AccountName
		flags.SSOAccount = a.alias.Account
		roles, err := portal.Roles(ctx, flags.SSOAccount)
		if err == nil {
			flags.SSORole, err = chooseRole(roles, wanted)
		}
		a.identity, a.err = f.newIdentity(flags, q.Options), err
		a.alias.AccountName = name
	})
	return accounts, nil
}

// prepare pins the identity, and reports whether it is an SSO role that signs in
// with no prompt.
func (a *account) prepare() (unattended bool) {
	if a.err = a.pin(); a.err != nil {
		return false
	}
	setup, err := a.entry.snapshot(a.opts)
	if err != nil {
		return false
	}
	// The credentials serve all regions, so a helper or a prompt runs once. Those
	// that the user has not asked to store stay in memory.
	if key, err := setup.Key(); err != nil || key.IsZero() || a.opts.Store == nil {
		a.opts.Store, a.opts.CacheOpaque = cache.NewMemory(maxSessions), true
	}
	a.homeRegion = cmp.Or(a.lookUp.Region, setup.Network.Region)
	profileRoles := len(setup.Roles) - len(a.entry.RoleARNs)
	root, isSSO := setup.Root.(awsconfig.SSO)
	if a.isSSO = isSSO; isSSO {
		a.homeRegion, a.alias.Role = root.Region, root.RoleName
		if a.alias.Account = root.AccountID; profileRoles+len(a.lookUp.RoleARNs) > 0 {
			a.alias.Account, a.alias.AccountName = "", "" // the role may be in another
		}
	}
	return isSSO && profileRoles == 0
}

// signIn gets the credentials first, so that a failure is reported once and not for each region.
func (a *account) signIn(ctx context.Context) error {
	source, err := a.at("", a.lookUp.Region)
	if err == nil {
		_, _, err = source.Credentials(ctx)
	}
	return err
}
