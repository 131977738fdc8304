package setup

import (
	"errors"
	"fmt"
	"maps"
	"slices"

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
	body, exec := findRecord(user).Get("extension"), user.info.Exec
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
	if stale := findRecord(user); stale != nil {
		e.changes = append(e.changes, stale.Replace(yamledit.Field{Value: record}))
	} else {
		e.changes = append(e.changes, user.node.Append(extensionsKey, record)...)
	}
	return e, nil
}

func findRecord(user userEntry) *yamledit.Node {
	for _, item := range user.node.Get(extensionsKey).Items() {
		if item.Text("name") == recordName {
			return item
		}
	}
	return nil
}

var errDamagedRecord = errors.New("its record of the conversion is damaged")

func readRecord(user userEntry) (originals, error) {
	body := findRecord(user).Get("extension")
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
