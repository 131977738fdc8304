package setup

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/runtime"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig/yamledit"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// LookUp runs the file's searches. From base it takes the settings of this run, which
// are not written. A search that fails is skipped, unless the file is at fault.
func (t *TeamFile) LookUp(ctx context.Context, base Query, host plugin.Host) (Found, error) {
	base.Run, base.ForTeam = new(cloud.Run), true
	all := Found{before: orZero(base.Before).Contexts}
	logins := firstLogins{plugin.Open(cloud.Invocation{Common: base.Common}, host), map[string]error{}}
	for _, search := range t.searches {
		logins.addSession(ctx, search)
	}
	run := func(search, rule item, exclude []string) (Found, error) {
		q, err := search.query(base, search.cloud, rule)
		if err != nil {
			return Found{}, err
		}
		q.Exclude = append(q.Exclude, exclude...)
		found, err := logins.with(ctx, search, func() (Found, error) { return q.lookUp(ctx, host) })
		if ctx.Err() != nil || token.KindOf(err) == token.ErrConfig {
			return Found{}, fmt.Errorf("%s: %w", search.where, cmp.Or(err, ctx.Err()))
		}
		all.include(found, search, err)
		return found, nil
	}

	applied := map[int]bool{}
	for _, search := range t.searches {
		found, err := run(search, item{}, nil)
		if err != nil {
			return all, err
		}
		all.addScope(search, found)
		for i, rule := range t.rules {
			var others []string
			for _, e := range found.Entries {
				if t.ruleFor(e) != i {
					others = append(others, strings.ToLower(e.Cluster))
				}
			}
			if len(others) == len(found.Entries) {
				continue
			}
			applied[i] = true
			ruled := found
			if len(rule.keys) > 0 { // it repeats the search for its clusters, of which the run has the listings
				if ruled, err = run(search, rule, others); err != nil {
					return all, err
				}
			}
			for _, e := range ruled.Entries {
				if t.ruleFor(e) == i {
					e.where = search.where
					all.Entries = append(all.Entries, e)
				}
			}
		}
	}
	for i, rule := range t.rules[:len(t.rules)-1] {
		if !applied[i] && len(all.Listings) > 0 {
			all.note("the rule at "+rule.where, "it applies to no cluster")
		}
	}
	slices.SortStableFunc(all.Entries, func(a, b Entry) int { return strings.Compare(a.Context, b.Context) })
	return all, checkCollisions(all.Entries)
}

// note reports something in the file that may be a mistake.
func (f *Found) note(what, why string) {
	f.Skipped = append(f.Skipped, cloud.Skipped{What: what, Err: errors.New(why), Expected: true})
}

// firstLogins starts the logins that a machine has never had. A search renews the others.
type firstLogins struct {
	*plugin.Session
	failed map[string]error // by loginKey
}

func (it item) loginKey() string { return it.cloud.Name + " " + it.keys["sso-session"].String() }

func (l firstLogins) find(search item, create bool) (_ cloud.Login, args []string, err error) {
	fs := execentry.NewFlagSet()
	read := search.cloud.BindLogin(fs, create)
	fs.VisitAll(func(f *pflag.Flag) { _ = f.Value.Set(search.keys[f.Name].String()) })
	login, err := read(l.Options())
	return login, execentry.Args(fs), err
}

func (l firstLogins) start(ctx context.Context, login cloud.Login, cause error) error {
	if !l.MayLogIn() || !login.CanStart() {
		return cause
	}
	return l.StartLogin(ctx, login, cloud.LoginOptions{Messages: l.Options().Helpers.Stderr, NoAdvice: true})
}

// addSession logs in to an sso-session that the AWS config lacks, which adds it there.
func (l firstLogins) addSession(ctx context.Context, search item) {
	if !search.has("start-url") || l.failed[search.loginKey()] != nil {
		return
	}
	login, args, err := l.find(search, true)
	if _, _, missing := l.find(search, false); err == nil && missing != nil {
		err = l.start(ctx, login, token.ErrLogin.Errorf("you have not logged in to %s", login).WithRemedy("run: %s login %s", execentry.Self, shellword.Join(args...)))
	}
	l.failed[search.loginKey()] = err
}

// with calls try, and again after a login if the shell has no identity.
func (l firstLogins) with(ctx context.Context, search item, try func() (Found, error)) (Found, error) {
	if err := l.failed[search.loginKey()]; err != nil {
		return Found{}, err
	}
	found, cause := try()
	if token.KindOf(cause) != token.ErrLogin || remedy.LoginID(cause) != "" || search.has("sso-session") {
		return found, cause
	}
	login, _, err := l.find(search, false)
	if err != nil {
		return found, cause
	} else if _, err := os.Stat(login.ID()); err == nil {
		return found, cause
	}
	if err := l.start(ctx, login, cause); err != nil {
		l.failed[search.loginKey()] = err
		return found, err
	}
	return try()
}

// include adds what one search has learnt, but for its entries.
func (f *Found) include(found Found, search item, err error) {
	rules, denied := search.cloud.Rules, token.KindOf(err) == token.ErrDenied
	if err != nil {
		found.Skipped = []cloud.Skipped{{What: "the search at " + search.where, Err: err, Expected: denied}}
	}
	if err != nil && !denied {
		f.Unknown = append(f.Unknown, rules.AnyCluster)
	} else if denied || !search.has(rules.Place) { // another shell has another default
		f.Closed = append(f.Closed, rules.AnyCluster)
	}
	f.Listings = append(f.Listings, found.Listings...)
	f.Unknown = append(f.Unknown, found.Unknown...)
	f.Closed = append(f.Closed, found.Closed...)
	for _, skipped := range found.Skipped {
		if !slices.ContainsFunc(f.Skipped, func(s cloud.Skipped) bool { return s.What == skipped.What && s.Err.Error() == skipped.Err.Error() }) {
			f.Skipped = append(f.Skipped, skipped)
		}
	}
}

// Sync makes the contexts that the file owns follow what it has found.
func (w Writer) Sync(ctx context.Context, t *TeamFile, found Found) (Addition, error) {
	return w.write(ctx, found, func(p *plan, report *Addition) error {
		owned := map[string][]string{} // by the name that the file gave
		for _, name := range slices.Sorted(maps.Keys(p.Contexts)) {
			if m := markerOf(p.Contexts[name]); m.Team == t.name {
				owned[m.Context] = append(owned[m.Context], name)
			}
		}
		var taken []string
		for _, e := range found.Entries {
			names := owned[e.Context]
			delete(owned, e.Context)
			if names == nil && p.Contexts[e.Context] != nil {
				taken = append(taken, fmt.Sprintf("%q (%s)", e.Context, e.where))
			} else if names == nil {
				names = []string{e.Context}
			}
			for _, name := range names {
				synced, err := p.synced(name, e, t.name)
				if err != nil {
					return err
				}
				report.entries = append(report.entries, synced)
			}
		}
		if taken != nil {
			return token.ErrConfig.Errorf("you have other contexts with the names %s", strings.Join(taken, ", ")).
				WithRemedy("rename them with kubectl config rename-context, or remove them with %s kubeconfig remove", execentry.Self)
		}
		for _, name := range slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Values(owned))...))) {
			old := p.asWritten(name)
			if doubt := found.doubt(old); doubt != nil {
				report.Skipped = append(report.Skipped, SkippedPlace{What: "context " + name, Reason: "kept, as " + doubt.Error()})
				continue
			}
			report.Gone = append(report.Gone, name)
			p.passOn(old, report.entries)
		}
		p.chooseClusters(report.entries, report.Gone)
		report.Pruned = true
		return nil
	})
}

// cloudName returns the cloud's name for a cluster entry.
func cloudName(cluster string) string {
	name, _, _ := strings.Cut(cluster, "@")
	return name
}

// synced merges the file's flags onto a context, and unsets those that it no longer has.
func (p *plan) synced(name string, e Entry, team string) (Entry, error) {
	old := p.context(name)
	wasSet := Flags{}.pick(markerOf(old).Flags...)
	flags := flagsOf(e.Invocation.Args())
	for _, group := range rulesOf(e.Invocation).Sources {
		if e.typed.has(group[0]) {
			e.typed = e.typed.with(flags.pick(group...)) // the search has chosen the account and the role
		} else if wasSet.has(group[0]) {
			e.replace = true // with no source at all, it would follow any shell
		}
	}
	e.marker = marker{1, team, e.Context, e.typed.names()}

	for _, ref := range p.byCluster[cmp.Or(old.Cluster, e.Cluster)] {
		if m := markerOf(p.Contexts[ref.context]); m.Team == team {
			wasSet = wasSet.with(Flags{}.pick(m.Flags...).tunnel())
		}
	}
	e.typed = wasSet.with(flags.pick(e.marker.Flags...)).with(clusterFlags(e.Invocation.Config))
	e.setsIdentity = true
	if p.AuthInfos[old.AuthInfo] != nil && !e.replace && cloudName(old.Cluster) == e.Cluster {
		return p.merged(name, e)
	}
	if holdsSecret(p.user(old.AuthInfo)) {
		return e, errNotOurs(p.asWritten(name))
	}
	e.Context = name
	e.replace = old.Cluster != ""
	return e, nil
}

// passOn keeps the user's choices for a context to which the file has given another name.
func (p *plan) passOn(old Entry, entries []Entry) {
	for i, e := range entries {
		if p.Contexts[e.Context] == nil && e.Cluster == cloudName(old.Cluster) && e.identity() == old.identity() {
			entries[i].namespace = p.Contexts[old.Context].Namespace
			if p.CurrentContext == old.Context {
				p.current = e.Context
			}
		}
	}
}

// chooseClusters names each entry's cluster so that writing it affects no other context.
func (p *plan) chooseClusters(entries []Entry, gone []string) {
	changing := slices.Clone(gone)
	for _, e := range entries {
		changing = append(changing, e.Context)
	}
	owners := map[string]*Entry{}
	fits := func(e *Entry) bool {
		typed := e.typed.tunnel()
		if other := owners[e.Cluster]; other != nil {
			return other.Server == e.Server && slices.Equal(other.typed.tunnel().args(), typed.args())
		}
		old := p.cluster(e.Cluster)
		moves := old.Server != e.Server || !bytes.Equal(old.CertificateAuthorityData, e.CAData)
		return !slices.ContainsFunc(p.byCluster[e.Cluster], func(ref contextRef) bool {
			return !slices.Contains(changing, ref.context) && (moves || !typed.holdIn(execentry.Common{Tunnel: ref.tunnel}.Args()))
		})
	}
	for i := range entries {
		e := &entries[i]
		for n := 1; !fits(e); n++ {
			e.Cluster = numbered(cloudName(e.Cluster)+"@"+e.marker.Team, n)
		}
		owners[e.Cluster] = cmp.Or(owners[e.Cluster], e)
	}
}

const markerName = "kube-cloud-auth/sync"

// A marker is the extension of a context that a team file owns. Every later version must read it.
type marker struct {
	Version int
	Team    string   // the name in the file
	Context string   // the name that the file gave, which kubectl may have changed since
	Flags   []string // those that the file set, and so may unset
}

// markerOf returns the zero value unless the context has a marker that we can read.
func markerOf(context *clientcmdapi.Context) (m marker) {
	if body, ok := context.Extensions[markerName].(*runtime.Unknown); !ok || json.Unmarshal(body.Raw, &m) != nil || m.Version != 1 {
		return marker{}
	}
	return m
}

func (m marker) extension() yamledit.Map {
	return yamledit.Map{text("name", markerName), {Key: "extension", Value: yamledit.Map{
		{Key: "version", Value: yamledit.Number("1")}, text("team", m.Team), text("context", m.Context), {Key: "flags", Value: yamledit.Texts(m.Flags)},
	}}}
}

// write returns the changes that mark a context, or for the zero value unmark it.
func (m marker) write(context *yamledit.Node) []yamledit.Change {
	switch old := findExtension(context, markerName); {
	case old != nil && m.Team != "":
		return old.Merge(m.extension())
	case old != nil && len(context.Get(extensionsKey).Items()) == 1:
		return context.Merge(yamledit.Map{{Key: extensionsKey}})
	case old != nil:
		return []yamledit.Change{old.Remove()}
	case m.Team != "":
		return context.Append(extensionsKey, m.extension())
	}
	return nil
}
