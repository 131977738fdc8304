package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/entry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig/setup"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/tunnel"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func (a *app) addCommand(provider *cloud.Cloud) *cobra.Command {
	cmd := newCommand(provider, provider.AddHelp)
	q := setup.Query{Cloud: provider}
	fs := cmd.Flags()
	q.Finder = provider.BindFinder(fs)
	fs.StringVar(&q.Name, "name", "", "the cluster's `name`, short or full")
	fs.BoolVar(&q.All, "all", false, "add every cluster that can be listed")
	fs.Var(&q.Exclude, "exclude", "with --all, leave out the clusters, regions, accounts or projects that match these `patterns`, such as 'sandbox-*'")
	fs.StringVar(&q.CAFile, "certificate-authority", "", "the cluster's CA `file`; with --server, there is no look-up")
	settings := bindEntryFlags(cmd, &q.Settings, provider)

	editor, command, format := a.addEditFlags(cmd), addCommandFlag(cmd), addOutputFlag(cmd, "terraform", "terraform-helm")
	fs.Lookup("output").Usage += " (the last two print a kubernetes or helm provider block, and write nothing)"
	useProvider := fs.Bool("use-provider", false, "in a provider block, run the plugin that the kubecloudauth Terraform provider installs")
	cmd.MarkFlagsMutuallyExclusive("command", "use-provider")
	fs.StringVar(&q.Alias, "alias", "", "`name` for the context; a template such as '{{.Name}}-{{.Account}}' suits --all")
	fs.StringVar(&q.UserAlias, "user-alias", "", "`name` for the user, or a template (default: the context's)")
	fs.BoolVar(&q.Replace, "replace", false, "start an existing context from nothing; by default only the flags that you give change it")
	prune := fs.Bool("prune", false, "with --all, remove this plugin's contexts whose clusters are gone")

	cmd.Args = cobra.MaximumNArgs(1)
	cmd.Use += " [NAME]"
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 1 { // as gcloud takes it
			if q.Name != "" {
				return token.ErrConfig.Errorf("unexpected argument %q", args[0]).
					WithRemedy("name one cluster, or give --all; put quotes around a flag's value that has a space")
			}
			q.Name = args[0]
		}
		if *useProvider && !isTerraform(*format) {
			return token.ErrConfig.Errorf("--use-provider is only for a Terraform provider block").
				WithRemedy("add -o terraform or -o terraform-helm")
		}
		if *prune && (!q.All || isTerraform(*format)) {
			return token.ErrConfig.Errorf("--prune is only for a kubeconfig that --all refreshes").
				WithRemedy("to remove one context, run: %s kubeconfig remove", execentry.Self)
		}
		q.Command, q.Typed = setup.FindCommand(*command, a.env), setup.Typed(fs, settings)
		return a.add(cmd.Context(), q, *editor, *format, *prune, *useProvider)
	}
	return cmd
}

func (a *app) setCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set CONTEXT... [flags]",
		Short: "Change settings of contexts, and keep the rest",
		Long: `Change settings of contexts, and keep the rest. It uses no network.

A new source of credentials takes the place of the old one. Roles and impersonation
stay. A bastion belongs to the cluster, so its other contexts change too.`,
		Example: `  kube-cloud-auth kubeconfig set prod --bastion dev@bastion.example.com
  kube-cloud-auth kubeconfig set prod staging --profile readonly
  kube-cloud-auth kubeconfig set prod --unset role-arn,bastion`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: a.completeContexts,
	}
	fs := cmd.Flags()
	for _, provider := range entry.Clouds() {
		own := execentry.NewFlagSet()
		provider.BindFlags(own)
		fs.AddFlagSet(own)
	}
	settings := flagNames(fs)
	var common execentry.Common
	settings = append(settings, bindEntryFlags(cmd, &common, entry.Clouds()...)...)
	fs.Lookup("server").Hidden = true
	unset := fs.StringSlice("unset", nil, "remove these `flags`, such as role-arn,bastion")
	editor, command, format := a.addEditFlags(cmd), addCommandFlag(cmd), addOutputFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		typed := setup.Typed(fs, settings)
		for _, name := range *unset {
			name = strings.TrimPrefix(name, "--")
			if !slices.Contains(settings, name) || fs.Changed(name) {
				return token.ErrConfig.Errorf("cannot unset %q: it is not a setting, or it is given too", name).
					WithRemedy("run: %s --help", cmd.CommandPath())
			}
			typed[name] = nil
		}
		// Every other identity flag refuses an empty value as it is parsed.
		externalIDs := fs.Lookup("external-id").Value.(pflag.SliceValue).GetSlice()
		switch _, hasServer := typed["server"]; {
		case slices.Equal(externalIDs, []string{""}):
			return token.ErrConfig.Errorf("--external-id is empty").WithRemedy("to remove it, give --unset external-id")
		case hasServer:
			return token.ErrConfig.Errorf("another server may need another CA").WithRemedy("give --server to: %s kubeconfig add", execentry.Self)
		case len(typed) == 0 && *command == "":
			return token.ErrConfig.Errorf("there is nothing to set").WithRemedy("run: %s --help", cmd.CommandPath())
		}
		report, err := a.writer(cmd.Context(), *editor, common).Set(cmd.Context(), names, typed, setup.FindCommand(*command, a.env))
		if err != nil {
			return err
		}
		return writeReport(a.stdout, *format, report, describeAddition(report, false))
	}
	return cmd
}

// bindEntryFlags adds the common flags that make sense in an entry, to those of a cluster and
// an identity that cmd has. It returns the names of all that an edit merges onto an existing one.
func bindEntryFlags(cmd *cobra.Command, common *execentry.Common, providers ...*cloud.Cloud) []string {
	fs := cmd.Flags()
	cluster := append(flagNames(fs), "server")
	var identity []string
	ssm := false
	for _, provider := range providers {
		identity = append(identity, provider.Rules.Identity()...)
		ssm = ssm || provider.Rules.SSM
	}
	bastion := setup.TunnelFlags()
	others := []string{"cache", "cache-dir", "cache-opaque", "login", "timeout"}
	addCommonFlags(cmd, common, slices.Concat(others, []string{"verbose"}, bastion)...) // --verbose is for this run

	fs.Lookup("server").Usage = "the API server's `URL`, in place of the one that the cloud gives"
	fs.Lookup("proxy-url").Usage = "the cluster's proxy `URL`; with --bastion, a free local port by default"
	if !ssm {
		fs.Lookup("ssm-document").Hidden = true
		fs.Lookup("bastion").Usage = "start a tunnel through `[USER@]HOST[:PORT]` before printing the token"
	}
	groupFlags(cmd, []flagGroup{
		{"The cluster", slices.DeleteFunc(cluster, func(name string) bool { return slices.Contains(identity, name) })},
		{"Who signs in", identity},
		{"Reaching a private cluster", bastion},
		{"Cache, logins and timeouts", others},
		{"What is written", nil},
	})
	return slices.Concat(identity, bastion, others)
}

func flagNames(fs *pflag.FlagSet) (names []string) {
	fs.VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
	return names
}

type flagGroup struct {
	heading string
	names   []string // nil for all the rest
}

// groupFlags makes the help list each flag under the first group that has it.
func groupFlags(cmd *cobra.Command, groups []flagGroup) {
	cmd.SetUsageFunc(func(cmd *cobra.Command) error {
		text := fmt.Sprintf("Usage:\n  %s\n\nExamples:\n%s\n", cmd.UseLine(), cmd.Example)
		shown := map[string]bool{}
		for _, group := range groups {
			fs := execentry.NewFlagSet()
			cmd.Flags().VisitAll(func(f *pflag.Flag) {
				if !shown[f.Name] && (group.names == nil || slices.Contains(group.names, f.Name)) {
					shown[f.Name] = true
					fs.AddFlag(f)
				}
			})
			text += fmt.Sprintf("\n%s:\n%s", group.heading, fs.FlagUsages())
		}
		_, err := io.WriteString(cmd.OutOrStderr(), text)
		return err
	})
}

func (a *app) writer(ctx context.Context, editor kubeconfig.Editor, common execentry.Common) setup.Writer {
	return setup.Writer{Editor: editor, ChoosePort: func(flags execentry.Tunnel, taken []string) (string, error) {
		common.Tunnel = flags
		return tunnel.ChooseProxyURL(ctx, plugin.Open(cloud.Invocation{Common: common}, a.host(common)).TunnelConfig(nil), taken)
	}}
}

func isTerraform(format string) bool { return strings.HasPrefix(format, "terraform") }

func (a *app) add(ctx context.Context, q setup.Query, editor kubeconfig.Editor, format string, prune, useProvider bool) error {
	q.Common = q.Settings
	host := a.host(q.Common)
	q.Progress = a.progress
	if isTerraform(format) { // a block records no principal, so the cloud is not asked for one
		host.Env = host.Env.With(environ.Principal + "=" + environ.AnyPrincipal)
	} else {
		q.Before, _ = kubeconfig.Load(editor.Path, a.env) // it may be missing, and the edit reports anything else
	}
	found, err := q.LookUp(ctx, host)
	if err != nil {
		return err
	}
	failure, nothing := found.Err(), len(found.Entries)+len(found.Listings) == 0
	if isTerraform(format) || nothing && failure != nil { // there will be no summary
		for _, skipped := range found.Skipped {
			if !errors.Is(failure, skipped.Err) {
				host.Logger.WarnContext(ctx, "skipped", "error", fmt.Errorf("%s: %w", skipped.What, skipped.Err))
			}
		}
		if nothing {
			return failure
		}
	}
	if len(found.Entries) == 0 && failure == nil {
		host.Logger.WarnContext(ctx, "found no clusters", "as", cmp.Or(found.Identity, "any of the identities"))
	}

	writer := a.writer(ctx, editor, q.Common)
	if isTerraform(format) {
		opts := setup.TerraformOptions{Helm: format == "terraform-helm", UseProvider: useProvider, Aliased: q.All || q.Alias != ""}
		blocks, err := setup.Terraform(found.Entries, opts, writer.ChoosePort)
		if err == nil {
			_, err = io.WriteString(a.stdout, blocks)
		}
		return cmp.Or(err, failure)
	}
	report, err := writer.Add(ctx, found, prune)
	if err != nil {
		return err
	}
	text := describeAddition(report, q.All)
	if editor.DryRun && format != "json" { // stdout is a kubeconfig
		defer fmt.Fprint(a.stderr, text)
		text = setup.Preview(report)
	}
	return cmp.Or(writeReport(a.stdout, format, report, text), failure)
}
