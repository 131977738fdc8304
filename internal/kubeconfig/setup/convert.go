package setup

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig/yamledit"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A Conversion reports what [Convert] or [Revert] did.
type Conversion struct {
	DryRun  bool                 `json:"dryRun"`
	Changed []ChangedUser        `json:"changed"`
	Skipped []SkippedUser        `json:"skipped"`
	Files   []kubeconfig.Written `json:"files"`
}

// A ChangedUser is one that was converted or reverted.
type ChangedUser struct {
	User string       `json:"user"`
	File string       `json:"file"`
	Diff []Difference `json:"diff"`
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
	changes []yamledit.Change
	diff    []Difference
}

// Convert makes the users of the plugins that we replace run command instead, as the same identity. If
// only names any users, it leaves the rest.
func Convert(ctx context.Context, e kubeconfig.Editor, command string, only []string) (Conversion, error) {
	return editUsers(ctx, e, only, converter(command, e.Env))
}

func converter(command string, shell environ.Env) func(userEntry) (userEdit, error) {
	return func(user userEntry) (userEdit, error) {
		exec := user.info.Exec
		_, converted := user.info.Extensions[recordName]
		ours := exec != nil && (execentry.ProgramOf(exec.Command) == execentry.Self || (converted && exec.Command == command))
		switch {
		case exec == nil && user.info.AuthProvider == nil, ours && converted:
			return userEdit{}, nil
		case ours: // migrated by hand, and perhaps still on v1alpha1
			return rewriteExec(user, *exec, nil)
		}
		args, err := execentry.Translate(user.info, shell)
		if err != nil {
			return userEdit{}, err
		}
		if exec == nil {
			return replaceAuthProvider(user, newExec(command, args, nil))
		}
		moved := *exec
		moved.Command, moved.Args = command, args
		return rewriteExec(user, moved, yamledit.Map{
			text("command", command),
			{Key: "args", Value: yamledit.Texts(args)},
			text("installHint", installHint),
		})
	}
}

var errAliased = errors.New("it shares text with another place through a YAML anchor, alias or merge key")

func editUsers(ctx context.Context, e kubeconfig.Editor, only []string, plan func(userEntry) (userEdit, error)) (Conversion, error) {
	var report Conversion
	written, err := e.Edit(ctx, func(files []*kubeconfig.File) error {
		report = Conversion{DryRun: e.DryRun, Changed: []ChangedUser{}, Skipped: []SkippedUser{}}
		if err := checkUsersExist(files, only); err != nil {
			return err
		}
		for _, f := range files {
			if err := report.editFile(f, only, plan); err != nil {
				return err
			}
		}
		return nil
	})
	report.Files = written
	return report, err
}

func checkUsersExist(files []*kubeconfig.File, names []string) error {
	if !slices.ContainsFunc(files, func(f *kubeconfig.File) bool { return f.Exists }) {
		return token.ErrConfig.Errorf("cannot read %s: %w", files[0].Path, fs.ErrNotExist).
			WithRemedy("name a kubeconfig with --kubeconfig, or make one with: %s kubeconfig add", execentry.Self)
	}
	users := kubeconfig.Merge(files).AuthInfos
	for _, name := range names {
		if users[name] == nil {
			return token.ErrConfig.Errorf("the kubeconfig has no user %q", name).WithRemedy("run: kubectl config get-users")
		}
	}
	return nil
}

func (c *Conversion) editFile(f *kubeconfig.File, only []string, plan func(userEntry) (userEdit, error)) error {
	doc, err := f.Document()
	if err != nil {
		return err
	}
	users := doc.Root().Get("users").Items()
	if len(users) != len(f.Config.AuthInfos) {
		return f.CannotEdit(errAliased)
	}
	for _, item := range users {
		name := item.Text("name")
		info := f.Config.AuthInfos[name]
		if info == nil || (len(only) > 0 && !slices.Contains(only, name)) {
			continue
		}
		edit, err := plan(userEntry{name, info, item.Get("user")})
		if err == nil {
			err = doc.Apply(edit.changes...)
		}
		if err != nil {
			c.Skipped = append(c.Skipped, SkippedUser{name, f.Path, err.Error(), token.Remedy(err)})
		} else if len(edit.changes) > 0 {
			c.Changed = append(c.Changed, ChangedUser{name, f.Path, edit.diff})
		}
	}
	return nil
}

// rewriteExec writes those fields of exec, and any that it has to repair. The rest
// stay as they are written.
func rewriteExec(user userEntry, exec clientcmdapi.ExecConfig, fields yamledit.Map) (userEdit, error) {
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
	saved := originals{}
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
