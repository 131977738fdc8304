// Package setup adds clusters to a kubeconfig, lists, changes and removes its
// contexts, converts other plugins' entries and reverts them, and prints entries
// as Terraform provider blocks.
//
// A [Writer]'s methods are one pipeline: choose the contexts, merge the typed flags onto
// them, share each cluster's tunnel, choose the users, compare identities, write.
package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const replaceRemedy = "to start that context from nothing, run kubeconfig add with --replace; to keep it, add another with --alias"

// An Addition reports what a [Writer] did.
type Addition struct {
	Result
	Identity       string         `json:"identity,omitempty"` // of the new contexts
	Contexts       []Entry        `json:"contexts"`
	CurrentContext string         `json:"currentContext,omitempty"` // empty if it was left alone
	Gone           []string       `json:"gone"`
	Pruned         bool           `json:"pruned"`
	Skipped        []SkippedPlace `json:"skipped"`
	// Uncached says that a new context would be cached only with --cache-opaque.
	Uncached bool `json:"uncached,omitempty"`

	Duplicates []string `json:"-"` // contexts with default names, which new ones with aliases repeat
	NoCurrent  bool     `json:"-"` // the kubeconfig has no current context
}

// A SkippedPlace is one that a search left out, a context that was kept in doubt, or
// something asked for that matched nothing.
type SkippedPlace struct {
	Status string `json:"status"` // "skipped", "kept" or "unused"
	What   string `json:"what"`
	Reason string `json:"reason"`
	Remedy string `json:"remedy,omitempty"`
}

// A Writer edits contexts.
type Writer struct {
	kubeconfig.Editor
	ChoosePort PortChooser
}

// Add gives each cluster that was found a context, or merges what was typed onto
// those that it has. With prune, it removes the contexts that are gone.
func (w Writer) Add(ctx context.Context, found Found, prune bool) (Addition, error) {
	return w.write(ctx, found, func(p *plan, report *Addition) {
		for _, e := range found.Entries {
			entries := p.contextsFor(e)
			if e.named {
				p.chooseCurrent(e, entries)
			} else if entries[0].old == nil && p.hasDefaultContextLike(e) {
				report.Duplicates = append(report.Duplicates, e.Cluster)
			}
			report.Contexts = append(report.Contexts, entries...)
		}
		report.Gone, report.Pruned = p.gone(found), prune
	})
}

// Set merges flags onto the named contexts. It uses no network.
func (w Writer) Set(ctx context.Context, names []string, typed Flags, command Command) (Addition, error) {
	return w.write(ctx, Found{}, func(p *plan, report *Addition) {
		asked := Entry{request: request{typed: typed, command: command, setsIdentity: true}}
		for _, name := range p.existing(names) {
			report.Contexts = append(report.Contexts, p.merged(name, asked))
		}
	})
}

// write saves the entries that choose puts into the report, and prunes if it says so.
func (w Writer) write(ctx context.Context, found Found, choose func(*plan, *Addition)) (report Addition, err error) {
	p, err := report.edit(ctx, w.Editor, func(p *plan) {
		p.fail(checkCollisions(found.Entries))
		p.opts.Files = cmp.Or(found.files, p.opts.Files)
		report = Addition{Contexts: []Entry{}, Gone: []string{}, Skipped: []SkippedPlace{}}
		for _, s := range found.Skipped {
			place := SkippedPlace{"skipped", s.What, s.Err.Error(), remedy.ForCLI(s.Err)}
			if errors.Is(s.Err, cloud.ErrUnmatched) {
				place.Status = "unused"
			}
			report.Skipped = append(report.Skipped, place)
		}
		choose(p, &report)
		if report.Pruned {
			p.remove(report.Gone, report.Contexts)
		}
		report.Contexts = p.shareTunnels(report.Contexts, w.ChoosePort)
		p.addEntries(report.Contexts)
	})
	if err != nil {
		return report, err
	}

	report.CurrentContext = p.current
	report.NoCurrent = p.after.Contexts[p.after.CurrentContext] == nil
	for i, e := range report.Contexts {
		report.Contexts[i] = p.reported(e)
		if e.old == nil && e.marker.Team == "" {
			report.Identity = found.Identity
			report.Uncached = report.Uncached || p.needsCacheOpaque(e.inv, e.inv.Env)
		}
	}
	return report, nil
}

// reported returns an entry with what became of it.
func (p *plan) reported(e Entry) Entry {
	items := func(c *clientcmdapi.Config) []any {
		return []any{c.Clusters[e.Cluster], c.Contexts[e.Context], c.AuthInfos[e.User]}
	}
	switch {
	case p.Contexts[e.Context] == nil:
		e.Status = "added"
	case reflect.DeepEqual(items(p.Config), items(p.after)):
		e.Status = "unchanged"
	default:
		e.Status = "changed"
		if e.marker.Team != "" {
			e.noteRoute(p.asWritten(e.Context))
		}
	}
	e.Server = urlOf(e.Server).Redacted()
	e.Identity = e.identity()
	e.Command = orZero(e.exec).Command
	e.Args = append([]string{}, orZero(e.exec).Args...)
	if e.hasSecret() {
		e.Args = maskArgs(e.Args)
	}
	if e.hasBastion() {
		e.Tunnel = e.proxyURL
	}
	return e
}

// noteRoute says where a team file or the cloud has moved a context, which nobody has typed.
func (e *Entry) noteRoute(old Entry) {
	note := func(what, was, now string) {
		if was != now {
			e.note("its " + what + " was " + cmp.Or(was, "none") + ", and is now " + cmp.Or(now, "none"))
		}
	}
	if was, now := cloudName(old.Cluster), cloudName(e.Cluster); was != now {
		note("cluster", was, now)
	} else {
		note("server", old.tunnel().Server, e.tunnel().Server)
	}
	note("bastion", old.tunnel().Bastion, e.tunnel().Bastion)
}

// contextsFor returns the contexts that e stands for: those of its cluster that
// exist, merged, or else a new one.
func (p *plan) contextsFor(e Entry) (entries []Entry) {
	if other := p.Contexts[e.Context]; other != nil && other.Cluster != e.Cluster && !e.replace {
		if !e.named || !e.isAt(p.cluster(other.Cluster)) {
			p.fail(token.ErrConfig.Errorf("the name %q for the cluster %q is taken by a context of the cluster %q", e.Context, e.Cluster, other.Cluster).
				WithRemedy(replaceRemedy))
		}
		e.Cluster = other.Cluster
	}
	if cluster := p.Clusters[e.Cluster]; cluster != nil && !e.found.EndpointNamed && !e.replace {
		e.keepEndpoint(cluster)
	}
	for _, ref := range p.byCluster[e.Cluster] {
		// kubectl renames a context, but neither its cluster nor its user.
		hasDefaultNames := e.Context == e.Cluster && (!e.named || !e.userNamed)
		renamed := hasDefaultNames || !e.named && ref.user == e.User
		request := e
		switch {
		case e.replace, p.AuthInfos[ref.user] == nil:
			continue
		case ref.context == e.Context:
		case !renamed:
			continue
		case e.asksForIdentity() && describeUser(p.user(ref.user)) != e.identity():
			continue // a new identity is only ever for the context of that very name
		default:
			request.setsIdentity = false
		}
		entries = append(entries, p.merged(ref.context, request))
	}
	if len(entries) > 0 {
		return entries
	}
	if old := p.Contexts[e.Context]; old != nil {
		// Nothing of its identity is left to keep.
		e.replace = true
		env := execentry.Env(nil, orZero(p.user(old.AuthInfo).Exec))
		e.inv.Env = append(filterVariables(env, isKept), e.inv.Env...)
		if !e.userNamed && p.AuthInfos[old.AuthInfo] != nil && len(p.byUser[old.AuthInfo]) == 1 {
			e.User = old.AuthInfo
		}
	}
	return []Entry{e}
}

// chooseCurrent never picks among a cluster's contexts, since one may be an administrator's.
func (p *plan) chooseCurrent(found Entry, entries []Entry) {
	var names []string
	for _, e := range entries {
		names = append(names, e.Context)
	}
	switch {
	case len(names) == 1:
		p.current = names[0]
	case slices.Contains(names, p.CurrentContext):
		p.current = p.CurrentContext
	case slices.Contains(names, found.Context):
		p.current = found.Context
	default:
		p.fail(token.ErrConfig.Errorf("the cluster %q has the contexts %q", found.Cluster, names).WithRemedy("name one with --alias"))
	}
}

// merged returns an existing context, with the request and any address of found.
func (p *plan) merged(name string, found Entry) Entry {
	e := p.asWritten(name)
	e.request = found.request
	typed, config := found.typed, found.inv.Config
	if config != nil {
		e.address = found.address
	}
	if found.verbatim {
		e.note("keeps a server that the cloud does not report")
	}
	if e.isOpaque() {
		if e.asksForIdentity() || e.setsIdentity && len(typed.without("proxy-url")) > 0 {
			p.fail(errNotOurs(e))
		}
		e.note("keeps its own credentials")
		return e
	}

	e.userNamed = e.userNamed && e.named
	if e.userNamed {
		e.User = found.User
	}
	if asked := typed.only(rulesOf(e.inv).Identity()...).names(); !e.setsIdentity && asked != nil {
		e.KeptIdentity = !flagsOf(config.Args()).pick(asked...).holdIn(e.inv.Args())
		typed = typed.without(asked...)
	}
	if e.named {
		typed = typed.with(clusterFlags(config))
	}
	opts := p.opts
	opts.Env = opts.Env.With(found.inv.Env.Only(environ.Principal)...) // which only a look-up may know
	inv, err := merge(e.inv, typed.without(TunnelFlags()...), config, opts)
	if err != nil {
		p.fail(fmt.Errorf("the context %q: %w", name, err))
		return e
	}
	// With no look-up, a file's owner is known only if the entry already has that file.
	if owner, needed := inv.Env.Lookup(environ.Principal); needed && owner == "" {
		others := filterVariables(inv.Env, func(variable, _ string) bool { return variable != environ.Principal })
		inv.Env = others.With(e.inv.Env.Only(environ.Principal)...)
		if e.inv.Env.Get(environ.Principal) == "" || !slices.Equal(identityVariables(inv.Env), identityVariables(e.inv.Env)) {
			p.fail(token.ErrConfig.Errorf("the context %q has to record whose its credentials file is, which only the cloud can tell", name).
				WithRemedy("give the same flags to kubeconfig add"))
		}
	}
	e.inv = inv
	return e
}

func errNotOurs(e Entry) error {
	return token.ErrConfig.Errorf("the context %q signs in with %s, so %s cannot change its settings", e.Context, describeUser(e.old), execentry.Self).
		WithRemedy("edit its user by hand; or, " + replaceRemedy)
}

// hasDefaultContextLike reports whether the context that is named after e's cluster
// differs from e only in its name.
func (p *plan) hasDefaultContextLike(e Entry) bool {
	old := p.context(e.Cluster)
	return old.Cluster == e.Cluster && old.Namespace == "" && describeUser(p.user(old.AuthInfo)) == e.identity()
}
