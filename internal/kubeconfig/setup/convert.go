package setup

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/entry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig/yamledit"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/safefile"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A Conversion reports what [Convert] or [Revert] did.
type Conversion struct {
	Result
	Changed []ChangedUser `json:"changed"`
	Skipped []SkippedUser `json:"skipped"`
}

// A ChangedUser is one that was converted or reverted.
type ChangedUser struct {
	User string       `json:"user"`
	File string       `json:"file"`
	Diff []Difference `json:"diff"`
	// Uncached says that its tokens would be cached only with --cache-opaque.
	Uncached bool `json:"uncached,omitempty"`
}

// A SkippedUser is one that was left alone.
type SkippedUser struct {
	User   string `json:"user"`
	File   string `json:"file"`
	Reason string `json:"reason"`
	Remedy string `json:"remedy,omitempty"`
}

// A userEntry is one user, as client-go reads it and as it is written.
type userEntry struct {
	name string
	info *clientcmdapi.AuthInfo
	node *yamledit.Node // the mapping under "user"; nil if it is written elsewhere
}

// A userEdit is the changes to one user. It is empty if there is nothing to do.
type userEdit struct {
	changes  []yamledit.Change
	diff     []Difference
	uncached bool
}

// ConvertOptions say how to convert.
type ConvertOptions struct {
	Command     Command
	Only        []string // the users to convert; all if it is empty
	CacheOpaque bool     // add --cache-opaque, also to users that are ours already
}

// Convert makes the users of the plugins that we replace run this one instead, as
// the same identity.
func Convert(ctx context.Context, e kubeconfig.Editor, opts ConvertOptions) (Conversion, error) {
	c := converter{opts, e.Env, new(safefile.Memo)}
	// Behind a wrapper, nothing shows that a command of another name is this plugin.
	renamed := execentry.ProgramOf(opts.Command.Name) != execentry.Self
	return editUsers(ctx, e, opts.Only, renamed && opts.Command.FullPath == "", c.convert, nil)
}

// CanConvert reports whether [Convert] understands a user.
func CanConvert(user *clientcmdapi.AuthInfo, shell environ.Env) bool {
	_, err := entry.Translate(user, shell)
	return err == nil
}

type converter struct {
	ConvertOptions
	shell environ.Env
	files *safefile.Memo
}

func (c converter) convert(user userEntry) (userEdit, error) {
	var inner execentry.Plugin
	if user.info.Exec != nil {
		inner = entry.PluginOf(user.info.Exec)
	} else if user.info.AuthProvider == nil {
		return userEdit{}, nil
	}
	wrapper := inner.Wrapper
	// A converted entry that still has its arguments is ours, whatever its command.
	saved, recordErr := readRecord(user)
	ours := inner.Program == execentry.Self || (recordErr == nil && saved.isCurrent(user))
	if ours && !c.CacheOpaque && recordErr == nil {
		return userEdit{}, nil
	}

	plugin, err := c.plugin(user.info, inner, ours)
	if err != nil {
		return userEdit{}, err
	}
	inv, err := entry.Parse(execentry.Self, plugin.Args, execentry.Env(nil, plugin))
	if err == nil && c.CacheOpaque && !inv.Common.CacheOpaque {
		plugin.Args, inv.Common.CacheOpaque = append(slices.Clip(plugin.Args), "--cache-opaque"), true
	}
	uncached := err == nil && wrapper == nil && needsCacheOpaque(inv, execentry.Env(c.shell, plugin), c.files)

	var edit userEdit
	switch _, hasRecord := user.info.Extensions[recordName]; {
	case user.info.Exec == nil:
		edit, err = replaceAuthProvider(user, plugin)
	case ours && hasRecord && (recordErr != nil || !saved.isCurrent(user)):
		edit, err = rewritePlugin(user, plugin, wrapper, nil) // a new record would let a revert lose the user's edits
	case ours && hasRecord:
		edit, err = rewritePlugin(user, plugin, wrapper, saved)
	default:
		edit, err = rewritePlugin(user, plugin, wrapper, originals{})
	}
	edit.uncached = uncached
	return edit, err
}

// plugin returns the exec entry that takes the place of a user's, inside any wrapper.
func (c converter) plugin(user *clientcmdapi.AuthInfo, inner execentry.Plugin, ours bool) (*clientcmdapi.ExecConfig, error) {
	if ours { // migrated by hand, and perhaps still on v1alpha1
		return new(*inner.Exec), nil
	}
	inv, err := entry.Translate(user, c.shell)
	switch {
	case err != nil:
		return nil, err
	case user.Exec == nil:
		_, command, _ := entry.ReadAuthProvider(user.AuthProvider)
		return newExec(c.Command.inPlaceOf(command), inv.Args(), nil), nil
	}
	exec := *inner.Exec
	exec.Command, exec.Args, exec.InstallHint = c.Command.inPlaceOf(exec.Command), inv.Args(), execentry.InstallHint
	if inner.Wrapper != nil && execentry.Env(nil, &exec).Get("PATH") != "" { // the wrapper searches that PATH
		exec.Command = cmp.Or(c.Command.FullPath, exec.Command)
	}
	return &exec, nil
}

// needsCacheOpaque reports whether inv is cached only with that flag in env.
func needsCacheOpaque(inv cloud.Invocation, env environ.Env, files *safefile.Memo) bool {
	snapshot, err := inv.Config.Snapshot(cloud.Options{Common: inv.Common, Env: env, Files: files})
	return err == nil && snapshot.NeedsCacheOpaque()
}

// rewritePlugin makes user run plugin, inside its wrapper if it has one.
func rewritePlugin(user userEntry, plugin *clientcmdapi.ExecConfig, wrapper *execentry.Wrapper, saved originals) (_ userEdit, err error) {
	old, exec := user.info.Exec, *plugin
	if wrapper != nil {
		exec = *old
		if exec.Args, err = wrapper.Args(plugin.Command, plugin.Args); err != nil {
			return userEdit{}, err
		}
	}
	var fields yamledit.Map
	if exec.Command != old.Command || !slices.Equal(exec.Args, old.Args) {
		fields = yamledit.Map{text("command", exec.Command), {Key: "args", Value: yamledit.Texts(exec.Args)}, text("installHint", exec.InstallHint)}
	}
	return rewriteExec(user, exec, fields, saved)
}

var errAliased = errors.New("it shares text with another place through a YAML anchor, alias or merge key")

// editUsers applies change to each user, and then calls finish unless it is nil.
func editUsers(ctx context.Context, e kubeconfig.Editor, only []string, changesIdentity bool, change func(userEntry) (userEdit, error), finish func([]*kubeconfig.File, Conversion) error) (Conversion, error) {
	var report Conversion
	result, err := edit(ctx, e, func(string) bool { return changesIdentity }, func(files []*kubeconfig.File) error {
		report = Conversion{Changed: []ChangedUser{}, Skipped: []SkippedUser{}}
		if err := checkUsersExist(files, only); err != nil {
			return err
		}
		for _, f := range files {
			if err := report.editFile(f, only, change); err != nil {
				return err
			}
		}
		if finish == nil {
			return nil
		}
		return finish(files, report)
	})
	report.Result = result
	return report, err
}

func checkUsersExist(files []*kubeconfig.File, names []string) error {
	if !slices.ContainsFunc(files, func(f *kubeconfig.File) bool { return f.Exists }) {
		return token.ErrConfig.Errorf("cannot read %s: %w", files[0].Path, fs.ErrNotExist).
			WithRemedy("name a kubeconfig with --kubeconfig, or make one with: %s kubeconfig add", execentry.Self)
	}
	defined := kubeconfig.Merge(files).AuthInfos
	for _, name := range names {
		if defined[name] == nil {
			return token.ErrConfig.Errorf("the kubeconfig has no user %q", name).WithRemedy("run: kubectl config get-users")
		}
	}
	return nil
}

func (c *Conversion) editFile(f *kubeconfig.File, only []string, editUser func(userEntry) (userEdit, error)) error {
	doc, err := f.Document()
	if err != nil {
		return err
	}
	items := doc.Root().Get("users").Items()
	if len(items) != len(f.Config.AuthInfos) {
		return f.CannotEdit(errAliased)
	}
	for _, item := range items {
		name := item.Text("name")
		info := f.Config.AuthInfos[name]
		if info == nil || (len(only) > 0 && !slices.Contains(only, name)) {
			continue
		}
		edit, err := editUser(userEntry{name, info, item.Get("user")})
		if err == nil {
			err = doc.Apply(edit.changes...)
		}
		if err != nil {
			c.Skipped = append(c.Skipped, SkippedUser{name, f.Path, err.Error(), remedy.ForCLI(err)})
		} else if len(edit.changes) > 0 {
			c.Changed = append(c.Changed, ChangedUser{name, f.Path, edit.diff, edit.uncached})
		}
	}
	return nil
}
