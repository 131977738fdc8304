package setup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig/yamledit"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// What a revert needs is kept in an extension of the converted user. There it is
// written in the same step as the conversion, moves with the user, and survives
// other tools rewriting the file. Every later version must read this one:
//
//	extensions:
//	- name: kube-cloud-auth/revert
//	  extension:
//	    version: 1
//	    check: "sha256:..."                  # see originals.check
//	    checkEnv: "sha256:..."               # optional; see originals.checkEnv
//	    original:                            # see originals
//	      exec.command: "      command: aws"
//	      exec.installHint: ""
const (
	recordName    = "kube-cloud-auth/revert"
	recordVersion = yamledit.Number("1")

	execPrefix      = "exec."
	authProviderKey = "auth-provider"
	extensionsKey   = "extensions"
)

// originals holds the exact text of each field that a conversion replaced, and ""
// for one that it added. Its keys are "exec.FIELD", "auth-provider", and
// "extensions" if that had no items.
type originals map[string]string

// save keeps the oldest text of a field that is replaced more than once.
func (o originals) save(key string, old *yamledit.Node) (err error) {
	_, have := o[key]
	if _, wholeExec := o[authProviderKey]; o == nil || have || (wholeExec && key != extensionsKey) {
		return nil
	}
	if o[key] = ""; old != nil {
		o[key], err = old.Fragment()
	}
	return err
}

// check digests the settings that a revert would overwrite, to tell whether they
// have been edited since. It leaves out the command, since binaries move.
func (o originals) check(exec *clientcmdapi.ExecConfig) string {
	parts := slices.Clone(exec.Args)
	if _, ok := o[execPrefix+"apiVersion"]; ok {
		parts = append(parts, exec.APIVersion)
	}
	if _, ok := o[execPrefix+"interactiveMode"]; ok {
		parts = append(parts, string(exec.InteractiveMode))
	}
	if _, ok := o[authProviderKey]; ok {
		parts = append(parts, execentry.Env(nil, exec)...)
	}
	return digest(parts)
}

// checkEnv is check for an env that add has replaced, and else "". It is a field
// of its own, so that a release which ignores it can still read the record.
func (o originals) checkEnv(exec *clientcmdapi.ExecConfig) string {
	if _, ok := o[execPrefix+"env"]; !ok {
		return ""
	}
	return digest(execentry.Env(nil, exec))
}

func digest(parts []string) string { return "sha256:" + token.NewKey(parts...).String()[:16] }

// isCurrent reports whether user's exec entry is still as its record describes it.
func (o originals) isCurrent(user userEntry) bool {
	body, exec := findExtension(user.node, recordName).Get("extension"), user.info.Exec
	return exec != nil && o.check(exec) == body.Text("check") && o.checkEnv(exec) == body.Text("checkEnv")
}

func (e userEdit) withRecord(user userEntry, saved originals, exec *clientcmdapi.ExecConfig) (userEdit, error) {
	if list := user.node.Get(extensionsKey); list != nil && len(list.Items()) == 0 {
		if err := saved.save(extensionsKey, list); err != nil {
			return userEdit{}, err
		}
	}
	var original yamledit.Map
	for _, key := range slices.Sorted(maps.Keys(saved)) {
		original = append(original, yamledit.Field{Key: key, Value: yamledit.Text(saved[key])})
	}
	record := yamledit.Map{
		text("name", recordName),
		{Key: "extension", Value: yamledit.Map{
			{Key: "version", Value: recordVersion},
			text("check", saved.check(exec)),
			text("checkEnv", saved.checkEnv(exec)),
			{Key: "original", Value: original},
		}},
	}
	if stale := findExtension(user.node, recordName); stale != nil {
		e.changes = append(e.changes, stale.Replace(yamledit.Field{Value: record}))
	} else {
		e.changes = append(e.changes, user.node.Append(extensionsKey, record)...)
	}
	return e, nil
}

func findExtension(owner *yamledit.Node, name string) *yamledit.Node {
	for _, item := range owner.Get(extensionsKey).Items() {
		if item.Text("name") == name {
			return item
		}
	}
	return nil
}

var errDamagedRecord = errors.New("its record of the conversion is damaged")

func readRecord(user userEntry) (originals, error) {
	body := findExtension(user.node, recordName).Get("extension")
	if version, ok := body.Get("version").Value().(yamledit.Number); ok && version != recordVersion {
		return nil, fmt.Errorf("its record of the conversion has version %s, which needs a newer kube-cloud-auth", version)
	}
	fields, _ := body.Get("original").Value().(yamledit.Map)
	saved := originals{}
	for _, field := range fields {
		fragment, ok := field.Value.(yamledit.Text)
		if !ok {
			return nil, errDamagedRecord
		}
		saved[field.Key] = string(fragment)
	}
	if len(saved) == 0 {
		return nil, errDamagedRecord
	}
	return saved, nil
}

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
		case edit.merged && runsUs(old) && !earlier.isCurrent(user):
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

// Revert undoes [Convert], or an edit of another plugin's user, and keeps every edit
// that was made by hand since. Unless restoreIdentity is set, it leaves alone a user
// whose contexts would sign in differently.
func Revert(ctx context.Context, e kubeconfig.Editor, only []string, restoreIdentity bool) (Conversion, error) {
	trial, changes := e, map[string]IdentityChange{}
	if trial.DryRun = true; !restoreIdentity {
		report, err := editUsers(ctx, trial, only, true, revertUser, nil)
		if err != nil {
			return report, err
		}
		for _, change := range report.IdentityChanges {
			changes[change.user] = change
		}
	}
	return editUsers(ctx, e, only, restoreIdentity, func(user userEntry) (userEdit, error) {
		if change, ok := changes[user.name]; ok {
			return userEdit{}, token.ErrConfig.Errorf("the context %q would sign in with %s, in place of %s", change.Context, change.After, change.Before).
				WithRemedy("if you want that, add --restore-identity")
		}
		return revertUser(user)
	}, removeUnusedTunnels)
}

// removeUnusedTunnels removes the proxy-url of a cluster whose tunnel no user will
// start once the report's users are reverted.
func removeUnusedTunnels(files []*kubeconfig.File, report Conversion) error {
	p, reverted := newPlan(files, nil), map[string]bool{}
	for _, user := range report.Changed {
		// An entry that was ours before keeps its flags.
		reverted[user.User] = user.File == p.user(user.User).LocationOfOrigin &&
			slices.ContainsFunc(user.Diff, func(d Difference) bool { return d.Field == execPrefix+"command" || d.Field == authProviderKey })
	}
	for _, cluster := range slices.Sorted(maps.Keys(p.byCluster)) {
		if p.isTunnelled(cluster) && !slices.ContainsFunc(p.byCluster[cluster], func(ref contextRef) bool { return ref.isTunnelled() && !reverted[ref.user] }) {
			p.add(itemEdit{itemName: itemName{clusters, cluster}, fields: yamledit.Map{{Key: "proxy-url"}}})
		}
	}
	return p.apply()
}

func revertUser(user userEntry) (userEdit, error) {
	if _, converted := user.info.Extensions[recordName]; !converted {
		return userEdit{}, nil
	}
	record := findExtension(user.node, recordName)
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
