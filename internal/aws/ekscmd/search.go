package ekscmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/creds"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// callsPerSecond is the pace in one region. Its quotas are for each account.
const callsPerSecond = 100

// A listing is the search of one region of one account.
type listing struct {
	account    *account
	region     string // "" for the identity's own
	discovered bool   // the user did not name the region
	accountID  string // "" if it is not known
	clusters   []creds.Description
	err        error
}

func (f *finder) search(ctx context.Context, s *cloud.Search) error {
	named, everywhere := f.regions.List()
	for _, region := range named {
		if !awsconfig.IsRegion(region) {
			return token.ErrConfig.Errorf("%q is not an AWS region", region).WithRemedy(`give regions such as eu-west-1, or "all"`)
		}
	}
	flags := f.flags
	if len(named) > 0 {
		flags.Region = named[0] // where roles are assumed
	}
	accounts, err := f.accounts(ctx, s, flags)
	if err != nil {
		return err
	}
	var listings []*listing
	for _, a := range accounts {
		for _, region := range a.regions(named, everywhere) {
			if !s.Excludes(region) {
				a.listings = append(a.listings, &listing{account: a, region: region, discovered: everywhere && !slices.Contains(named, region)})
			}
		}
		listings = append(listings, a.listings...)
	}
	cloud.Each(ctx, s, "Listing clusters", listings, func(l *listing) { l.err = l.account.list(ctx, s, l) })
	for _, a := range accounts {
		a.collect(s)
	}
	if len(accounts) == 1 {
		s.Identity = accounts[0].source
	} else if flags.SSOSession != "" && f.profiles.String() == "" {
		s.Identity = fmt.Sprintf("a role of the SSO session %q in each account", flags.SSOSession)
	}
	return nil
}

// regions returns those in which to search the account.
func (a *account) regions(named []string, everywhere bool) []string {
	switch _, known := awsconfig.PartitionOf(a.homeRegion); {
	case a.err != nil:
		return nil
	case everywhere && len(known) == 0:
		a.err = token.ErrConfig.Errorf("the other regions beside %s are not known", a.homeRegion).WithRemedy("list them in --region")
		return nil
	case everywhere:
		return cloud.Union(named, known)
	case len(named) == 0:
		return []string{a.entry.Region}
	}
	return named
}

func (a *account) list(ctx context.Context, s *cloud.Search, l *listing) error {
	there, err := a.home.at("", l.region)
	if err != nil {
		return err
	}
	there.API.HTTP = a.home.API.HTTP
	session, err := a.session(ctx, s)
	if err != nil {
		return err
	}
	l.clusters, err = cloud.Once(ctx, s, a.key("EKS clusters", l.region), func() ([]creds.Description, error) {
		eks := cloud.Service{Name: fmt.Sprint("EKS", there.Network), PerSecond: callsPerSecond, Optional: l.discovered}
		return there.LookUpAll(s.At(ctx, eks), session)
	})
	if err != nil {
		return a.explain(err)
	}
	l.accountID = a.alias.Account
	for _, d := range l.clusters {
		if where, err := arn.Parse(d.Cluster.ID); err == nil {
			l.accountID, l.region = where.AccountID, where.Region
		}
	}
	if l.accountID != "" {
		return nil
	}
	caller, err := cloud.Once(ctx, s, a.key("AWS caller"), func() (httpx.Principal, error) {
		return a.home.API.CallerIdentity(s.At(ctx, a.signInService()), session.Keys)
	})
	if err != nil && ctx.Err() == nil {
		s.Logger.WarnContext(ctx, "cannot tell which contexts of "+a.kind+" "+a.name+" are gone", "error", err)
	}
	principal, _ := arn.Parse(caller.Name)
	l.accountID = principal.AccountID
	return nil
}

func (a *account) collect(s *cloud.Search) {
	if a.err != nil {
		s.Skip(withCause(cloud.Skip{Kind: a.kind, Name: a.name, Err: a.err, Expected: a.discovered && a.isUnusable(), Covers: clustersIn(a.alias.Account, "")}))
	}
	// A disabled region answers as for a wrong key, so some other one has to accept the key.
	rejectsKey := func(l *listing) bool { return awsapi.Code(l.err) == "UnrecognizedClientException" }
	keyIsValid := slices.ContainsFunc(a.listings, func(l *listing) bool { return l.err == nil || isDenial(l.err) && !rejectsKey(l) })
	for _, l := range a.listings {
		covers := clustersIn(a.alias.Account, l.region)
		switch expected := isDenial(l.err) && (a.discovered || l.discovered && keyIsValid); {
		case l.err == nil:
			a.collectClusters(s, l)
		case errors.Is(l.err, cloud.ErrSilent) && l.region != "":
			s.Skip(cloud.Skip{Kind: "region", Name: l.region, Err: l.err, Expected: l.discovered, Cause: "silent", Covers: covers})
		case expected && keyIsValid && rejectsKey(l):
			s.Skip(cloud.Skip{Kind: "region", Name: l.region, Err: token.ErrDenied.Errorf("not enabled in some or all accounts"), Expected: true, Covers: covers})
		default:
			s.Skip(withCause(cloud.Skip{Kind: a.kind, Name: a.name, Region: l.region, Err: l.err, Expected: expected, Covers: covers}))
		}
	}
}

func (a *account) collectClusters(s *cloud.Search, l *listing) {
	if s.Excludes(l.accountID, l.region) {
		return
	}
	if l.accountID == "" || l.region == "" { // then the prefix matches no cluster
		s.Unknown = append(s.Unknown, clustersIn(l.accountID, l.region))
	}
	partition, _ := awsconfig.PartitionOf(l.region)
	listed := cloud.Listing{Prefix: "arn:" + partition + ":eks:" + l.region + ":" + l.accountID + ":cluster/"}
	for _, d := range l.clusters {
		id := listed.Prefix + d.Name
		listed.Clusters = append(listed.Clusters, id)
		switch {
		case s.Excludes(id, d.Name):
		case d.Inactive != "":
			s.SkipInactive(id, d.Inactive)
		case errors.Is(d.Err, token.ErrNotFound):
			s.SkipInactive(id, "deleted")
		case d.Err != nil:
			s.Skip(withCause(cloud.Skip{Kind: "cluster", Name: id, Err: a.explain(d.Err), Expected: a.discovered && isDenial(d.Err), Covers: id}))
		default:
			s.Clusters = append(s.Clusters, a.cluster(d.Cluster))
		}
	}
	s.Listings = append(s.Listings, listed)
}

// clustersIn returns a pattern for ARNs. An empty part matches any.
func clustersIn(account, region string) string {
	return "arn:*:eks:" + cmp.Or(region, "*") + ":" + cmp.Or(account, "*") + ":cluster/*"
}

// withCause groups a skip by AWS's code, since the message names the account.
func withCause(skip cloud.Skip) cloud.Skip {
	policy := awsapi.DenyingPolicy(skip.Err)
	if policy != "" {
		skip.Err = token.ErrDenied.Errorf("denied by %s", policy).WithRemedy("%s", token.Remedy(skip.Err))
	}
	skip.Cause = cmp.Or(policy, awsapi.Code(skip.Err))
	return skip
}

// isUnusable tells an account that has no usable role or credentials, such as a
// profile with only a region, from one whose SSO login has expired.
func (a *account) isUnusable() bool {
	return errors.Is(a.err, errNoRole) || isDenial(a.err) || errors.Is(a.err, token.ErrLogin) && !a.isSSO
}

func isDenial(err error) bool {
	return errors.Is(err, token.ErrDenied) && !errors.Is(err, token.ErrLogin)
}

// An account is one of the identities that "add --all" searches.
type account struct {
	identity
	kind, name string // for people to read
	discovered bool   // the user did not name it, so a denial is to be expected
	isSSO      bool   // its credentials start from an SSO login
	home       *snapshot
	homeRegion string // says which partition it is in
	listings   []*listing
	err        error // why it is skipped
}

// portalService keeps within the access portal's quota of 20 calls in any one second.
func portalService(login awsconfig.SSO) cloud.Service {
	return cloud.Service{Name: "SSO " + login.StartURL, PerSecond: 16}
}

// accounts returns the identities that the flags select, each signed in.
func (f *finder) accounts(ctx context.Context, s *cloud.Search, flags config) (accounts []*account, err error) {
	if flags.SSOSession != "" {
		err = s.SignIn(ctx, flags, func() (err error) {
			accounts, err = f.sessionAccounts(ctx, s, flags)
			return err
		})
	} else if f.ssoAccounts.String()+f.ssoRoles.String() != "" {
		err = token.ErrConfig.Errorf("--sso-account and --sso-role need a session").WithRemedy("add --sso-session NAME")
	}
	profiles, profilesErr := f.profileAccounts(flags, s.Options)
	if err = cmp.Or(err, profilesErr); err != nil {
		return nil, err
	}
	accounts = append(accounts, profiles...)
	for _, a := range accounts {
		if a.err == nil {
			a.err = a.prepare(ctx, s)
		}
	}
	accounts = slices.DeleteFunc(accounts, func(a *account) bool { return s.Excludes(a.alias.Account, a.lookUp.Profile) })
	return accounts, signInAll(ctx, s, accounts)
}

// signInAll goes one at a time where there may be a prompt: for an MFA code, and for
// the first account of each login or helper. If that one finds that the login has ended,
// or the helper fails, the others do not ask again.
func signInAll(ctx context.Context, s *cloud.Search, accounts []*account) error {
	var unattended []*account
	sourceErrs := map[string]error{}
	for _, a := range accounts {
		if a.err != nil {
			continue
		}
		signIn := func() error { _, err := a.session(ctx, s); return err }
		source := a.sharedSource()
		sourceErr, tried := sourceErrs[source]
		switch {
		case sourceErr != nil:
			a.err = sourceErr
		case (tried || source == "") && !a.home.NeedsPrompt():
			unattended = append(unattended, a)
		case a.discovered: // no login for a profile that only "all" has led to
			a.err = signIn()
		default:
			a.err = s.SignIn(ctx, a.entry, signIn)
		}
		if errors.Is(a.err, context.Canceled) {
			return a.err
		}
		// With an MFA code, the failure may be that account's alone.
		if source != "" && !tried && token.KindOf(a.err) == token.ErrLogin && (!a.home.NeedsPrompt() || remedy.LoginID(a.err) != "") {
			sourceErr = a.err
		}
		sourceErrs[source] = sourceErr
	}
	cloud.Each(ctx, s, "Signing in", unattended, func(a *account) { _, a.err = a.session(ctx, s) })
	return nil
}

// sharedSource names the login or helper that the credentials start from, if any.
func (a *account) sharedSource() string {
	switch root := a.home.Root.(type) {
	case awsconfig.SSO:
		return root.TokenFile
	case awsconfig.ConsoleLogin, awsconfig.Process:
		return root.String()
	}
	return ""
}

func (f *finder) profileAccounts(flags config, opts cloud.Options) ([]*account, error) {
	named, everything := f.profiles.List()
	names := named
	if everything {
		all, err := awsconfig.Profiles(opts.Files, opts.Env)
		if err != nil {
			return nil, err
		}
		if slices.Contains(all, cloud.Everything) {
			all = []string{cloud.Everything} // the profile of that name
		}
		names = cloud.Union(named, all)
	}
	if len(names) == 0 && flags.SSOSession == "" {
		return []*account{{identity: f.newIdentity(flags, ""), kind: "the current", name: "AWS identity"}}, nil
	}
	var accounts []*account
	for _, name := range names {
		flags.Profile, flags.SSOSession = name, ""
		accounts = append(accounts, &account{identity: f.newIdentity(flags, ""), kind: "profile", name: name, discovered: !slices.Contains(named, name)})
	}
	return accounts, nil
}

func (f *finder) sessionAccounts(ctx context.Context, s *cloud.Search, flags config) ([]*account, error) {
	portal, err := openPortal(ctx, flags.SSOSession, s.Options)
	if err == nil {
		err = shareClient(ctx, s, portal.API)
	}
	if err != nil {
		return nil, err
	}
	ctx = s.At(ctx, portalService(portal.SSO))
	assigned, err := cloud.Once(ctx, s, []string{"SSO accounts", portal.SSO.TokenFile}, func() ([]awsapi.Account, error) { return portal.Accounts(ctx) })
	if err != nil {
		return nil, err
	}
	named, everything := f.ssoAccounts.List()
	for _, id := range named {
		switch {
		case slices.ContainsFunc(assigned, func(a awsapi.Account) bool { return a.ID == id }):
		case s.ForTeam && len(id) == 12 && execentry.IsNumber(id):
			s.Skip(cloud.Skip{Kind: "account", Name: id, Err: token.ErrDenied.Errorf("you have no role in it"), Expected: true, Covers: clustersIn(id, "")})
		default:
			return nil, token.ErrConfig.Errorf("the SSO session has no account %q", id).WithRemedy("give an account's ID, or leave out --sso-account")
		}
	}
	var accounts []*account
	for _, a := range assigned {
		discovered := !slices.Contains(named, a.ID)
		if (!discovered || everything || len(named) == 0) && !s.Excludes(a.ID, a.Name) {
			flags.SSOAccount = a.ID
			accounts = append(accounts, &account{
				identity: f.newIdentity(flags, a.Name), kind: "account", name: a.ID + " (" + a.Name + ")",
				discovered: discovered || s.ForTeam, isSSO: true,
			})
		}
	}
	wanted, _ := f.ssoRoles.List()
	cloud.Each(ctx, s, "Listing roles", accounts, func(a *account) {
		id, role := a.entry.SSOAccount, ""
		roles, err := cloud.Once(ctx, s, []string{"SSO roles", portal.SSO.TokenFile, id}, func() ([]string, error) { return portal.Roles(ctx, id) })
		if err == nil {
			role, err = chooseRole(roles, wanted)
		}
		a.entry.SSORole, a.lookUp.SSORole = role, role
		a.err = err
	})
	if i := slices.IndexFunc(accounts, func(a *account) bool { return errors.Is(a.err, errRoleCase) }); i >= 0 {
		return nil, accounts[i].err
	}
	return accounts, nil
}

// prepare pins the identity, and works out what it can without the network.
func (a *account) prepare(ctx context.Context, s *cloud.Search) (err error) {
	if err = a.pin(ctx, s.Query); err != nil {
		return err
	}
	if a.home, err = a.lookUp.snapshot(s.Options); err != nil {
		return err
	}
	// Accounts may share a source. Credentials that the user has not asked to store stay in memory.
	if key, err := a.home.Key(); err == nil && key.IsZero() || s.Store == nil {
		a.home.Config.CacheOpaque, a.home.Config.Store = true, s.Memory
	}
	a.homeRegion = a.home.Network.Region
	if root, ok := a.home.Root.(awsconfig.SSO); ok {
		a.isSSO, a.homeRegion = true, root.Region
		a.alias.Account, a.alias.Role = root.AccountID, root.RoleName
	}
	if roles := a.home.Roles; len(roles) > 0 {
		if role, _ := arn.Parse(roles[len(roles)-1].ARN); role.AccountID != a.alias.Account {
			a.alias.Account, a.alias.AccountName = role.AccountID, ""
		}
	}
	return shareClient(ctx, s, a.home.API)
}

// shareClient saves parsing the CA bundle for each call.
func shareClient(ctx context.Context, s *cloud.Search, api *awsapi.Client) (err error) {
	bundle := api.Network.CABundle
	api.HTTP, err = cloud.Once(ctx, s, []string{"AWS client", bundle}, func() (*http.Client, error) { return httpx.NewClient(api.Env, bundle) })
	return err
}

// key identifies a result that is the same for every search as this identity.
func (a *account) key(what ...string) []string {
	return append(what, a.lookUp.WithoutCluster().Args()...)
}

// session returns the credentials, which serve all regions. The run keeps them, so it
// signs in once whether or not the cache works, and again only if they are about to end.
func (a *account) session(ctx context.Context, s *cloud.Search) (creds.Session, error) {
	signIn := func() (creds.Session, error) { return a.home.Session(s.At(ctx, a.signInService())) }
	session, err := cloud.Once(ctx, s, a.key("AWS sign-in"), signIn)
	if err == nil && session.Keys.CanExpire && time.Until(session.Keys.Expires) < httpx.DefaultTimeout {
		return signIn()
	}
	return session, err
}

func (a *account) signInService() cloud.Service {
	if login, ok := a.home.Root.(awsconfig.SSO); ok && len(a.home.Roles) == 0 {
		return portalService(login)
	}
	return cloud.Service{Name: fmt.Sprintf("STS after %T %v", a.home.Root, a.home.Network), PerSecond: callsPerSecond}
}
