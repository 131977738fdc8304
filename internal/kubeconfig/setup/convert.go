package setup

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"slices"
	"strings"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/entry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig/yamledit"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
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

// ConvertOptions say how to convert.
type ConvertOptions struct {
	Command     Command
	Only        []string // the users to convert; all if it is empty
	CacheOpaque bool     // add --cache-opaque, also to users that are ours already
}

// Convert makes the users of the plugins that we replace run this one instead, as
// the same identity.
func Convert(ctx context.Context, e kubeconfig.Editor, opts ConvertOptions) (report Conversion, err error) {
	_, err = report.edit(ctx, e, func(p *plan) {
		// Behind a wrapper, nothing shows that a command of another name is this plugin.
		p.anyIdentity = opts.Command.FullPath == "" && !isOurName(opts.Command.Name)
		p.fail(report.editUsers(p, opts.Only, func(u *userEdit) error { return u.convert(p, opts) }))
	})
	return report, err
}

// CanConvert reports whether [Convert] understands a user.
func CanConvert(user *clientcmdapi.AuthInfo, shell environ.Env) bool {
	_, err := entry.Translate(user, shell)
	return err == nil
}

// Revert undoes [Convert], or an edit of another plugin's user, and keeps every edit
// that was made by hand since. Unless restoreIdentity is set, it leaves alone a user
// whose contexts would sign in differently.
func Revert(ctx context.Context, e kubeconfig.Editor, only []string, restoreIdentity bool) (report Conversion, err error) {
	var trial Conversion
	if !restoreIdentity {
		dry := e
		dry.DryRun = true
		trial, err = Revert(ctx, dry, only, true)
		if err != nil {
			return report, err
		}
	}
	revert := func(u *userEdit) error {
		for _, c := range trial.IdentityChanges {
			if c.user == u.name {
				return token.ErrConfig.Errorf("the context %q would sign in with %s, in place of %s", c.Context, c.After, c.Before).
					WithRemedy("if you want that, add --restore-identity")
			}
		}
		return u.revert()
	}
	_, err = report.edit(ctx, e, func(p *plan) {
		p.anyIdentity = restoreIdentity
		p.fail(report.editUsers(p, only, revert))
		p.removeUnusedTunnels(report.Changed)
	})
	return report, err
}

// removeUnusedTunnels removes the proxy-url of a cluster whose tunnel no user will
// start once these are reverted.
func (p *plan) removeUnusedTunnels(changed []ChangedUser) {
	// An entry that was ours before keeps its flags.
	isPlugin := func(d Difference) bool { return d.Field == execPrefix+"command" || d.Field == authProviderKey }
	reverted := map[string]bool{}
	for _, u := range changed {
		reverted[u.User] = u.File == p.origin(users, u.User) && slices.ContainsFunc(u.Diff, isPlugin)
	}
	startsTunnel := func(ref contextRef) bool { return ref.isTunnelled() && !reverted[ref.user] }
	for cluster, refs := range p.byCluster {
		if p.isTunnelled(cluster) && !slices.ContainsFunc(refs, startsTunnel) {
			p.set(clusters, cluster, yamledit.Map{{Key: "proxy-url"}}, Entry{})
		}
	}
}

var errAliased = errors.New("it shares text with another place through a YAML anchor, alias or merge key")

// editUsers applies change to the named users, or else to all, and reports the result.
func (c *Conversion) editUsers(p *plan, only []string, change func(*userEdit) error) error {
	if !slices.ContainsFunc(p.files, func(f *kubeconfig.File) bool { return f.Exists }) {
		return token.ErrConfig.Errorf("cannot read %s: %w", p.files[0].Path, fs.ErrNotExist).
			WithRemedy("name a kubeconfig with --kubeconfig, or make one with: %s kubeconfig add", execentry.Self)
	}
	for _, name := range only {
		if p.AuthInfos[name] == nil {
			return token.ErrConfig.Errorf("the kubeconfig has no user %q", name).WithRemedy("run: kubectl config get-users")
		}
	}

	c.Changed, c.Skipped = []ChangedUser{}, []SkippedUser{}
	for _, f := range p.files {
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
			u := userEdit{name: name, info: f.Config.AuthInfos[name], node: item.Get("user")}
			if u.info == nil || len(only) > 0 && !slices.Contains(only, name) {
				continue
			}
			err := change(&u)
			if err == nil {
				err = doc.Apply(u.changes...)
			}
			if err != nil {
				c.Skipped = append(c.Skipped, SkippedUser{name, f.Path, err.Error(), remedy.ForCLI(err)})
			} else if len(u.changes) > 0 {
				c.Changed = append(c.Changed, ChangedUser{name, f.Path, u.diff, u.uncached})
			}
		}
	}
	return nil
}

func (u *userEdit) convert(p *plan, opts ConvertOptions) (err error) {
	old := u.info.Exec
	var inner execentry.Plugin
	if old != nil {
		inner = entry.PluginOf(old)
	} else if u.info.AuthProvider == nil {
		return nil
	}
	// A converted entry that still has its arguments is ours, whatever its command.
	saved, _ := u.readRecord()
	ours := inner.Program == execentry.Self || u.isCurrent(saved)
	if ours && saved != nil && !opts.CacheOpaque {
		return nil
	}

	var exec *clientcmdapi.ExecConfig
	if ours { // migrated by hand, and perhaps still on v1alpha1
		exec = new(*inner.Exec)
	} else if exec, err = p.translate(u.info, inner, opts.Command); err != nil {
		return err
	}
	env := execentry.Env(nil, exec)
	switch inv, err := entry.Parse(execentry.Self, exec.Args, env); {
	case err != nil || inv.Common.CacheOpaque:
	case opts.CacheOpaque:
		exec.Args = append(slices.Clip(exec.Args), "--cache-opaque")
	case inner.Wrapper == nil:
		u.uncached = p.needsCacheOpaque(inv, env)
	}

	if old == nil {
		return u.replaceAuthProvider(exec)
	}
	if inner.Wrapper != nil {
		args, err := inner.Wrapper.Args(exec.Command, exec.Args)
		if err != nil {
			return err
		}
		*exec = *old
		exec.Args = args
	}
	var fields yamledit.Map
	if exec.Command != old.Command || !slices.Equal(exec.Args, old.Args) {
		fields = yamledit.Map{text("command", exec.Command), field("args", yamledit.Texts(exec.Args)), text("installHint", exec.InstallHint)}
	}
	return u.rewriteExec(exec, fields, u.originals(ours, true))
}

// translate returns the exec entry that takes the place of a user's, inside any wrapper.
func (p *plan) translate(user *clientcmdapi.AuthInfo, inner execentry.Plugin, command Command) (*clientcmdapi.ExecConfig, error) {
	inv, err := entry.Translate(user, p.opts.Env)
	if err != nil {
		return nil, err
	}
	if user.Exec == nil {
		_, old, _ := entry.ReadAuthProvider(user.AuthProvider)
		return newExec(command.inPlaceOf(old), inv.Args(), nil), nil
	}
	exec := *inner.Exec
	exec.Command = command.inPlaceOf(exec.Command)
	exec.Args = inv.Args()
	exec.InstallHint = execentry.InstallHint
	if inner.Wrapper != nil && execentry.Env(nil, &exec).Get("PATH") != "" { // the wrapper searches that PATH
		exec.Command = cmp.Or(command.FullPath, exec.Command)
	}
	return &exec, nil
}

// needsCacheOpaque reports whether inv, with an entry's variables, is cached only with that flag.
func (p *plan) needsCacheOpaque(inv cloud.Invocation, env environ.Env) bool {
	snapshot, err := inv.Config.Snapshot(cloud.Options{Common: inv.Common, Env: p.opts.Env.With(env...), Files: p.opts.Files})
	return err == nil && snapshot.NeedsCacheOpaque()
}

// A Difference is one changed field of a user. Its values are JSON on one line,
// with secrets masked, and nil for a field that is missing.
type Difference struct {
	Field  string          `json:"field"`
	Before json.RawMessage `json:"before,omitempty"`
	After  json.RawMessage `json:"after,omitempty"`
}

const masked = "REDACTED"

// show writes a field's value for a [Difference].
func show(field string, v yamledit.Value) json.RawMessage {
	if v == nil {
		return nil
	}
	return json.RawMessage(yamledit.Inline(mask(strings.TrimPrefix(field, execPrefix), v)))
}

// mask hides all text but that of the fields which are known to hold no secret.
func mask(key string, v yamledit.Value) yamledit.Value {
	switch v := v.(type) {
	case yamledit.Map:
		fields := make(yamledit.Map, len(v))
		for i, f := range v {
			fields[i] = field(f.Key, mask(f.Key, f.Value))
		}
		return fields
	case yamledit.List:
		if key == "args" {
			args := make([]string, len(v))
			for i, arg := range v {
				word, _ := arg.(yamledit.Text)
				args[i] = string(word)
			}
			return yamledit.Texts(maskArgs(args))
		}
		items := make(yamledit.List, len(v))
		for i, item := range v {
			items[i] = mask(key, item)
		}
		return items
	case yamledit.Text:
		if !slices.Contains([]string{
			"apiVersion", "command", "installHint", "interactiveMode", "name",
			"cmd-args", "cmd-path", "expiry", "expiry-key", "token-key",
		}, key) {
			return yamledit.Text(masked)
		}
	}
	return v
}

// maskArgs hides an external ID, which some people treat as a secret, and the
// values of the variables that a wrapper sets.
func maskArgs(args []string) []string {
	shown := slices.Clone(args)
	for i, word := range args {
		name, _, assigns := strings.Cut(word, "=")
		switch {
		case i > 0 && (args[i-1] == "-e" || args[i-1] == "--external-id"):
			shown[i] = masked
		case assigns && (name == "--external-id" || !strings.ContainsAny(name, "- :/")):
			shown[i] = name + "=" + masked
		case strings.HasPrefix(word, "-e") && word != "-e":
			shown[i] = "-e" + masked
		case strings.Contains(word, " "): // a wrapper's command line
			shown[i] = strings.Join(maskArgs(strings.Fields(word)), " ")
		}
	}
	return shown
}
