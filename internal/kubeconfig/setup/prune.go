package setup

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
)

// gone returns our contexts whose cluster is missing from a listing that covers it.
// One that was added during the search is newer than the listing.
func (p *plan) gone(found Found) []string {
	names := []string{}
	for cluster, refs := range p.byCluster {
		if listed, exists := found.lists(cloudName(cluster)); !listed || exists || p.mayBeCopy(cluster, found.Entries) {
			continue
		}
		for _, ref := range refs {
			user := p.user(ref.user)
			predatesSearch := orZero(found.before[ref.context]).Cluster == cluster
			if predatesSearch && runsUs(user.Exec) && !hasOwnCredentials(user) {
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
			listed = true
			exists = exists || slices.Contains(l.Clusters, cluster)
		}
	}
	return listed, exists
}

// mayBeCopy reports whether a cluster could be a second entry for a live one, such
// as NAME-internal: it extends that one's name, and has no other CA.
func (p *plan) mayBeCopy(cluster string, live []Entry) bool {
	ca := p.cluster(cluster).CertificateAuthorityData
	sameCA := func(endpoint cloud.Endpoint) bool { return len(ca) == 0 || bytes.Equal(ca, endpoint.CAData) }
	return slices.ContainsFunc(live, func(e Entry) bool {
		return strings.HasPrefix(cluster, e.Cluster) && slices.ContainsFunc(e.endpoints(), sameCA)
	})
}

var errUnchecked = errors.New("its cluster could not be checked")

// doubt returns nil if it is certain that a team file no longer chooses one of its contexts.
func (f Found) doubt(old Entry) error {
	cluster := cloudName(old.Cluster)
	listed, exists := f.lists(cluster)
	switch {
	case f.before[old.Context] == nil: // it is newer than the search
		return errUnchecked
	case listed && !exists:
		return nil
	case f.Unknown.Match(cluster) || !f.accountsFor(old, listed):
		return errUnchecked
	}
	return cmp.Or(f.misspelling(old), f.misspeltRule(old))
}

// accountsFor reports whether the searches would have found a context that the file still chose.
func (f Found) accountsFor(old Entry, listed bool) bool {
	sameIdentity := func(e Entry) bool { return e.identity() == old.identity() }
	sameSource := func(e Entry) bool { return e.source() == old.source() }
	failed := func(s cloud.Skipped) bool { return !s.Expected }
	followsShell := func(s scope) bool { return s.cloud.Name == old.inv.CloudName() && !s.has("sso-session") }
	switch {
	case f.Closed.Match(cloudName(old.Cluster)): // perhaps to another search's identity
		return listed && slices.ContainsFunc(f.Entries, sameIdentity)
	case listed:
		return true
	case slices.ContainsFunc(f.Skipped, failed): // the place that failed may be this one
		return false
	}
	// Its place was not searched. That is the file's choice, unless this shell has another identity.
	return !slices.ContainsFunc(f.scopes, followsShell) || slices.ContainsFunc(f.Entries, sameSource)
}

// source is the entry's identity without the roles.
func (e Entry) source() string {
	if inv, err := override(e.inv, unset(slices.Concat(rulesOf(e.inv).Roles...)...)); err == nil {
		e.inv = inv
	}
	return e.identity()
}

// scopeKeys are those that narrow where a search looks, and as whom.
var scopeKeys = []string{"sso-account", "sso-role", "assume-role-arn", "project", "region", "location", "zone"}

// A scope is one search of a team file that has been run.
type scope struct {
	item
	barren map[string]string // for some of the scopeKeys, a value that led to no cluster
}

// addScope records a search's scope, and reports the places in it that have no cluster.
func (f *Found) addScope(search item, found Found) {
	var reached []string
	for _, l := range found.Listings {
		reached = append(reached, nameParts(l.Clusters...)...)
	}
	for _, e := range found.Entries {
		reached = append(reached, e.settings()...)
	}
	s := scope{search, map[string]string{}}
	for _, key := range scopeKeys {
		for _, value := range search.narrowedTo(key) {
			if slices.Contains(reached, value) {
				continue
			}
			s.barren[key] = fmt.Sprintf("%s %s at %s", key, value, search.keys[key].where)
			// Colleagues differ in which of a list of roles they have.
			explained := key == "sso-role" || len(found.Listings) == 0 ||
				slices.ContainsFunc(found.Skipped, func(s cloud.Skipped) bool { return strings.Contains(s.What, value) })
			if !explained {
				f.unused(s.barren[key])
			}
		}
	}
	f.scopes = append(f.scopes, s)
}

// narrowedTo returns a key's values as a context would have them, or none if any will do.
func (it item) narrowedTo(key string) []string {
	values := strings.Fields(strings.ReplaceAll(it.keys[key].String(), ",", " "))
	if slices.Contains(values, cloud.Everything) || slices.Contains(values, "-") {
		return nil
	}
	if role := strings.Split(it.keys[key].String(), ":"); len(role) > 4 {
		return role[4:5] // of an ARN, a context has only the account
	}
	return values
}

// nameParts splits the names of clusters into their regions, accounts, projects and so on.
func nameParts(names ...string) []string {
	return strings.FieldsFunc(strings.Join(names, ":"), func(r rune) bool { return r == ':' || r == '_' })
}

// misses returns the keys that put a context outside the scope.
func (s scope) misses(old Entry) (keys []string) {
	words := slices.Concat(nameParts(cloudName(old.Cluster)), old.settings())
	isWord := func(value string) bool { return slices.Contains(words, value) }
	for _, key := range scopeKeys {
		if values := s.narrowedTo(key); len(values) > 0 && !slices.ContainsFunc(values, isWord) {
			keys = append(keys, key)
		}
	}
	return keys
}

// misspelling names a value that may be a mistake for the one that made a context. No cloud
// tells that from a place that this colleague lacks, so it goes by what the search has in
// common with the context: all else that led to a cluster, and all but one key or its alias.
func (f Found) misspelling(old Entry) error {
	cluster := cloudName(old.Cluster)
	isOtherCloud := func(s scope) bool { return !cloud.Patterns{s.cloud.Rules.AnyCluster}.Match(cluster) }
	scopes := slices.DeleteFunc(slices.Clone(f.scopes), isOtherCloud)
	for _, s := range scopes {
		keys := s.misses(old)
		if len(keys) == 0 || slices.ContainsFunc(keys, func(key string) bool { return s.barren[key] == "" }) {
			continue
		}
		alias := regexp.MustCompile(`{{.*?}}`).ReplaceAllString(s.keys["alias"].String(), "*")
		hasAlias := cloud.Patterns{strings.ToLower(cmp.Or(alias, cluster))}.Match(markerOf(f.before[old.Context]).Context)

		// A search that is nearer to the context has renamed it, or left it out.
		isItsSearch := func(other scope) bool {
			if len(other.misses(old)) >= len(keys) {
				return false
			}
			if i := slices.IndexFunc(f.Entries, func(e Entry) bool { return e.where == other.where && e.Cluster == cluster }); i >= 0 {
				return f.before[f.Entries[i].Context] == nil
			}
			return !hasAlias || slices.ContainsFunc(keys, other.has)
		}
		if (len(keys) == 1 || hasAlias) && !slices.ContainsFunc(scopes, isItsSearch) {
			return fmt.Errorf("%s led to no cluster, and may be misspelt", s.barren[keys[0]])
		}
	}
	return nil
}

// misspeltRule names an unused rule that has a role which a context would lose. Its cluster
// would get the role of the search or of a later rule instead, which may be stronger.
func (f Found) misspeltRule(old Entry) error {
	cluster := cloudName(old.Cluster)
	i := slices.IndexFunc(f.Entries, func(e Entry) bool { return e.Cluster == cluster })
	if i < 0 || old.isOpaque() {
		return nil
	}
	now := f.Entries[i].inv
	for _, rule := range f.unusedRules {
		q, _ := rule.query(Query{}, now.Config.Cloud(), item{}) // which has no flags if it is for another cloud
		role := q.Typed.only(rulesOf(now).Roles[0][0])
		if len(role) > 0 && role.holdIn(old.inv.Args()) && !role.holdIn(now.Args()) {
			return fmt.Errorf("it would lose the role of the rule at %s, which may be misspelt; correct that rule, or remove the context and sync again", rule.where)
		}
	}
	return nil
}
