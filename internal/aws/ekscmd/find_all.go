package ekscmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/creds"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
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
	caller, err := cloud.Once(ctx, s, a.key("AWS caller"), func() (awsapi.Identity, error) {
		return a.home.API.CallerIdentity(s.At(ctx, a.signInService()), session.Keys)
	})
	if err != nil && ctx.Err() == nil {
		s.Logger.WarnContext(ctx, "cannot tell which contexts of "+a.kind+" "+a.name+" are gone", "error", err)
	}
	principal, _ := arn.Parse(caller.ARN)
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
	return errors.Is(a.err, errNoRole) || isDenial(a.err) || errors.Is(a.err, token.ErrLogin) && a.lookUp.SSOSession == "" && !a.isSSO
}

func isDenial(err error) bool {
	return errors.Is(err, token.ErrDenied) && !errors.Is(err, token.ErrLogin)
}
