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
	r := teamRun{base: base, host: host, session: plugin.Open(cloud.Invocation{Common: base.Common}, host), loginErrs: map[string]error{}}
	r.before, r.files = orZero(base.Before).Contexts, host.Files
	for _, search := range t.searches {
		r.addSession(ctx, search)
	}
	var all []Entry
	applied := map[int]bool{}
	for _, search := range t.searches {
		found, err := r.search(ctx, search, item{}, nil)
		if err != nil {
			return Found{}, err
		}
		r.addScope(search, found)
		all = append(all, found.Entries...)

		// Each rule that applies repeats the search, without the clusters of other rules.
		ruleOf := map[string]int{}
		for _, e := range found.Entries {
			ruleOf[strings.ToLower(e.Cluster)] = t.ruleFor(e)
		}
		for _, i := range slices.Compact(slices.Sorted(maps.Values(ruleOf))) {
			applied[i] = true
			ruled := found
			if i >= 0 {
				others := slices.DeleteFunc(sortedKeys(ruleOf), func(cluster string) bool { return ruleOf[cluster] == i })
				ruled, err = r.search(ctx, search, t.rules[i], others)
			}
			if err != nil {
				return Found{}, err
			}
			for _, e := range ruled.Entries {
				if t.ruleFor(e) == i {
					e.where = search.where
					r.Entries = append(r.Entries, e)
				}
			}
		}
	}
	for i, rule := range t.rules {
		unused := []string{"the rule at " + rule.where}
		if applied[i] {
			unused = rule.unusedPatterns(all)
		}
		if len(unused) > 0 && len(r.Listings) > 0 {
			r.unusedRules = append(r.unusedRules, rule)
			r.unused(unused...)
		}
	}
	slices.SortStableFunc(r.Entries, func(a, b Entry) int { return strings.Compare(a.Context, b.Context) })
	return r.Found, nil
}

// A teamRun gathers what a file's searches find. It starts the logins that this machine
// has never had, and a search renews the others.
type teamRun struct {
	Found
	base      Query // its Run has the listings, so that no search asks for them again
	host      plugin.Host
	session   *plugin.Session
	loginErrs map[string]error // by loginKey
}

// search runs one search under a rule, and records all that it learns but for the entries.
func (r *teamRun) search(ctx context.Context, search, rule item, exclude []string) (Found, error) {
	q, err := search.query(r.base, search.cloud, rule)
	if err != nil {
		return Found{}, err
	}
	q.Exclude = append(q.Exclude, exclude...)
	found, err := r.withLogin(ctx, search, q)
	for _, s := range found.Skipped {
		if !s.Expected && token.KindOf(s.Err) == token.ErrConfig { // some values are checked only for each account
			err = s.Err
		}
	}

	rules, kind := search.cloud.Rules, token.KindOf(err)
	switch {
	case ctx.Err() != nil || kind == token.ErrConfig:
		return Found{}, fmt.Errorf("%s: %w", cmp.Or(rule.where, search.where), cmp.Or(err, ctx.Err()))
	case err != nil && kind != token.ErrDenied:
		r.Unknown = append(r.Unknown, rules.AnyCluster)
	case err != nil || !search.has(rules.Place): // another shell has another default
		r.Closed = append(r.Closed, rules.AnyCluster)
	}
	if err != nil {
		found.Skipped = []cloud.Skipped{{What: "the search at " + search.where, Err: err, Expected: kind == token.ErrDenied}}
	}

	r.Listings = append(r.Listings, found.Listings...)
	r.Unknown = append(r.Unknown, found.Unknown...)
	r.Closed = append(r.Closed, found.Closed...)
	for _, s := range found.Skipped {
		isSame := func(other cloud.Skipped) bool { return other.What == s.What && other.Err.Error() == s.Err.Error() }
		spurious := rule.keys != nil && errors.Is(s.Err, cloud.ErrUnmatched) // the rule's identity may see less
		if !spurious && !slices.ContainsFunc(r.Skipped, isSame) {
			r.Skipped = append(r.Skipped, s)
		}
	}
	return found, nil
}

// unused reports parts of the file that may be mistakes.
func (f *Found) unused(parts ...string) {
	for _, what := range parts {
		f.Skipped = append(f.Skipped, cloud.Skipped{What: what, Err: cloud.ErrUnmatched, Expected: true})
	}
}

func (it item) loginKey() string { return it.cloud.Name + " " + it.keys["sso-session"].String() }

func (r *teamRun) findLogin(search item, create bool) (_ cloud.Login, args []string, err error) {
	fs := execentry.NewFlagSet()
	read := search.cloud.BindLogin(fs, create)
	fs.VisitAll(func(f *pflag.Flag) { _ = f.Value.Set(search.keys[f.Name].String()) })
	login, err := read(r.session.Options())
	return login, execentry.Args(fs), err
}

func (r *teamRun) logIn(ctx context.Context, login cloud.Login, cause error) error {
	if !r.session.MayLogIn() || !login.CanStart() {
		return cause
	}
	return r.session.StartLogin(ctx, login, cloud.LoginOptions{Messages: r.host.Stderr, NoAdvice: true})
}

// addSession logs in to an sso-session that the AWS config lacks, which adds it there.
func (r *teamRun) addSession(ctx context.Context, search item) {
	if !search.has("start-url") || r.loginErrs[search.loginKey()] != nil {
		return
	}
	login, args, err := r.findLogin(search, true)
	if _, _, missing := r.findLogin(search, false); err == nil && missing != nil {
		err = r.logIn(ctx, login, token.ErrLogin.Errorf("you have not logged in to %s", login).
			WithRemedy("run: %s login %s", execentry.Self, shellword.Join(args...)))
	}
	r.loginErrs[search.loginKey()] = err
}

// withLogin looks q up, and again after a login if the shell has no identity.
func (r *teamRun) withLogin(ctx context.Context, search item, q Query) (Found, error) {
	if err := r.loginErrs[search.loginKey()]; err != nil {
		return Found{}, err
	}
	found, cause := q.LookUp(ctx, r.host)
	if token.KindOf(cause) != token.ErrLogin || remedy.LoginID(cause) != "" || search.has("sso-session") {
		return found, cause
	}
	login, _, err := r.findLogin(search, false)
	if err != nil {
		return found, cause
	} else if _, err := os.Stat(login.ID()); err == nil {
		return found, cause
	}
	if err := r.logIn(ctx, login, cause); err != nil {
		r.loginErrs[search.loginKey()] = err
		return found, err
	}
	return q.LookUp(ctx, r.host)
}

// Sync makes the contexts that the file owns follow what it has found.
func (w Writer) Sync(ctx context.Context, t *TeamFile, found Found) (Addition, error) {
	return w.write(ctx, found, func(p *plan, report *Addition) {
		owned := map[string][]string{} // by the name that the file gave
		var unchosen []string
		for _, name := range sortedKeys(p.Contexts) {
			switch m := markerOf(p.Contexts[name]); {
			case m.Team != t.name:
			case slices.ContainsFunc(found.Entries, func(e Entry) bool { return e.Context == m.Context }):
				owned[m.Context] = append(owned[m.Context], name)
			default:
				unchosen = append(unchosen, name)
			}
		}

		keep := func(name string, doubt error) bool {
			if doubt != nil {
				report.Skipped = append(report.Skipped, SkippedPlace{Status: "kept", What: "context " + name, Reason: doubt.Error()})
			}
			return doubt != nil
		}
		var taken []string
		for _, e := range found.Entries {
			names := owned[e.Context]
			if names == nil && p.Contexts[e.Context] != nil {
				other := fmt.Sprintf("%q (%s)", e.Context, e.where)
				if team := markerOf(p.Contexts[e.Context]).Team; team != "" {
					other += fmt.Sprintf(" from a file with the name %q", team)
				}
				taken = append(taken, other)
			} else if names == nil {
				names = []string{e.Context}
			}
			for _, name := range names {
				if !keep(name, found.misspeltRule(p.asWritten(name))) {
					report.Contexts = append(report.Contexts, p.synced(name, e, t.name))
				}
			}
		}
		if taken != nil {
			p.fail(token.ErrConfig.Errorf("you have other contexts with the names %s", strings.Join(taken, ", ")).
				WithRemedy("rename them with kubectl config rename-context, or remove them with %s kubeconfig remove", execentry.Self))
		}

		for _, name := range unchosen {
			if old := p.asWritten(name); !keep(name, found.doubt(old)) {
				report.Gone = append(report.Gone, name)
				p.passOn(old, report.Contexts)
			}
		}
		p.chooseClusters(report.Contexts, report.Gone)
		report.Pruned = true
	})
}

// cloudName returns the cloud's name for a cluster entry.
func cloudName(cluster string) string {
	name, _, _ := strings.Cut(cluster, "@")
	return name
}

// synced merges the file's flags onto a context, and unsets those that it no longer has.
func (p *plan) synced(name string, e Entry, team string) Entry {
	old := p.context(name)
	wasSet := unset(markerOf(old).Flags...)
	flags := flagsOf(e.inv.Args())
	for _, group := range rulesOf(e.inv).Sources {
		if e.typed.has(group[0]) {
			e.typed = e.typed.with(flags.pick(group...)) // the search has chosen the account and the role
		} else if wasSet.has(group[0]) {
			e.replace = true // with no source at all, it would follow any shell
		}
	}
	e.marker = marker{1, team, e.Context, e.typed.names()}

	for _, ref := range p.byCluster[cmp.Or(old.Cluster, e.Cluster)] {
		if m := markerOf(p.Contexts[ref.context]); m.Team == team {
			wasSet = wasSet.with(unset(m.Flags...).tunnel())
		}
	}
	e.typed = wasSet.with(flags.pick(e.marker.Flags...)).with(clusterFlags(e.inv.Config))
	e.setsIdentity = true
	if p.AuthInfos[old.AuthInfo] != nil && !e.replace && cloudName(old.Cluster) == e.Cluster {
		return p.merged(name, e)
	}
	if holdsSecret(p.user(old.AuthInfo)) {
		p.fail(errNotOurs(p.asWritten(name)))
	}
	e.Context = name
	e.replace = old.Cluster != ""
	return e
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
		moves := old.Server != e.Server || !bytes.Equal(old.CertificateAuthorityData, e.caData)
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
	return extension(markerName, text("team", m.Team), text("context", m.Context), field("flags", yamledit.Texts(m.Flags)))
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
