package ekscmd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"golang.org/x/time/rate"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// describesPerSecond is half of what EKS allows in one region of an account.
const describesPerSecond = 10

// A listing is the search of one region of one account.
type listing struct {
	account    *account
	region     string // "" for the identity's own
	discovered bool   // the user did not name the region
	limiter    *rate.Limiter
	clusters   []*description
	err        error
}

// A description is the look-up of one cluster.
type description struct {
	listing *listing
	name    string
	cluster cloud.Cluster
	err     error
}

func (f *finder) findAll(ctx context.Context, q cloud.Query) (cloud.Found, error) {
	named, everywhere := f.regions.List()
	for _, region := range named {
		if !awsconfig.IsRegion(region) {
			return cloud.Found{}, token.ErrConfig.Errorf("%q is not an AWS region", region).WithRemedy(`give regions such as eu-west-1, or "all"`)
		}
	}
	flags := f.flags
	if len(named) > 0 {
		flags.Region = named[0] // where roles are assumed
	}
	accounts, err := f.accounts(ctx, flags, q)
	if err != nil {
		return cloud.Found{}, err
	}

	var listings []*listing
	for _, a := range accounts {
		for _, region := range a.regions(named, everywhere) {
			listings = append(listings, &listing{account: a, region: region, discovered: everywhere && !slices.Contains(named, region)})
		}
	}
	cloud.Parallel(q, "Listing clusters", listings, func(l *listing) { l.list(ctx) })
	var descriptions []*description
	for _, l := range listings {
		descriptions = append(descriptions, l.clusters...)
	}
	cloud.Parallel(q, "Looking up clusters", descriptions, func(d *description) {
		if d.err = d.listing.limiter.Wait(ctx); d.err == nil {
			d.cluster, d.err = d.listing.account.describe(ctx, d.name, d.listing.region)
		}
	})

	found := cloud.Found{Skipped: skipped(accounts, listings)}
	for _, d := range descriptions {
		if d.err == nil {
			found.Clusters = append(found.Clusters, d.cluster)
		}
	}
	found.Listings = completeListings(ctx, q, listings)
	switch session := flags.SSOSession; {
	case len(accounts) == 1:
		found.Identity = accounts[0].source
	case session != "" && f.profiles.String() == "":
		found.Identity = fmt.Sprintf("a role of the SSO session %q in each account", session)
	}
	return found, nil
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

func (l *listing) list(ctx context.Context) {
	var names []string
	s, err := l.account.at("", l.region)
	if err == nil {
		names, err = s.ClusterNames(ctx)
	}
	if err != nil {
		l.err = l.account.explain(err)
	}
	l.limiter = rate.NewLimiter(describesPerSecond, describesPerSecond)
	for _, name := range names {
		l.clusters = append(l.clusters, &description{listing: l, name: name})
	}
}

// completeListings says which clusters exist in each region that answered.
func completeListings(ctx context.Context, q cloud.Query, listings []*listing) (complete []cloud.Listing) {
	listings = slices.DeleteFunc(slices.Clone(listings), func(l *listing) bool { return l.err != nil })
	var unknown []*account
	for _, l := range listings {
		for _, d := range l.clusters {
			if d.err == nil {
				l.account.alias.Account, l.region = d.cluster.Alias.Account, d.cluster.Alias.Region
			}
		}
	}
	for _, l := range listings {
		if l.account.alias.Account == "" && !slices.Contains(unknown, l.account) {
			unknown = append(unknown, l.account)
		}
	}
	cloud.Parallel(q, "Identifying accounts", unknown, func(a *account) { a.alias.Account = a.askID(ctx) })

	for _, l := range listings {
		// With a part unknown, the prefix matches no cluster.
		name, _ := awsconfig.PartitionOf(l.region)
		listed := cloud.Listing{Prefix: "arn:" + name + ":eks:" + l.region + ":" + l.account.alias.Account + ":cluster/"}
		for _, d := range l.clusters {
			listed.Clusters = append(listed.Clusters, listed.Prefix+d.name)
		}
		complete = append(complete, listed)
	}
	return complete
}

// askID returns the ID of an account that no cluster's ARN has shown, or "".
func (a *account) askID(ctx context.Context) string {
	var principal token.Principal
	source, err := a.at("", a.lookUp.Region)
	if err == nil {
		principal, err = source.Principal(ctx)
	}
	if err != nil {
		a.opts.Logger.WarnContext(ctx, "cannot tell which contexts of "+a.label+" are gone", "error", err)
	}
	caller, _ := arn.Parse(principal.Name)
	return caller.AccountID
}

// skipped reports each failure, but regions that fail alike only once.
func skipped(accounts []*account, listings []*listing) (all []cloud.Skipped) {
	byAccount := map[*account][]*listing{}
	for _, l := range listings {
		byAccount[l.account] = append(byAccount[l.account], l)
	}
	var disabled []string
	for _, a := range accounts {
		if a.err != nil {
			all = append(all, cloud.Skipped{What: a.label, Err: a.err, Expected: a.discovered && a.isUnusable()})
		}
		regions, off := a.skippedRegions(byAccount[a])
		all, disabled = append(all, regions...), cloud.Union(disabled, off)
	}
	for _, l := range listings {
		for _, d := range l.clusters {
			if d.err != nil {
				what := fmt.Sprintf("cluster %s of %s", d.name, l.account.label)
				all = append(all, cloud.Skipped{What: what, Err: d.err, Expected: l.account.discovered && isDenial(d.err)})
			}
		}
	}
	if len(disabled) > 0 {
		all = append(all, cloud.Skipped{What: "regions " + strings.Join(disabled, ", "), Err: errors.New("not enabled in some or all accounts"), Expected: true})
	}
	return all
}

func (a *account) skippedRegions(listings []*listing) (all []cloud.Skipped, disabled []string) {
	// A disabled region answers as for a wrong key, so some other one has to accept the key.
	rejectsKey := func(l *listing) bool { return awsapi.Code(l.err) == "UnrecognizedClientException" }
	keyIsValid := a.discovered || slices.ContainsFunc(listings, func(l *listing) bool { return !rejectsKey(l) })

	type cause struct {
		code     string
		expected bool
	}
	index := map[cause]int{}
	for _, l := range listings {
		c := cause{awsapi.Code(l.err), isDenial(l.err) && (a.discovered || l.discovered && keyIsValid)}
		switch i, seen := index[c]; {
		case l.err == nil:
		case c.expected && rejectsKey(l):
			disabled = append(disabled, l.region)
		case seen:
			all[i].What += ", " + l.region
		default:
			index[c] = len(all)
			all = append(all, cloud.Skipped{What: strings.TrimSuffix(a.label+" in "+l.region, " in "), Err: l.err, Expected: c.expected})
		}
	}
	return all, disabled
}

// isUnusable tells an account that has no usable role or credentials, such as a
// profile with only a region, from one whose SSO login has expired.
func (a *account) isUnusable() bool {
	return errors.Is(a.err, errNoRole) || isDenial(a.err) || errors.Is(a.err, token.ErrLogin) && a.lookUp.SSOSession == "" && !a.isSSO
}

func isDenial(err error) bool {
	return errors.Is(err, token.ErrDenied) && !errors.Is(err, token.ErrLogin)
}
