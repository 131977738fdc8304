package setup

import (
	"cmp"
	"context"
	"slices"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/entry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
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

// A plan collects changes to the clusters, contexts and users of a list of files.
type plan struct {
	*clientcmdapi.Config                      // before the changes
	after                *clientcmdapi.Config // once they are made
	byCluster, byUser    map[string][]contextRef

	files []*kubeconfig.File
	opts  cloud.Options // the shell and its files

	edits   []*itemEdit
	byName  map[itemName]*itemEdit
	current string // the context to switch to
	err     error  // the first reason to write nothing

	// The user has asked that these contexts, or any, sign in differently.
	newIdentity map[string]bool
	anyIdentity bool
}

// A contextRef is a context, with the cluster and user that it names.
type contextRef struct {
	context, cluster, user string
	tunnel                 execentry.Tunnel
}

func (ref contextRef) isTunnelled() bool { return ref.tunnel.Bastion != "" }

type itemName struct {
	section section
	name    string
}

// An itemEdit adds, updates or removes one cluster, context or user.
type itemEdit struct {
	itemName
	fields yamledit.Map // nil to remove the item
	entry  Entry        // that the item is part of, if any
}

func newPlan(config *clientcmdapi.Config, files []*kubeconfig.File, shell environ.Env) *plan {
	p := &plan{
		Config:      config,
		byCluster:   map[string][]contextRef{},
		byUser:      map[string][]contextRef{},
		files:       files,
		opts:        cloud.Options{Env: shell, Files: new(safefile.Memo)},
		byName:      map[itemName]*itemEdit{},
		newIdentity: map[string]bool{},
	}
	for _, name := range sortedKeys(p.Contexts) {
		ref := contextRef{context: name, cluster: p.Contexts[name].Cluster, user: p.Contexts[name].AuthInfo}
		if exec := p.user(ref.user).Exec; exec != nil && p.cluster(ref.cluster).ProxyURL != "" {
			// Whatever the binary is called, --bastion is ours.
			exec = entry.PluginOf(exec).Exec
			if inv, err := entry.Parse(execentry.Self, exec.Args, execentry.Env(nil, exec)); err == nil {
				ref.tunnel = inv.Common.Tunnel
			}
		}
		p.byCluster[ref.cluster] = append(p.byCluster[ref.cluster], ref)
		p.byUser[ref.user] = append(p.byUser[ref.user], ref)
	}
	return p
}

// fail records err, unless it is nil or there is an earlier one.
func (p *plan) fail(err error) { p.err = cmp.Or(p.err, err) }

// These return an empty item for one that is not defined.

func (p *plan) cluster(name string) *clientcmdapi.Cluster { return orZero(p.Clusters[name]) }
func (p *plan) context(name string) *clientcmdapi.Context { return orZero(p.Contexts[name]) }
func (p *plan) user(name string) *clientcmdapi.AuthInfo   { return orZero(p.AuthInfos[name]) }

// origin returns the file that defines an item, or "".
func (p *plan) origin(s section, name string) string {
	switch s {
	case clusters:
		return p.cluster(name).LocationOfOrigin
	case contexts:
		return p.context(name).LocationOfOrigin
	}
	return p.user(name).LocationOfOrigin
}

// set keeps the first edit of an item that several contexts share.
func (p *plan) set(s section, name string, fields yamledit.Map, e Entry) {
	edit := &itemEdit{itemName: itemName{s, name}, fields: fields, entry: e}
	if p.byName[edit.itemName] == nil {
		p.byName[edit.itemName] = edit
		p.edits = append(p.edits, edit)
	}
}

func (p *plan) removesContext(name string) bool {
	edit := p.byName[itemName{contexts, name}]
	return edit != nil && edit.fields == nil
}

// currentContextOf returns what a file's current-context becomes.
func (p *plan) currentContextOf(f *kubeconfig.File) string {
	// If a later file's current context would take the place of one that is removed, the
	// name stays, so that kubectl fails and does not act on another cluster.
	keepsItsOwn := func(f *kubeconfig.File) bool {
		return f.Config.CurrentContext != "" && !p.removesContext(f.Config.CurrentContext)
	}
	hidesAnother := p.removesContext(p.CurrentContext) && slices.ContainsFunc(p.files, keepsItsOwn)
	switch {
	case f == p.files[0] && p.current != "" && p.current != p.CurrentContext:
		return p.current
	case keepsItsOwn(f) || hidesAnother:
		return f.Config.CurrentContext
	}
	return ""
}

// apply makes each edit in the file that holds the item. A new item goes beside
// its cluster, or else into the first file.
func (p *plan) apply() error {
	for _, f := range p.files {
		edits := map[section][]*itemEdit{}
		for _, edit := range p.edits {
			if f.Path == cmp.Or(p.origin(edit.section, edit.name), p.origin(clusters, edit.entry.Cluster), p.files[0].Path) {
				edits[edit.section] = append(edits[edit.section], edit)
			}
		}
		current := p.currentContextOf(f)
		if len(edits) == 0 && current == f.Config.CurrentContext {
			continue
		}
		doc, err := f.Document()
		if err != nil {
			return err
		}
		var changes []yamledit.Change
		if f.IsEmpty() {
			changes = doc.Root().Merge(header())
		}
		for _, s := range []section{clusters, contexts, users} {
			more, err := p.changeList(doc.Root(), s, edits[s])
			if err != nil {
				return f.CannotEdit(err)
			}
			changes = append(changes, more...)
		}
		if current != f.Config.CurrentContext {
			changes = append(changes, doc.Root().Merge(yamledit.Map{field("current-context", yamledit.Text(current))})...)
		}
		if err := doc.Apply(changes...); err != nil {
			return f.CannotEdit(err)
		}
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
		switch node, e := nodes[edit.name], edit.entry; {
		case p.origin(s, edit.name) == "":
			added = append(added, edit.item())
		case node == nil:
			return nil, errAliased
		case edit.fields == nil:
			changes = append(changes, node.Remove())
			removed++
		case s == users && needsRecord(p.AuthInfos[edit.name]):
			user := userEdit{name: edit.name, info: p.AuthInfos[edit.name], node: node.Get("user")}
			if err := user.replacePlugin(e); err != nil {
				return nil, err
			}
			changes = append(changes, user.changes...)
		default:
			changes = append(changes, node.Merge(edit.item())...)
			if s == contexts && (e.replace || e.marker.Team != "") {
				changes = append(changes, e.marker.write(node.Get("context"))...)
			}
		}
	}
	if removed > 0 && removed == len(nodes) && len(added) == 0 {
		// A block list with no items would be read as null.
		return root.Merge(yamledit.Map{field(s.list(), yamledit.List{})}), nil
	}
	return append(changes, root.Append(s.list(), added...)...), nil
}

func (edit *itemEdit) item() yamledit.Map {
	return yamledit.Map{text("name", edit.name), field(string(edit.section), edit.fields)}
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
func Remove(ctx context.Context, e kubeconfig.Editor, names []string) (report Removal, err error) {
	_, err = report.edit(ctx, e, func(p *plan) { report = p.remove(p.existing(names), nil) })
	return report, err
}

// existing returns the names of contexts in order, each once.
func (p *plan) existing(names []string) []string {
	for _, name := range names {
		if p.Contexts[name] == nil {
			p.fail(errNoContext(name))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// remove plans a removal, beside the entries that are being added.
func (p *plan) remove(names []string, adding []Entry) Removal {
	for _, name := range names {
		p.set(contexts, name, nil, Entry{})
	}
	hasCluster, hasUser := map[string]bool{}, map[string]bool{}
	need := func(cluster, user string) { hasCluster[cluster], hasUser[user] = true, true }
	moves := map[string]bool{} // a context that moves to another cluster leaves the old one unused too
	for _, e := range adding {
		need(e.Cluster, e.User)
		if old := p.Contexts[e.Context]; old != nil && old.Cluster != e.Cluster {
			moves[e.Context], hasUser[old.AuthInfo] = true, true
		}
	}
	for _, f := range p.files {
		for name, context := range f.Config.Contexts {
			// A context that is hidden by one in an earlier file stays.
			if !p.removesContext(name) && !moves[name] || context != p.Contexts[name] {
				need(context.Cluster, context.AuthInfo)
			}
		}
	}

	r := Removal{Contexts: names, Clusters: []string{}, Users: []string{}, KeptUsers: []string{}, WasCurrent: p.removesContext(p.CurrentContext)}
	for _, name := range slices.Concat(names, sortedKeys(moves)) {
		cluster, user := p.context(name).Cluster, p.context(name).AuthInfo
		if !hasCluster[cluster] && p.Clusters[cluster] != nil {
			p.set(clusters, cluster, nil, Entry{})
			r.Clusters = append(r.Clusters, cluster)
		}
		switch info := p.AuthInfos[user]; {
		case hasUser[user] || info == nil:
		case holdsSecret(info):
			r.KeptUsers = append(r.KeptUsers, user)
		default:
			p.set(users, user, nil, Entry{})
			r.Users = append(r.Users, user)
		}
		need(cluster, user) // report each once
	}
	return r
}
