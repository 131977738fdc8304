package gkecmd

import (
	"context"
	"errors"
	"slices"
	"strings"

	"golang.org/x/time/rate"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/creds"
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

func (f *finder) findAll(ctx context.Context, s snapshot, q cloud.Query) (cloud.Found, error) {
	client, err := s.Lookup(ctx, nil)
	if err != nil {
		return cloud.Found{}, err
	}
	named, everything := f.projects.List()
	var discovered []string
	if everything {
		discovered, err = client.Projects(ctx)
	} else if len(named) == 0 {
		named = make([]string, 1)
		named[0], err = defaultProject(ctx, client)
	}
	if err == nil {
		_, err = client.Tokens.Token(ctx) // so that a failure is reported once, and not for each project
	}
	if err != nil {
		return cloud.Found{}, err
	}
	locations, everywhere := f.locations.List()
	if everywhere || len(locations) == 0 || slices.Contains(locations, "-") {
		locations = []string{""}
	}

	var listings []*listing
	for _, project := range cloud.Union(named, discovered) {
		for _, location := range locations {
			listings = append(listings, &listing{project: project, location: location, discovered: !slices.Contains(named, project)})
		}
	}
	limiter := rate.NewLimiter(listsPerSecond, listsPerSecond)
	cloud.Parallel(q, "Listing clusters", listings, func(l *listing) {
		if l.err = limiter.Wait(ctx); l.err == nil {
			l.ClusterList, l.err = client.Clusters(ctx, l.project, l.location)
		}
	})
	var found cloud.Found
	for _, l := range listings {
		f.collect(&found, l)
	}
	return found, nil
}

func (f *finder) collect(found *cloud.Found, l *listing) {
	where := strings.TrimSuffix("project "+l.project+" in "+l.location, " in ")
	if l.err != nil {
		found.Skipped = append(found.Skipped, cloud.Skipped{What: where, Err: l.err, Expected: l.discovered && errors.Is(l.err, token.ErrDenied)})
		return
	}
	listed := cloud.Listing{Prefix: namePrefix(l.project, l.location)}
	for _, resource := range l.Clusters {
		cluster, err := f.describe(resource)
		if listed.Clusters = append(listed.Clusters, newCluster(resource.ID()).Name); err != nil {
			found.Skipped = append(found.Skipped, cloud.Skipped{What: "cluster " + resource.Name + " of " + where, Err: err, Expected: true})
		} else {
			found.Clusters = append(found.Clusters, cluster)
		}
	}
	if len(l.MissingZones) == 0 {
		found.Listings = append(found.Listings, listed)
		return
	}
	err := token.ErrUnreachable.Errorf("the list of clusters may be incomplete").WithRemedy("try again later")
	found.Skipped = append(found.Skipped, cloud.Skipped{What: "project " + l.project + " in " + strings.Join(l.MissingZones, ", "), Err: err, Expected: true})
}
