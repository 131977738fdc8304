// Package setup adds clusters to a kubeconfig, lists and removes its contexts,
// converts other plugins' entries and reverts them, and prints entries as
// Terraform provider blocks.
package setup

import (
	"context"
	"slices"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig/yamledit"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// An Addition reports what [Add] or [AddAll] did.
type Addition struct {
	Entries        []Entry  // with their ports, users and statuses
	Gone           []string // our contexts whose clusters no longer exist
	Duplicates     []string // contexts with default names, which new ones with aliases repeat
	CurrentContext string   // empty if it was left alone
	NoCurrent      bool     // the kubeconfig has no current context
	Files          []kubeconfig.Written
}

// A Status says what became of an entry.
type Status string

// The statuses.
const (
	Added     Status = "added"
	Changed   Status = "changed"
	Unchanged Status = "unchanged"
)

// Add writes entries that the user has named. One that exists is updated, and
// keeps the fields that are not ours to set. If makeCurrent is set, the first
// entry becomes the current context.
func Add(ctx context.Context, e kubeconfig.Editor, entries []Entry, makeCurrent bool, choose PortChooser) (Addition, error) {
	var report Addition
	written, err := e.Edit(ctx, func(files []*kubeconfig.File) error {
		p := newPlan(files)
		report = Addition{Entries: slices.Clone(entries)}
		if makeCurrent {
			report.CurrentContext, p.current = entries[0].Context, entries[0].Context
		}
		if err := p.addEntries(report.Entries, choose); err != nil {
			return err
		}
		return p.applyAndReport(&report)
	})
	report.Files = written
	return report, err
}

func (p *plan) addEntries(entries []Entry, choose PortChooser) (err error) {
	reserved := map[string]bool{}
	for _, e := range entries {
		reserved[e.User] = true
	}
	for i := range entries {
		e := &entries[i]
		if !e.refreshOnly {
			if e.User, err = p.chooseUser(*e, reserved); err != nil {
				return err
			}
			reserved[e.User] = true
			e.Dropped = p.droppedFlags(*e)
			if old := p.user(e.User).Exec; old != nil && e.command.FullPath != "" {
				e.Command = e.command.inPlaceOf(old.Command)
			}
		}
		e.sharedUser = p.servesOtherClusters(*e)
	}
	if err := p.assignPorts(entries, choose); err != nil {
		return err
	}
	for _, e := range entries {
		p.addEntry(e)
	}
	for _, e := range entries {
		if err := p.shareTunnel(e); err != nil {
			return err
		}
	}
	return nil
}

// droppedFlags returns the flags that e's context has now, and e lacks.
func (p *plan) droppedFlags(e Entry) []string {
	user := orZero(p.Contexts[e.Context]).AuthInfo
	old := p.asWritten(contextRef{user: user}).Invocation
	if old.Config == nil || !runsUs(p.user(user).Exec) {
		return nil
	}
	c := &old.Common // "add" does not write these as they are given
	c.Tunnel.Server, c.Tunnel.ProxyURL, c.Verbose, c.Refresh, c.TokenOnly = "", "", false, false, false
	flags := func(args []string) (names []string) {
		for _, arg := range args {
			if name, _, _ := strings.Cut(arg, "="); strings.HasPrefix(name, "--") {
				names = append(names, name)
			}
		}
		return slices.Compact(names)
	}
	kept := flags(e.Args())
	return slices.DeleteFunc(flags(old.Args()), func(name string) bool { return slices.Contains(kept, name) })
}

// addEntry keeps what the user has set by hand: a proxy, a TLS name and variables.
// Those stay out of reports, as they may be secret.
func (p *plan) addEntry(e Entry) {
	if e.refreshOnly {
		p.refreshUser(e)
	} else {
		if old := p.user(e.User).Exec; old != nil {
			e.Invocation.Env = slices.Concat(keptVariables(execentry.Env(nil, old)), e.Invocation.Env)
		}
		p.add(itemEdit{itemName: itemName{contexts, e.Context}, cluster: e.Cluster, fields: e.contextFields()})
		p.add(itemEdit{itemName: itemName{users, e.User}, cluster: e.Cluster, fields: execFields(e.exec()), exec: e.exec()})
	}

	old := orZero(p.Clusters[e.Cluster])
	if _, tunnelled := p.tunnelOf(e.Cluster); e.ProxyURL == "" && (!tunnelled || e.refreshOnly) {
		e.ProxyURL = old.ProxyURL
	}
	if e.TLSServerName == "" && e.Server == old.Server {
		e.TLSServerName = old.TLSServerName
	}
	fields := e.clusterFields()
	if e.ownEndpoint {
		fields = yamledit.Map{text("proxy-url", e.ProxyURL)}
	}
	p.add(itemEdit{itemName: itemName{clusters, e.Cluster}, fields: fields})
}

// shareTunnel keeps the other contexts of e's cluster working with its server
// and proxy-url.
func (p *plan) shareTunnel(e Entry) error {
	for _, ref := range p.byCluster[e.Cluster] {
		switch {
		case p.byName[itemName{users, ref.user}] != nil, p.byName[itemName{contexts, ref.context}] != nil:
		case ref.isTunnelled() != e.hasBastion() && (!e.refreshOnly || e.newBastion):
			remedy := "remove that context first, or use another file with --kubeconfig"
			if namedByUser := p.current == e.Context; namedByUser && len(p.byCluster[e.Cluster]) == 1 {
				remedy = "to change that context itself, add " + shellword.Join("--alias", ref.context) + "; or " + remedy
			}
			return token.ErrConfig.Errorf("the context %q shares the cluster %q and its proxy-url, so both or neither must have a bastion", ref.context, e.Cluster).
				WithRemedy("%s", remedy)
		case ref.isTunnelled() && e.hasBastion():
			other := p.asWritten(ref)
			other.Server, other.ProxyURL, other.sharedUser = e.Server, e.ProxyURL, p.servesOtherClusters(other)
			p.refreshUser(other)
		}
	}
	return nil
}

func (p *plan) applyAndReport(report *Addition) error {
	if err := p.apply(); err != nil {
		return err
	}
	report.NoCurrent = p.current == "" && (p.Contexts[p.CurrentContext] == nil || p.removesContext(p.CurrentContext))
	for i := range report.Entries {
		switch e := &report.Entries[i]; {
		case p.Contexts[e.Context] == nil:
			e.Status = Added
		case p.changed(clusters, e.Cluster) || p.changed(contexts, e.Context) || p.changed(users, e.User):
			e.Status = Changed
		default:
			e.Status = Unchanged
		}
	}
	return nil
}
