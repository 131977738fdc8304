package kubeconfig

import (
	"context"
	"slices"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig/yamledit"
)

// An Addition reports what [Editor.Add] did.
type Addition struct {
	Entries        []Entry // with their ports
	CurrentContext string  // empty if it was left alone
	Files          []Written
}

// Add writes the entries. One that exists is updated in the file that holds it,
// and keeps the fields that are not ours to set. New ones go beside their
// cluster, or else into the first file. If makeCurrent is set, the first entry
// becomes the current context.
func (e Editor) Add(ctx context.Context, entries []Entry, makeCurrent bool, choose PortChooser) (Addition, error) {
	var report Addition
	written, err := e.edit(ctx, func(files []*file) error {
		existing := survey(merged(files))
		report = Addition{Entries: slices.Clone(entries)}
		if makeCurrent {
			report.CurrentContext = entries[0].Context
		}
		if err := existing.reconcile(report.Entries, choose); err != nil {
			return err
		}
		complete := report
		complete.Entries = existing.withOwnSettings(report.Entries)
		for i, f := range files {
			if err := f.add(complete, existing.Config, i == 0); err != nil {
				return err
			}
		}
		return nil
	})
	report.Files = written
	return report, err
}

// add plans f's share of an addition.
func (f *file) add(addition Addition, existing *clientcmdapi.Config, isFirst bool) error {
	if isFirst && len(f.before) == 0 {
		if err := f.merge(header()); err != nil {
			return err
		}
	}
	for _, s := range sections() {
		var updated, added []Entry
		for _, e := range addition.Entries {
			origin, home := s.origin(existing, s.name(e)), orZero(existing.Clusters[e.Cluster]).LocationOfOrigin
			switch {
			case origin == f.path:
				updated = append(updated, e)
			case origin == "" && (home == f.path || (home == "" && isFirst)):
				added = append(added, e)
			}
		}
		if err := f.addToSection(s, updated, added); err != nil {
			return err
		}
	}
	if isFirst && addition.CurrentContext != "" && addition.CurrentContext != existing.CurrentContext {
		return f.merge(yamledit.Map{text("current-context", addition.CurrentContext)})
	}
	return nil
}

func (f *file) addToSection(s section, updated, added []Entry) error {
	if len(updated)+len(added) == 0 {
		return nil
	}
	root, err := f.root()
	if err != nil {
		return err
	}
	byName := map[string]*yamledit.Node{}
	for _, item := range root.Get(s.list).Items() {
		byName[item.Text("name")] = item
	}

	var changes []yamledit.Change
	for _, e := range updated {
		item := byName[s.name(e)]
		if item == nil {
			return f.cannotEdit(errAliased)
		}
		changes = append(changes, item.Merge(s.item(e))...)
	}
	var items []yamledit.Value
	for _, e := range added {
		items = append(items, s.item(e))
	}
	return f.apply(append(changes, root.Append(s.list, items...)...))
}

func (f *file) merge(fields yamledit.Map) error {
	root, err := f.root()
	if err != nil {
		return err
	}
	return f.apply(root.Merge(fields))
}

func (f *file) apply(changes []yamledit.Change) error {
	if err := f.doc.Apply(changes...); err != nil {
		return f.cannotEdit(err)
	}
	return nil
}
