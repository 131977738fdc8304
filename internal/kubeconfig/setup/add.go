// Package setup adds clusters to a kubeconfig, lists, changes and removes its
// contexts, converts other plugins' entries and reverts them, and prints entries
// as Terraform provider blocks.
//
// [Add], [Set] and [Sync] are one pipeline: choose the contexts, merge the typed flags onto
// them, share each cluster's tunnel, choose the users, compare identities, write.
package setup

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const replaceRemedy = "to start that context from nothing, run kubeconfig add with --replace; to keep it, add another with --alias"

// An Addition reports what [Add] or [Set] did.
type Addition struct {
	Result
	Entries        []Entry         // with their ports, users and statuses
	Gone           []string        // our contexts whose clusters no longer exist
	Kept           []cloud.Skipped // a team file's contexts that it could not check
	Duplicates     []string        // contexts with default names, which new ones with aliases repeat
	CurrentContext string          // empty if it was left alone
	NoCurrent      bool            // the kubeconfig has no current context
}

// A Status says what became of an entry.
type Status string

// The statuses.
const (
	Added     Status = "added"
	Changed   Status = "changed"
	Unchanged Status = "unchanged"
)

// A Writer edits contexts.
type Writer struct {
	kubeconfig.Editor
	ChoosePort PortChooser
}

// Add gives each cluster that was found a context, or merges what was typed onto
// those that it has. With prune, it removes the contexts that are gone.
func (w Writer) Add(ctx context.Context, found Found, prune bool) (Addition, error) {
	return w.write(ctx, func(p *plan, report *Addition) error {
		for _, e := range found.Entries {
			entries, err := p.contextsFor(e)
			if err != nil {
				return err
			}
			if e.named {
				if p.current, err = p.chooseCurrent(e, entries); err != nil {
					return err
				}
			} else if entries[0].old == nil && p.hasDefaultContextLike(e) {
				report.Duplicates = append(report.Duplicates, e.Cluster)
			}
			report.Entries = append(report.Entries, entries...)
		}
		if report.Gone = p.gone(found); prune {
			p.remove(report.Gone, report.Entries)
		}
		return nil
	})
}

// Set merges flags onto the named contexts. It uses no network.
func (w Writer) Set(ctx context.Context, names []string, typed Flags, command Command) (Addition, error) {
	return w.write(ctx, func(p *plan, report *Addition) error {
		for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
			if p.Contexts[name] == nil {
				return errNoContext(name)
			}
			e, err := p.merged(name, Entry{request: request{typed: typed, command: command, setsIdentity: true}})
			if err != nil {
				return err
			}
			report.Entries = append(report.Entries, e)
		}
		return nil
	})
}

// write saves the entries that choose puts into the report.
func (w Writer) write(ctx context.Context, choose func(*plan, *Addition) error) (report Addition, err error) {
	asked := func(name string) bool {
		return slices.ContainsFunc(report.Entries, func(e Entry) bool { return e.Context == name && e.asksForIdentity() })
	}
	result, err := edit(ctx, w.Editor, asked, func(files []*kubeconfig.File) (err error) {
		p := newPlan(files, w.Env)
		report = Addition{}
		if err := choose(p, &report); err != nil {
			return err
		}
		if report.Entries, err = p.shareTunnels(report.Entries, w.ChoosePort); err != nil {
			return err
		}
		if err := p.chooseUsers(report.Entries); err != nil {
			return err
		}
		for i := range report.Entries {
			if err := p.addEntry(&report.Entries[i]); err != nil {
				return err
			}
		}
		return p.applyAndReport(&report)
	})
	report.Result = result
	return report, err
}

// contextsFor returns the contexts that found stands for: those of its cluster that
// exist, merged, or else a new one.
func (p *plan) contextsFor(found Entry) (entries []Entry, _ error) {
	if other := p.Contexts[found.Context]; other != nil && other.Cluster != found.Cluster && !found.replace {
		if !found.named || !found.isAt(p.Clusters[other.Cluster]) {
			return nil, token.ErrConfig.Errorf("the name %q for the cluster %q is taken by a context of the cluster %q", found.Context, found.Cluster, other.Cluster).
				WithRemedy(replaceRemedy)
		}
		found.Cluster = other.Cluster
	}
	if cluster := p.Clusters[found.Cluster]; cluster != nil && !found.endpointNamed && !found.replace {
		found.keepEndpoint(cluster)
	}
	for _, ref := range p.byCluster[found.Cluster] {
		// kubectl renames a context, but neither its cluster nor its user.
		renamed := found.Context == found.Cluster && (!found.named || !found.userNamed) || !found.named && ref.user == found.User
		request := found
		switch {
		case found.replace, p.AuthInfos[ref.user] == nil:
			continue
		case ref.context == found.Context:
		case !renamed:
			continue
		case found.asksForIdentity() && describeUser(p.user(ref.user)) != found.Identity():
			continue // a new identity is only ever for the context of that very name
		default:
			request.setsIdentity = false
		}
		e, err := p.merged(ref.context, request)
		if err != nil {
			return nil, err
		}
		entries = append(entries, e)
	}
	if len(entries) > 0 {
		return entries, nil
	}
	if old := p.Contexts[found.Context]; old != nil {
		// Nothing of its identity is left to keep.
		found.replace, found.Invocation.Env = true, slices.Concat(keptVariables(execentry.Env(nil, orZero(p.user(old.AuthInfo).Exec))), found.Invocation.Env)
		if !found.userNamed && p.AuthInfos[old.AuthInfo] != nil && len(p.byUser[old.AuthInfo]) == 1 {
			found.User = old.AuthInfo
		}
	}
	return []Entry{found}, nil
}

// chooseCurrent never picks among a cluster's contexts, since one may be an administrator's.
func (p *plan) chooseCurrent(found Entry, entries []Entry) (string, error) {
	var names []string
	for _, e := range entries {
		names = append(names, e.Context)
	}
	for _, name := range []string{p.CurrentContext, found.Context} {
		if slices.Contains(names, name) {
			return name, nil
		}
	}
	if len(names) > 1 {
		return "", token.ErrConfig.Errorf("the cluster %q has the contexts %q", found.Cluster, names).WithRemedy("name one with --alias")
	}
	return names[0], nil
}

// merged returns an existing context, with the request and any endpoint of found.
func (p *plan) merged(name string, found Entry) (_ Entry, err error) {
	e, typed := p.asWritten(name), found.typed
	e.request = found.request
	if found.Invocation.Config != nil {
		e.Server, e.CAData, e.TLSServerName, e.ownEndpoint = found.Server, found.CAData, found.TLSServerName, found.ownEndpoint
		if e.ownEndpoint {
			e.addNote("keeps a server that the cloud does not report")
		}
	}
	if e.Invocation.Config == nil {
		if e.addNote("keeps its own credentials"); e.asksForIdentity() || e.setsIdentity && len(typed.without([]string{"proxy-url"}).Names) > 0 {
			return e, errNotOurs(e)
		}
		return e, nil
	}
	if e.userNamed = e.userNamed && e.named; e.userNamed {
		e.User = found.User
	}
	identity := e.Invocation.Config.Cloud().Rules().Identity()
	if !e.setsIdentity && typed.hasAny(identity...) {
		asked := typed.only(identity).Names
		e.KeptIdentity = !slices.Equal(flagsOf(e.Invocation.Config.Args()).only(asked).Args, flagsOf(found.Invocation.Config.Args()).only(asked).Args)
		typed = typed.without(identity)
	}
	if e.named {
		where := clusterFlags(found.Invocation.Config)
		typed = Flags{slices.Concat(typed.Names, where.Names), slices.Concat(typed.Args, where.Args)}
	}
	shell := p.shell.With(found.Invocation.Env.Only(environ.Principal)...) // which only a look-up may know
	e.Invocation, err = merge(e.Invocation, typed.without(tunnelFlags()), found.Invocation.Config, cloud.Options{Env: shell, Files: p.memo})
	if err != nil {
		return e, fmt.Errorf("the context %q: %w", name, err)
	}
	return e, nil
}

// clusterFlags returns the flags that say which cluster config is for. They follow the
// look-up, since a cluster that is created again may have another ID.
func clusterFlags(config cloud.Config) Flags {
	return flagsOf(config.Args()).without(flagsOf(config.WithoutCluster().Args()).Names)
}

func errNotOurs(e Entry) error {
	return token.ErrConfig.Errorf("the context %q signs in with %s, so %s cannot change its settings", e.Context, describeUser(e.old), execentry.Self).
		WithRemedy("edit its user by hand; or, " + replaceRemedy)
}

// hasDefaultContextLike reports whether the context that is named after e's cluster
// differs from e only in its name.
func (p *plan) hasDefaultContextLike(e Entry) bool {
	old := orZero(p.Contexts[e.Cluster])
	return old.Cluster == e.Cluster && old.Namespace == "" && describeUser(p.user(old.AuthInfo)) == e.Identity()
}

func (p *plan) applyAndReport(report *Addition) error {
	if err := p.apply(); err != nil {
		return err
	}
	report.CurrentContext = p.current
	report.NoCurrent = p.current == "" && (p.Contexts[p.CurrentContext] == nil || p.removesContext(p.CurrentContext))
	for i := range report.Entries {
		switch e := &report.Entries[i]; {
		case p.Contexts[e.Context] == nil:
			e.Status = Added
		case p.changed(clusters, e.Cluster) || p.changed(contexts, e.Context) || p.changed(users, e.User):
			e.Status = Changed
			if e.marker.Team == "" {
				continue
			}
			// A mistake in a team file's rule can remove a bastion, which would otherwise go unseen.
			if was, now := p.asWritten(e.Context).tunnel().Bastion, e.tunnel().Bastion; was != now {
				e.addNote("its bastion was " + cmp.Or(was, "none") + ", and is now " + cmp.Or(now, "none"))
			}
		default:
			e.Status = Unchanged
		}
	}
	return nil
}
