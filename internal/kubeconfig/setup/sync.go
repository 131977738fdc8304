package setup

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// LookUp runs the file's searches. From base it takes the settings of this run, which
// are not written. A search that fails is skipped, unless the file is at fault.
func (t *TeamFile) LookUp(ctx context.Context, base Query, host plugin.Host) (Found, error) {
	all, applied := Found{before: orZero(base.Before).Contexts}, map[int]bool{}
	base.run = new(cloud.Run)
	noRule := len(t.rules) - 1
	logins := firstLogins{plugin.Open(base.Invocation, host), map[string]error{}}
	for _, search := range t.searches {
		logins.addSession(ctx, search)
	}
	for _, search := range t.searches {
		// Each rule that applies repeats the search for its clusters. The run has the listings.
		for rules, ruleOf := []int{noRule}, map[string]int{}; len(rules) > 0; rules = rules[1:] {
			q, err := search.query(search.cloud, t.rules[rules[0]])
			if err != nil {
				return all, err
			}
			settings := q.Invocation.Common
			q.Invocation, q.Command, q.Progress, q.run = base.Invocation, base.Command, base.Progress, base.run
			for cluster, i := range ruleOf {
				if i != rules[0] {
					q.Exclude = append(q.Exclude, strings.ToLower(cluster))
				}
			}
			found, err := logins.with(ctx, search, func() (Found, error) { return q.lookUp(ctx, host) })
			if ctx.Err() != nil || token.KindOf(err) == token.ErrConfig {
				return all, fmt.Errorf("%s: %w", search.where, cmp.Or(err, ctx.Err()))
			}
			all.include(found, search, err)
			if rules[0] == noRule {
				all.addScope(search, found)
			}
			for _, e := range found.Entries {
				i := t.ruleFor(e)
				if ruleOf[e.Cluster] = i; i == rules[0] {
					e.Invocation.Common, e.where = settings, search.where
					all.Entries = append(all.Entries, e)
				} else if rules[0] == noRule && !slices.Contains(rules, i) {
					rules, applied[i] = append(rules, i), true
				}
			}
		}
	}
	for i, rule := range t.rules[:noRule] {
		if !applied[i] && len(all.Listings) > 0 {
			all.Skipped = append(all.Skipped, cloud.Skipped{What: "the rule at " + rule.where, Err: errors.New("it applies to no cluster"), Expected: true})
		}
	}
	slices.SortStableFunc(all.Entries, func(a, b Entry) int { return strings.Compare(a.Context, b.Context) })
	return all, checkCollisions(all.Entries)
}

// firstLogins starts the logins that a machine has never had. A search renews the others.
type firstLogins struct {
	*plugin.Session
	failed map[string]error // by loginKey
}

func (it item) loginKey() string { return it.cloud.Name() + " " + it.keys["sso-session"].String() }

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
	if search.keys["start-url"].texts == nil || l.failed[search.loginKey()] != nil {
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
	if token.KindOf(cause) != token.ErrLogin || remedy.LoginID(cause) != "" || search.keys["sso-session"].texts != nil {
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
	rules, denied := search.cloud.Rules(), token.KindOf(err) == token.ErrDenied
	if err != nil {
		found.Skipped = []cloud.Skipped{{What: "the search at " + search.where, Err: err, Expected: denied}}
	}
	if err != nil && !denied {
		f.Unknown = append(f.Unknown, rules.AnyCluster)
	} else if denied || search.keys[rules.Place].texts == nil { // another shell has another default
		f.Closed = append(f.Closed, rules.AnyCluster)
	}
	f.Listings, f.Unknown, f.Closed = append(f.Listings, found.Listings...), append(f.Unknown, found.Unknown...), append(f.Closed, found.Closed...)
	for _, skipped := range found.Skipped {
		if !slices.ContainsFunc(f.Skipped, func(s cloud.Skipped) bool { return s.What == skipped.What && s.Err.Error() == skipped.Err.Error() }) {
			f.Skipped = append(f.Skipped, skipped)
		}
	}
}

// Sync makes the contexts that the file owns follow what it has found.
func (w Writer) Sync(ctx context.Context, t *TeamFile, found Found) (Addition, error) {
	return w.write(ctx, func(p *plan, report *Addition) error {
		owned := map[string][]string{} // by the name that the file gave
		for _, name := range slices.Sorted(maps.Keys(p.Contexts)) {
			if m := markerOf(p.Contexts[name]); m.Team == t.name {
				owned[m.Context] = append(owned[m.Context], name)
			}
		}
		var taken []string
		for _, e := range found.Entries {
			names := owned[e.Context]
			if delete(owned, e.Context); names == nil && p.Contexts[e.Context] != nil {
				taken = append(taken, fmt.Sprintf("%q (%s)", e.Context, e.where))
			} else if names == nil {
				names = []string{e.Context}
			}
			for _, name := range names {
				synced, err := p.synced(name, e, t.name)
				if report.Entries = append(report.Entries, synced); err != nil {
					return err
				}
			}
		}
		if taken != nil {
			return token.ErrConfig.Errorf("you have other contexts with the names %s", strings.Join(taken, ", ")).
				WithRemedy("rename them with kubectl config rename-context, or remove them with %s kubeconfig remove", execentry.Self)
		}
		for _, name := range slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Values(owned))...))) {
			old := p.asWritten(name)
			if doubt := found.doubt(old); doubt != nil {
				report.Kept = append(report.Kept, cloud.Skipped{What: "context " + name, Err: fmt.Errorf("kept, as %w", doubt)})
				continue
			}
			report.Gone = append(report.Gone, name)
			p.passOn(old, report.Entries)
		}
		p.chooseClusters(report.Entries, report.Gone)
		p.remove(report.Gone, report.Entries)
		return nil
	})
}

// cloudName returns the cloud's name for a cluster entry.
func cloudName(cluster string) string {
	name, _, _ := strings.Cut(cluster, "@")
	return name
}

// synced merges the file's flags onto a context, and unsets those that it no longer has.
func (p *plan) synced(name string, found Entry, team string) (Entry, error) {
	rules, old := found.Invocation.Config.Cloud().Rules(), orZero(p.Contexts[name])
	names, was := found.typed.Names, markerOf(old).Flags
	for _, group := range rules.Sources {
		if found.typed.hasAny(group[0]) {
			names = cloud.Union(names, group) // the search has chosen the account and the role
		}
		// With no source at all, it would follow any shell.
		found.replace = found.replace || slices.Contains(was, group[0]) && !found.typed.hasAny(group[0])
	}
	found.marker = marker{1, team, found.Context, slices.Sorted(slices.Values(names))}
	for _, ref := range p.byCluster[cmp.Or(old.Cluster, found.Cluster)] {
		if m := markerOf(p.Contexts[ref.context]); m.Team == team {
			was = cloud.Union(was, Flags{Names: m.Flags}.only(tunnelFlags()).Names)
		}
	}
	names = cloud.Union(names, clusterFlags(found.Invocation.Config).Names)
	found.typed, found.setsIdentity = Flags{cloud.Union(names, was), flagsOf(found.Invocation.Args()[1:]).only(names).Args}, true
	if user := p.AuthInfos[old.AuthInfo]; user == nil || found.replace || cloudName(old.Cluster) != found.Cluster {
		if user != nil && holdsSecret(user) {
			return found, errNotOurs(p.asWritten(name))
		}
		found.Context, found.replace = name, old.Cluster != ""
		return found, nil
	}
	return p.merged(name, found)
}

// passOn keeps the user's choices for a context to which the file has given another name.
func (p *plan) passOn(old Entry, entries []Entry) {
	for i, e := range entries {
		if p.Contexts[e.Context] == nil && e.Cluster == cloudName(old.Cluster) && e.Identity() == old.Identity() {
			if entries[i].namespace = p.Contexts[old.Context].Namespace; p.CurrentContext == old.Context {
				p.current = e.Context
			}
		}
	}
}

// chooseClusters names each entry's cluster so that writing it affects no other context.
func (p *plan) chooseClusters(entries []Entry, gone []string) {
	changing, owners := slices.Clone(gone), map[string]*Entry{}
	for _, e := range entries {
		changing = append(changing, e.Context)
	}
	fits := func(e *Entry) bool {
		typed, old := e.typed.only(tunnelFlags()), orZero(p.Clusters[e.Cluster])
		if other := owners[e.Cluster]; other != nil {
			return other.Server == e.Server && slices.Equal(other.typed.only(tunnelFlags()).Args, typed.Args)
		}
		return !slices.ContainsFunc(p.byCluster[e.Cluster], func(ref contextRef) bool {
			return !slices.Contains(changing, ref.context) && (old.Server != e.Server || !bytes.Equal(old.CertificateAuthorityData, e.CAData) ||
				!slices.Equal(flagsOf(execentry.Common{Tunnel: ref.tunnel}.Args()).only(typed.Names).Args, typed.Args))
		})
	}
	for i := range entries {
		e := &entries[i]
		for n := 1; !fits(e); n++ {
			e.Cluster = strings.TrimSuffix(fmt.Sprint(cloudName(e.Cluster), "@", e.marker.Team, "-", n), "-1")
		}
		owners[e.Cluster] = cmp.Or(owners[e.Cluster], e)
	}
}
