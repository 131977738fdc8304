package setup

import (
	"bytes"
	"slices"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
)

// gone returns our contexts whose cluster is missing from a listing that covers it.
// One that was added during the search is newer than the listing.
func (x existing) gone(found Found) []string {
	names := []string{}
	for cluster, refs := range x.byCluster {
		covers := func(l cloud.Listing) bool { return strings.HasPrefix(cluster, l.Prefix) }
		has := func(l cloud.Listing) bool { return covers(l) && slices.Contains(l.Clusters, cluster) }
		if !slices.ContainsFunc(found.Listings, covers) || slices.ContainsFunc(found.Listings, has) || x.mayBeCopy(cluster, found.Entries) {
			continue
		}
		for _, ref := range refs {
			if user := x.user(ref.user); runsUs(user.Exec) && !hasOwnCredentials(user) && orZero(found.before[ref.context]).Cluster == cluster {
				names = append(names, ref.context)
			}
		}
	}
	slices.Sort(names)
	return names
}

// mayBeCopy reports whether a cluster could be a second entry for a live one, such
// as NAME-internal: it extends that one's name, and has no other CA.
func (x existing) mayBeCopy(cluster string, live []Entry) bool {
	ca := orZero(x.Clusters[cluster]).CertificateAuthorityData
	sameCA := func(endpoint cloud.Endpoint) bool { return len(ca) == 0 || bytes.Equal(ca, endpoint.CAData) }
	return slices.ContainsFunc(live, func(e Entry) bool {
		return strings.HasPrefix(cluster, e.Cluster) && slices.ContainsFunc(e.endpoints, sameCA)
	})
}
