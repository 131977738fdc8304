package setup

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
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

// A userEdit is one user, as client-go reads it and as it is written, and the changes to it.
type userEdit struct {
	name string
	info *clientcmdapi.AuthInfo
	node *yamledit.Node // the mapping under "user"; nil if it is written elsewhere

	changes  []yamledit.Change
	diff     []Difference
	uncached bool
}

// change plans the changes that give a field another value.
func (u *userEdit) change(key string, before, after yamledit.Value, changes ...yamledit.Change) {
	u.diff = append(u.diff, Difference{key, show(key, before), show(key, after)})
	u.changes = append(u.changes, changes...)
}

// extension returns an item of an extensions list. Both of our formats are in version 1.
func extension(name string, fields ...yamledit.Field) yamledit.Map {
	body := append(yamledit.Map{field("version", yamledit.Number("1"))}, fields...)
	return yamledit.Map{text("name", name), field("extension", body)}
}

func findExtension(owner *yamledit.Node, name string) *yamledit.Node {
	for _, item := range owner.Get(extensionsKey).Items() {
		if item.Text("name") == name {
			return item
		}
	}
	return nil
}

func hasRecord(user *clientcmdapi.AuthInfo) bool {
	_, ok := user.Extensions[recordName]
	return ok
}

var errDamagedRecord = errors.New("its record of the conversion is damaged")

func (u *userEdit) readRecord() (originals, error) {
	body := findExtension(u.node, recordName).Get("extension")
	if version, ok := body.Get("version").Value().(yamledit.Number); ok && version != recordVersion {
		return nil, fmt.Errorf("its record of the conversion has version %s, which needs a newer kube-cloud-auth", version)
	}
	fields, _ := body.Get("original").Value().(yamledit.Map)
	saved := originals{}
	for _, f := range fields {
		fragment, ok := f.Value.(yamledit.Text)
		if !ok {
			return nil, errDamagedRecord
		}
		saved[f.Key] = string(fragment)
	}
	if len(saved) == 0 {
		return nil, errDamagedRecord
	}
	return saved, nil
}

// isCurrent reports whether the exec entry is still as its record describes it.
func (u *userEdit) isCurrent(saved originals) bool {
	body, exec := findExtension(u.node, recordName).Get("extension"), u.info.Exec
	return saved != nil && exec != nil && saved.check(exec) == body.Text("check") && saved.checkEnv(exec) == body.Text("checkEnv")
}

// originals returns those that an edit adds to, or nil if it must leave the record as it is.
// Ours says that the user runs this plugin, and keepsEdits that its settings stay.
func (u *userEdit) originals(ours, keepsEdits bool) originals {
	earlier, _ := u.readRecord()
	switch {
	case u.isCurrent(earlier):
		return earlier
	case !ours || !hasRecord(u.info):
		return originals{}
	case keepsEdits:
		return nil // a new record would let a revert lose the user's edits
	}
	return earlier // it has the entry from before this plugin
}

// writeRecord adds to saved the text of the fields that are replaced, and nil for those that
// are new. It keeps the oldest text of a field that is replaced more than once.
func (u *userEdit) writeRecord(saved originals, replaced map[string]*yamledit.Node, exec *clientcmdapi.ExecConfig) (err error) {
	if list := u.node.Get(extensionsKey); list != nil && len(list.Items()) == 0 {
		replaced[extensionsKey] = list
	}
	_, wholeExec := saved[authProviderKey]
	for _, key := range sortedKeys(replaced) {
		if _, have := saved[key]; have || wholeExec && key != extensionsKey {
			continue
		}
		saved[key], err = replaced[key].Fragment()
		if err != nil {
			return err
		}
	}

	var original yamledit.Map
	for _, key := range sortedKeys(saved) {
		original = append(original, field(key, yamledit.Text(saved[key])))
	}
	record := extension(recordName, text("check", saved.check(exec)), text("checkEnv", saved.checkEnv(exec)), field("original", original))
	if stale := findExtension(u.node, recordName); stale != nil {
		u.changes = append(u.changes, stale.Replace(yamledit.Field{Value: record}))
	} else {
		u.changes = append(u.changes, u.node.Append(extensionsKey, record)...)
	}
	return nil
}

// rewriteExec writes those fields of exec, and any that it has to repair. The rest
// stay as they are written. It adds the old text to saved, which is nil to keep
// the record as it is.
func (u *userEdit) rewriteExec(exec *clientcmdapi.ExecConfig, fields yamledit.Map, saved originals) error {
	fields = append(fields, repairExec(exec)...)
	if len(fields) == 0 {
		return nil
	}
	if err := validateExec(u.name, exec); err != nil {
		return err
	}
	node := u.node.Get("exec")
	if node == nil {
		return errAliased
	}

	replaced := map[string]*yamledit.Node{}
	for _, f := range fields {
		if changes := node.Merge(yamledit.Map{f}); len(changes) > 0 {
			replaced[execPrefix+f.Key] = node.Get(f.Key)
			u.change(execPrefix+f.Key, node.Get(f.Key).Value(), f.Value, changes...)
		}
	}
	if saved == nil || len(replaced) == 0 {
		return nil
	}
	return u.writeRecord(saved, replaced, exec)
}

func (u *userEdit) replaceAuthProvider(exec *clientcmdapi.ExecConfig) error {
	old := u.node.Get(authProviderKey)
	if old == nil {
		return errAliased
	}
	if u.node.Get("exec") != nil {
		return errors.New("it has an empty exec beside its auth-provider; remove that first")
	}
	f := optional("exec", execFields(exec))
	u.change(authProviderKey, old.Value(), nil)
	u.change("exec", nil, f.Value, old.Replace(f))
	return u.writeRecord(originals{}, map[string]*yamledit.Node{authProviderKey: old}, exec)
}

// needsRecord reports whether add has to keep a user's old text for a revert.
func needsRecord(user *clientcmdapi.AuthInfo) bool {
	if user.Exec == nil {
		return user.AuthProvider != nil
	}
	return user.AuthProvider == nil && (hasRecord(user) || !runsUs(user.Exec))
}

// replacePlugin is add's change to a user that [needsRecord].
func (u *userEdit) replacePlugin(e Entry) error {
	old, exec := u.info.Exec, e.exec
	if old == nil {
		return u.replaceAuthProvider(exec)
	}
	fields := execFields(exec)
	if len(exec.Env) == 0 {
		// An env that is emptied keeps its place, so that a revert gives the same bytes.
		fields = slices.DeleteFunc(fields, func(f yamledit.Field) bool { return f.Key == "env" })
		if len(old.Env) > 0 {
			fields = append(fields, field("env", yamledit.List{}))
		}
	}
	return u.rewriteExec(exec, fields, u.originals(runsUs(old), e.old != nil))
}

func (u *userEdit) revert() error {
	if !hasRecord(u.info) {
		return nil
	}
	record, exec := findExtension(u.node, recordName), u.node.Get("exec")
	if record == nil || u.info.Exec != nil && exec == nil {
		return errAliased
	}
	saved, err := u.readRecord()
	if err != nil {
		return err
	}
	if !u.isCurrent(saved) {
		return token.ErrConfig.Errorf("its exec entry was edited after the conversion, and a revert would lose that").
			WithRemedy("undo that edit, or restore the entry by hand from its extension %s", recordName)
	}

	list := u.node.Get(extensionsKey)
	removal := list.Remove()
	for _, name := range sortedKeys(saved) {
		fragment := saved[name]
		key, inExec := strings.CutPrefix(name, execPrefix)
		f, err := yamledit.ParseFragment(fragment)
		switch now := exec.Get(key); {
		case inExec && fragment == "":
			if now != nil {
				u.change(name, now.Value(), nil, now.Remove())
			}
		case err != nil || f.Key != key:
			return errDamagedRecord
		case inExec:
			u.change(name, now.Value(), f.Value, exec.Restore(key, f, fragment))
		case key == authProviderKey:
			u.change("exec", execFields(u.info.Exec), nil)
			u.change(key, nil, f.Value, u.node.Restore("exec", f, fragment))
		case key == extensionsKey:
			removal = u.node.Restore(key, f, fragment)
		default:
			return errDamagedRecord
		}
	}
	if len(list.Items()) > 1 {
		removal = record.Remove()
	}
	u.changes = append(u.changes, removal)
	return nil
}
