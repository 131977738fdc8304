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
		if listed, exists := found.lists(cloudName(cluster)); !listed || exists || x.mayBeCopy(cluster, found.Entries) {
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

// lists reports whether a listing covers the cluster, and whether one has it.
func (f Found) lists(cluster string) (listed, exists bool) {
	for _, l := range f.Listings {
		if strings.HasPrefix(cluster, l.Prefix) {
			listed, exists = true, exists || slices.Contains(l.Clusters, cluster)
		}
	}
	return listed, exists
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
