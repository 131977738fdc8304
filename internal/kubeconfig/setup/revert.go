package setup

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig/yamledit"
)

// Revert undoes [Convert], and keeps every edit that was made since.
func Revert(ctx context.Context, e kubeconfig.Editor, only []string) (Conversion, error) {
	return editUsers(ctx, e, only, revertUser)
}

func revertUser(user userEntry) (userEdit, error) {
	if _, converted := user.info.Extensions[recordName]; !converted {
		return userEdit{}, nil
	}
	record := findRecord(user)
	if record == nil || (user.info.Exec != nil && user.node.Get("exec") == nil) {
		return userEdit{}, errAliased
	}
	saved, err := readRecord(record, user.info.Exec)
	if err != nil {
		return userEdit{}, err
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
