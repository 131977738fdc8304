package gkecmd

import (
	"context"
	"errors"
	"slices"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/creds"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// listsPerSecond is within GKE's default quota of 3,000 reads a minute.
const listsPerSecond = 40

// A listing is the search of one project, in one location or in all.
type listing struct {
	project, location string
	discovered        bool // the user did not name the project
	creds.ClusterList
	err error
}

func (f *finder) findAll(ctx context.Context, identity snapshot, q cloud.Query) (cloud.Found, error) {
	// The key changes with a new login, and is zero for credentials that are not cached.
	who := token.NewKey(append(f.flags.Args(), identity.Resolved.Key().String())...).String()
	return q.Search(ctx, func(ctx context.Context, s *cloud.Search) error {
		client, err := cloud.Once(ctx, s, []string{"Google sign-in", who}, func() (*creds.Lookup, error) {
			client, err := identity.Lookup(ctx, nil)
			if err == nil {
				_, err = client.Tokens.Token(ctx) // so that a failure is reported once, and not for each project
			}
			return client, err
		})
		if err != nil {
			return err
		}
		listings, err := f.listings(ctx, s, client, who)
		if err != nil {
			return err
		}
		ctx = s.At(ctx, cloud.Service{Name: "GKE", PerSecond: listsPerSecond})
		cloud.Each(ctx, s, "Listing clusters", listings, func(l *listing) {
			l.ClusterList, l.err = cloud.Once(ctx, s, []string{"GKE clusters", who, l.project, l.location}, func() (creds.ClusterList, error) {
				return client.Clusters(ctx, l.project, l.location)
			})
		})
		for _, l := range listings {
			f.collect(s, l)
		}
		return nil
	})
}

// listings returns the places that the flags select.
func (f *finder) listings(ctx context.Context, s *cloud.Search, client *creds.Lookup, who string) (listings []*listing, err error) {
	named, everything := f.projects.List()
	var discovered []string
	if everything {
		ctx := s.At(ctx, cloud.Service{Name: "Resource Manager", PerSecond: listsPerSecond})
		discovered, err = cloud.Once(ctx, s, []string{"projects", who}, func() ([]string, error) { return client.Projects(ctx) })
	} else if len(named) == 0 {
		named = make([]string, 1)
		named[0], err = defaultProject(ctx, client)
	}
	locations, everywhere := f.locations.List()
	if everywhere || len(locations) == 0 || slices.Contains(locations, "-") {
		locations = []string{""}
	}
	for _, project := range cloud.Union(named, discovered) {
		for _, location := range locations {
			if !s.Excludes(project, location) {
				listings = append(listings, &listing{project: project, location: location, discovered: s.ForTeam || !slices.Contains(named, project)})
			}
		}
	}
	return listings, err
}

func (f *finder) collect(s *cloud.Search, l *listing) {
	covers := namePrefix(l.project, l.location) + "*"
	if l.err != nil {
		skip := cloud.Skip{Kind: "project", Name: l.project, Region: l.location, Err: l.err, Expected: l.discovered && errors.Is(l.err, token.ErrDenied), Covers: covers}
		if denial := gcpapi.AsDenied(l.err); denial != nil {
			skip.Cause = denial.Error()
		}
		s.Skip(skip)
		return
	}
	listed := cloud.Listing{Prefix: namePrefix(l.project, l.location)}
	for _, resource := range l.Clusters {
		cluster, err := f.describe(resource)
		listed.Clusters = append(listed.Clusters, cluster.Name)
		switch {
		case s.Excludes(cluster.Name, resource.Name, resource.Location):
		case slices.Contains([]string{"PROVISIONING", "STOPPING", "ERROR"}, resource.Status):
			s.SkipInactive(cluster.Name, resource.Status)
		case err != nil:
			s.Skip(cloud.Skip{Kind: "cluster", Name: cluster.Name, Err: err, Expected: true, Cause: string(token.KindOf(err)), Covers: cluster.Name})
		default:
			s.Clusters = append(s.Clusters, cluster)
		}
	}
	if len(l.MissingZones) == 0 {
		s.Listings = append(s.Listings, listed)
	}
	for _, zone := range l.MissingZones {
		err := token.ErrUnreachable.Errorf("the list of clusters may be incomplete").WithRemedy("try again later")
		s.Skip(cloud.Skip{Kind: "project", Name: l.project, Region: zone, Err: err, Expected: true, Cause: "missing zone", Covers: covers})
	}
}
