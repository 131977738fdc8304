package setup

import (
	"errors"
	"slices"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig/yamledit"
)

// rewriteExec writes those fields of exec, and any that it has to repair. The rest
// stay as they are written. It adds the old text to saved, which is nil to keep
// the record as it is.
func rewriteExec(user userEntry, exec clientcmdapi.ExecConfig, fields yamledit.Map, saved originals) (userEdit, error) {
	if fields = append(fields, repairExec(&exec)...); len(fields) == 0 {
		return userEdit{}, nil
	}
	if err := validateExec(user.name, &exec); err != nil {
		return userEdit{}, err
	}
	node := user.node.Get("exec")
	if node == nil {
		return userEdit{}, errAliased
	}

	var edit userEdit
	for _, field := range fields {
		old := node.Get(field.Key)
		changes := node.Merge(yamledit.Map{field})
		if len(changes) == 0 {
			continue
		}
		if err := saved.save(execPrefix+field.Key, old); err != nil {
			return userEdit{}, err
		}
		edit.add(differ(execPrefix+field.Key, old.Value(), field.Value), changes...)
	}
	if saved == nil || len(edit.changes) == 0 {
		return edit, nil
	}
	return edit.withRecord(user, saved, &exec)
}

func replaceAuthProvider(user userEntry, exec *clientcmdapi.ExecConfig) (userEdit, error) {
	old := user.node.Get(authProviderKey)
	if old == nil {
		return userEdit{}, errAliased
	}
	if user.node.Get("exec") != nil {
		return userEdit{}, errors.New("it has an empty exec beside its auth-provider; remove that first")
	}
	saved := originals{}
	if err := saved.save(authProviderKey, old); err != nil {
		return userEdit{}, err
	}
	var edit userEdit
	edit.add(differ(authProviderKey, old.Value(), nil))
	edit.add(differ("exec", nil, execFields(exec)), old.Replace(yamledit.Field{Key: "exec", Value: execFields(exec)}))
	return edit.withRecord(user, saved, exec)
}

func (e *userEdit) add(diff Difference, changes ...yamledit.Change) {
	e.diff, e.changes = append(e.diff, diff), append(e.changes, changes...)
}

// needsRecord reports whether add has to keep a user's old text for a revert.
func needsRecord(user *clientcmdapi.AuthInfo) bool {
	if user.Exec == nil {
		return user.AuthProvider != nil
	}
	_, converted := user.Extensions[recordName]
	return user.AuthProvider == nil && (converted || !runsUs(user.Exec))
}

// replacePlugin is add's change to a user that [needsRecord].
func replacePlugin(user userEntry, edit itemEdit) (userEdit, error) {
	old, exec, fields := user.info.Exec, edit.exec, edit.fields
	if old == nil {
		return replaceAuthProvider(user, exec)
	}
	saved := originals{}
	if _, converted := user.info.Extensions[recordName]; converted {
		switch earlier, err := readRecord(user); {
		case edit.partial && runsUs(old) && !earlier.isCurrent(user):
			saved = nil // a new record would let a revert lose the user's edits
		case err != nil || runsUs(old) || earlier.isCurrent(user):
			saved = earlier // it has the entry from before this plugin
		}
	}
	// An env that is emptied keeps its place, so that a revert gives the same bytes.
	if i := slices.IndexFunc(fields, func(f yamledit.Field) bool { return f.Key == "env" }); i >= 0 && len(exec.Env) == 0 {
		if fields = slices.Delete(slices.Clone(fields), i, i+1); len(old.Env) > 0 {
			fields = append(fields, yamledit.Field{Key: "env", Value: yamledit.List{}})
		}
	}
	return rewriteExec(user, *exec, fields, saved)
}
