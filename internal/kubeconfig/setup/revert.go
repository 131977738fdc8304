package setup

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig/yamledit"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// Revert undoes [Convert], or an [Add] over another plugin's user, and keeps
// every edit that was made since.
func Revert(ctx context.Context, e kubeconfig.Editor, only []string) (Conversion, error) {
	return editUsers(ctx, e, only, revertUser, removeUnusedTunnels)
}

// removeUnusedTunnels removes the proxy-url of a cluster whose tunnel no user will
// start once the report's users are reverted.
func removeUnusedTunnels(files []*kubeconfig.File, report Conversion) error {
	p, reverted := newPlan(files), map[string]bool{}
	for _, user := range report.Changed {
		// An entry that was ours before keeps its flags.
		reverted[user.User] = user.File == p.user(user.User).LocationOfOrigin &&
			slices.ContainsFunc(user.Diff, func(d Difference) bool { return d.Field == execPrefix+"command" || d.Field == authProviderKey })
	}
	for _, cluster := range slices.Sorted(maps.Keys(p.byCluster)) {
		_, tunnelled := p.tunnelOf(cluster)
		if tunnelled && !slices.ContainsFunc(p.byCluster[cluster], func(ref contextRef) bool { return ref.isTunnelled() && !reverted[ref.user] }) {
			p.add(itemEdit{itemName: itemName{clusters, cluster}, fields: yamledit.Map{{Key: "proxy-url"}}})
		}
	}
	return p.apply()
}

func revertUser(user userEntry) (userEdit, error) {
	if _, converted := user.info.Extensions[recordName]; !converted {
		return userEdit{}, nil
	}
	record := findRecord(user)
	if record == nil || (user.info.Exec != nil && user.node.Get("exec") == nil) {
		return userEdit{}, errAliased
	}
	saved, err := readRecord(user)
	if err != nil {
		return userEdit{}, err
	}
	if !saved.isCurrent(user) {
		return userEdit{}, token.ErrConfig.Errorf("its exec entry was edited after the conversion, and a revert would lose that").
			WithRemedy("undo that edit, or restore the entry by hand from its extension %s", recordName)
	}

	var edit userEdit
	for _, key := range slices.Sorted(maps.Keys(saved)) {
		switch field, inExec := strings.CutPrefix(key, execPrefix); {
		case inExec:
			err = edit.restore(user.node.Get("exec"), field, key, saved[key])
		case key == authProviderKey:
			edit.add(differ("exec", execFields(user.info.Exec), nil))
			err = edit.restore(user.node, "exec", key, saved[key])
		case key != extensionsKey:
			err = errDamagedRecord
		}
		if err != nil {
			return userEdit{}, err
		}
	}
	removal, err := removeRecord(user, record, saved[extensionsKey])
	edit.changes = append(edit.changes, removal)
	return edit, err
}

// restore puts the fragment that was saved as name in the place of key.
func (e *userEdit) restore(in *yamledit.Node, key, name, fragment string) error {
	now := in.Get(key)
	if fragment == "" {
		if now != nil {
			e.add(differ(name, now.Value(), nil), now.Remove())
		}
		return nil
	}
	field, err := yamledit.ParseFragment(fragment)
	if err != nil || field.Key != strings.TrimPrefix(name, execPrefix) {
		return errDamagedRecord
	}
	e.add(differ(name, in.Get(field.Key).Value(), field.Value), in.Restore(key, field, fragment))
	return nil
}

func removeRecord(user userEntry, record *yamledit.Node, emptyList string) (yamledit.Change, error) {
	list := user.node.Get(extensionsKey)
	switch {
	case len(list.Items()) > 1:
		return record.Remove(), nil
	case emptyList == "":
		return list.Remove(), nil
	}
	field, err := yamledit.ParseFragment(emptyList)
	if err != nil || field.Key != extensionsKey {
		return yamledit.Change{}, errDamagedRecord
	}
	return user.node.Restore(extensionsKey, field, emptyList), nil
}
