package setup

import (
	"cmp"
	"context"
	"slices"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig/yamledit"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
)

// A section is one of a kubeconfig's three lists, named by the key of its items.
type section string

const (
	clusters section = "cluster"
	contexts section = "context"
	users    section = "user"
)

func (s section) list() string { return string(s) + "s" }

func (s section) item(name string, fields yamledit.Map) yamledit.Map {
	return yamledit.Map{text("name", name), {Key: string(s), Value: fields}}
}

// origin returns the file that defines name, or "".
func (s section) origin(config *clientcmdapi.Config, name string) string {
	switch s {
	case clusters:
		return orZero(config.Clusters[name]).LocationOfOrigin
	case contexts:
		return orZero(config.Contexts[name]).LocationOfOrigin
	}
	return orZero(config.AuthInfos[name]).LocationOfOrigin
}

// A plan collects changes to the clusters, contexts and users of a list of files.
type plan struct {
	existing
	files   []*kubeconfig.File
	memo    *safefile.Memo
	edits   []*itemEdit
	byName  map[itemName]*itemEdit
	current string // the context to switch to
}

type itemName struct {
	section section
	name    string
}

// An itemEdit adds, updates or removes one cluster, context or user.
type itemEdit struct {
	itemName
	cluster string                   // a new item goes into the file of this cluster
	fields  yamledit.Map             // nil to remove the item. For a user, those of its exec entry
	exec    *clientcmdapi.ExecConfig // for a user, its exec entry with those fields
	as      yamledit.Map             // for a user, any fields beside its exec entry
	marker  *marker                  // for a context, nil to leave it as it is
	merged  bool                     // for a user, the rest of its settings stay
	changed bool                     // set by apply
}

func newPlan(files []*kubeconfig.File, shell environ.Env) *plan {
	return &plan{existing: indexContexts(kubeconfig.Merge(files), shell), files: files, memo: new(safefile.Memo), byName: map[itemName]*itemEdit{}}
}

// add keeps the first edit of an item that several contexts share.
func (p *plan) add(edit itemEdit) {
	if p.byName[edit.itemName] == nil {
		p.edits, p.byName[edit.itemName] = append(p.edits, &edit), &edit
	}
}

func (p *plan) changed(s section, name string) bool {
	return orZero(p.byName[itemName{s, name}]).changed
}

func (p *plan) removesContext(name string) bool {
	edit := p.byName[itemName{contexts, name}]
	return edit != nil && edit.fields == nil
}

// hidesCurrentContext reports whether a later file's current context would take the
// place of one that is removed. The name then stays, so that kubectl fails and does
// not act on another cluster.
func (p *plan) hidesCurrentContext() bool {
	return p.removesContext(p.CurrentContext) && slices.ContainsFunc(p.files, func(f *kubeconfig.File) bool {
		return f.Config.CurrentContext != "" && !p.removesContext(f.Config.CurrentContext)
	})
}

// apply makes each edit in the file that holds the item. A new item goes beside
// its cluster, or else into the first file.
func (p *plan) apply() error {
	first := p.files[0]
	if first.IsEmpty() && slices.ContainsFunc(p.edits, func(edit *itemEdit) bool { return edit.fields != nil }) {
		if err := mergeFields(first, header()); err != nil {
			return err
		}
	}
	for _, f := range p.files {
		for _, s := range []section{clusters, contexts, users} {
			edits := slices.DeleteFunc(slices.Clone(p.edits), func(edit *itemEdit) bool {
				return edit.section != s || f.Path != cmp.Or(s.origin(p.Config, edit.name), clusters.origin(p.Config, edit.cluster), first.Path)
			})
			if len(edits) == 0 {
				continue
			}
			if err := change(f, func(root *yamledit.Node) ([]yamledit.Change, error) { return p.changeList(root, s, edits) }); err != nil {
				return err
			}
		}
		if p.removesContext(f.Config.CurrentContext) && !p.hidesCurrentContext() {
			if err := mergeFields(f, yamledit.Map{{Key: "current-context", Value: yamledit.Text("")}}); err != nil {
				return err
			}
		}
	}
	if p.current != "" && p.current != p.CurrentContext {
		return mergeFields(first, yamledit.Map{text("current-context", p.current)})
	}
	return nil
}

func (p *plan) changeList(root *yamledit.Node, s section, edits []*itemEdit) ([]yamledit.Change, error) {
	nodes := map[string]*yamledit.Node{}
	for _, node := range root.Get(s.list()).Items() {
		nodes[node.Text("name")] = node
	}
	var changes []yamledit.Change
	var added []yamledit.Value
	removed := 0
	for _, edit := range edits {
		before := len(changes) + len(added)
		switch node := nodes[edit.name]; {
		case s.origin(p.Config, edit.name) == "":
			if edit.marker != nil && edit.marker.Team != "" {
				edit.fields = append(edit.fields, yamledit.Field{Key: extensionsKey, Value: yamledit.List{edit.marker.extension()}})
			}
			added = append(added, edit.item())
		case node == nil:
			return nil, errAliased
		case edit.fields == nil:
			changes, removed = append(changes, node.Remove()), removed+1
		case s == users && needsRecord(p.AuthInfos[edit.name]):
			update, err := replacePlugin(userEntry{edit.name, p.AuthInfos[edit.name], node.Get("user")}, *edit)
			if err != nil {
				return nil, err
			}
			changes = append(changes, update.changes...)
		default:
			if changes = append(changes, node.Merge(edit.item())...); edit.marker != nil {
				changes = append(changes, edit.marker.write(node.Get("context"))...)
			}
		}
		edit.changed = len(changes)+len(added) > before
	}
	if removed == len(nodes) && len(added) == 0 {
		// A block list with no items would be read as null.
		return root.Merge(yamledit.Map{{Key: s.list(), Value: yamledit.List{}}}), nil
	}
	return append(changes, root.Append(s.list(), added...)...), nil
}

func (edit itemEdit) item() yamledit.Map {
	if edit.section == users {
		return users.item(edit.name, append(yamledit.Map{{Key: "exec", Value: edit.fields}, {Key: authProviderKey}}, edit.as...))
	}
	return edit.section.item(edit.name, edit.fields)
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

// A Removal reports what [Remove] did.
type Removal struct {
	Result
	Contexts []string `json:"contexts"`
	Clusters []string `json:"clusters"`
	Users    []string `json:"users"`
	// KeptUsers are no longer used, but hold credentials that may have no other copy.
	KeptUsers []string `json:"keptUsers"`
	// WasCurrent says that there is no current context now, because it was removed.
	WasCurrent bool `json:"wasCurrent"`
}

// Remove removes the named contexts, with the clusters and users that no other
// context needs. If one of them does not exist, it removes nothing.
func Remove(ctx context.Context, e kubeconfig.Editor, names []string) (Removal, error) {
	var report Removal
	result, err := edit(ctx, e, func(string) bool { return false }, func(files []*kubeconfig.File) error {
		p := newPlan(files, e.Env)
		for _, name := range names {
			if p.Contexts[name] == nil {
				return errNoContext(name)
			}
		}
		report = p.remove(slices.Compact(slices.Sorted(slices.Values(names))), nil)
		return p.apply()
	})
	report.Result = result
	return report, err
}

// remove plans a removal, beside the entries that are being added.
func (p *plan) remove(names []string, adding []Entry) Removal {
	report := Removal{Contexts: names, Clusters: []string{}, Users: []string{}, KeptUsers: []string{}}
	for _, name := range names {
		p.add(itemEdit{itemName: itemName{contexts, name}})
	}
	report.WasCurrent = p.removesContext(p.CurrentContext)

	needed := map[itemName]bool{}
	for _, e := range adding {
		needed[itemName{clusters, e.Cluster}], needed[itemName{users, e.User}] = true, true
	}
	for _, f := range p.files {
		for name, context := range f.Config.Contexts {
			// A context that is hidden by one in an earlier file stays.
			if !p.removesContext(name) || context != p.Contexts[name] {
				needed[itemName{clusters, context.Cluster}], needed[itemName{users, context.AuthInfo}] = true, true
			}
		}
	}
	for _, name := range names {
		context := p.Contexts[name]
		cluster, user := itemName{clusters, context.Cluster}, itemName{users, context.AuthInfo}
		if !needed[cluster] && p.Clusters[cluster.name] != nil {
			p.add(itemEdit{itemName: cluster})
			report.Clusters = append(report.Clusters, cluster.name)
		}
		switch info := p.AuthInfos[user.name]; {
		case needed[user] || info == nil:
		case holdsSecret(info):
			report.KeptUsers = append(report.KeptUsers, user.name)
		default:
			p.add(itemEdit{itemName: user})
			report.Users = append(report.Users, user.name)
		}
		needed[cluster], needed[user] = true, true // report each once
	}
	return report
}
