// Package setup adds clusters to a kubeconfig, converts other plugins' entries and
// reverts them, and prints the same entries as Terraform provider blocks.
package setup

import (
	"context"
	"slices"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig/yamledit"
)

// An Addition reports what [Add] did.
type Addition struct {
	Entries        []Entry // with their ports
	CurrentContext string  // empty if it was left alone
	Files          []kubeconfig.Written
}

// Add writes the entries. One that exists is updated in the file that holds it,
// and keeps the fields that are not ours to set. New ones go beside their
// cluster, or else into the first file. If makeCurrent is set, the first entry
// becomes the current context.
func Add(ctx context.Context, e kubeconfig.Editor, entries []Entry, makeCurrent bool, choose PortChooser) (Addition, error) {
	var report Addition
	written, err := e.Edit(ctx, func(files []*kubeconfig.File) error {
		existing := indexContexts(kubeconfig.Merge(files))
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
			if err := addToFile(f, complete, existing.Config, i == 0); err != nil {
				return err
			}
		}
		return nil
	})
	report.Files = written
	return report, err
}

// addToFile plans the part of an addition that belongs in f.
func addToFile(f *kubeconfig.File, addition Addition, existing *clientcmdapi.Config, isFirst bool) error {
	if isFirst && f.IsEmpty() {
		if err := mergeFields(f, header()); err != nil {
			return err
		}
	}
	for _, s := range sections() {
		var updated, added []Entry
		for _, e := range addition.Entries {
			origin, home := s.origin(existing, s.name(e)), orZero(existing.Clusters[e.Cluster]).LocationOfOrigin
			switch {
			case origin == f.Path:
				updated = append(updated, e)
			case origin == "" && (home == f.Path || (home == "" && isFirst)):
				added = append(added, e)
			}
		}
		if err := addToSection(f, s, updated, added); err != nil {
			return err
		}
	}
	if isFirst && addition.CurrentContext != "" && addition.CurrentContext != existing.CurrentContext {
		return mergeFields(f, yamledit.Map{text("current-context", addition.CurrentContext)})
	}
	return nil
}

func addToSection(f *kubeconfig.File, s section, updated, added []Entry) error {
	if len(updated)+len(added) == 0 {
		return nil
	}
	return change(f, func(root *yamledit.Node) ([]yamledit.Change, error) {
		byName := map[string]*yamledit.Node{}
		for _, item := range root.Get(s.list).Items() {
			byName[item.Text("name")] = item
		}
		var changes []yamledit.Change
		for _, e := range updated {
			item := byName[s.name(e)]
			if item == nil {
				return nil, errAliased
			}
			changes = append(changes, item.Merge(s.item(e))...)
		}
		var items []yamledit.Value
		for _, e := range added {
			items = append(items, s.item(e))
		}
		return append(changes, root.Append(s.list, items...)...), nil
	})
}

func mergeFields(f *kubeconfig.File, fields yamledit.Map) error {
	return change(f, func(root *yamledit.Node) ([]yamledit.Change, error) { return root.Merge(fields), nil })
}

// change applies to f the changes that plan returns.
func change(f *kubeconfig.File, plan func(root *yamledit.Node) ([]yamledit.Change, error)) error {
	doc, err := f.Document()
	if err != nil {
		return err
	}
	changes, err := plan(doc.Root())
	if err == nil {
		err = doc.Apply(changes...)
	}
	if err != nil {
		return f.CannotEdit(err)
	}
	return nil
}
