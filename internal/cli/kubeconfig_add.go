package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig/setup"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/plugin"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/tunnel"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

func (a *app) addCommand(provider cloud.Cloud) *cobra.Command {
	cmd := newCommand(provider, provider.Help().Add)
	q := &setup.Query{Invocation: cloud.Invocation{Program: execentry.Self}}
	q.Finder = provider.BindFinder(cmd.Flags())
	editor, command, format, fs := a.addEditFlags(cmd), addCommandFlag(cmd), addOutputFlag(cmd, "terraform", "terraform-helm"), cmd.Flags()
	fs.Lookup("output").Usage += " (the last two print a kubernetes or helm provider block, and write nothing)"
	useProvider := fs.Bool("use-provider", false, "in a provider block, run the plugin that the kubecloudauth Terraform provider installs")
	cmd.MarkFlagsMutuallyExclusive("command", "use-provider")
	fs.StringVar(&q.Name, "name", "", "the cluster's `name`, short or full")
	fs.BoolVar(&q.All, "all", false, "add every cluster that can be listed")
	fs.Var(&q.Exclude, "exclude", "with --all, leave out the clusters, regions, accounts or projects that match these `patterns`, such as 'sandbox-*'")
	prune := fs.Bool("prune", false, "with --all, remove this plugin's contexts whose clusters are gone")
	fs.StringVar(&q.Alias, "alias", "", "`name` for the context; a template such as '{{.Name}}-{{.Account}}' suits --all")
	fs.StringVar(&q.UserAlias, "user-alias", "", "`name` for the user, or a template")
	fs.StringVar(&q.CAFile, "certificate-authority", "", "the cluster's CA `file`; with --server, there is no look-up")
	bindEntryFlags(fs, &q.Invocation.Common)

	cmd.Args = cobra.MaximumNArgs(1)
	cmd.Use += " [NAME]"
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 1 { // as gcloud takes it
			if q.Name != "" {
				return token.ErrConfig.Errorf("unexpected argument %q", args[0]).WithRemedy("name one cluster, or give --all; put quotes around a flag's value that has a space")
			}
			q.Name = args[0]
		}
		if *useProvider && !isTerraform(*format) {
			return token.ErrConfig.Errorf("--use-provider is only for a Terraform provider block").WithRemedy("add -o terraform or -o terraform-helm")
		}
		if *prune && (!q.All || isTerraform(*format)) {
			return token.ErrConfig.Errorf("--prune is only for a kubeconfig that --all refreshes").WithRemedy("to remove one context, run: %s kubeconfig remove", execentry.Self)
		}
		q.Command = setup.FindCommand(*command, a.env)
		return a.add(cmd.Context(), *q, *editor, *format, *prune, *useProvider)
	}
	return cmd
}

// bindEntryFlags adds those flags of a token request that make sense in an entry.
func bindEntryFlags(fs *pflag.FlagSet, common *execentry.Common) {
	all := pflag.NewFlagSet("", pflag.ContinueOnError)
	common.Bind(all)
	all.Lookup("server").Usage = "the API server's `URL`, in place of the one that the cloud gives"
	all.Lookup("proxy-url").Usage = "the cluster's proxy `URL`; with --bastion, a free local port by default"
	all.VisitAll(func(f *pflag.Flag) {
		if f.Name != "refresh" && f.Name != "token-only" {
			fs.AddFlag(f)
		}
	})
}

func isTerraform(format string) bool { return strings.HasPrefix(format, "terraform") }

func (a *app) add(ctx context.Context, q setup.Query, editor kubeconfig.Editor, format string, prune, useProvider bool) error {
	host := a.host(q.Invocation.Common)
	q.Progress = a.progress
	found, err := setup.LookUp(ctx, q, host)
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
	choosePort := func(flags execentry.Tunnel, taken []string) (string, error) {
		request := plugin.Open(q.Invocation, host).TunnelConfig(nil)
		request.Flags = tunnel.Options(flags)
		return tunnel.ChooseProxyURL(ctx, request, taken)
	}

	if isTerraform(format) {
		opts := setup.TerraformOptions{Helm: format == "terraform-helm", UseProvider: useProvider, Aliased: q.All || q.Alias != ""}
		blocks, err := setup.Terraform(found.Entries, opts, choosePort)
		if err == nil {
			_, err = io.WriteString(a.stdout, blocks)
		}
		return cmp.Or(err, failure)
	}
	var added setup.Addition
	if q.All {
		added, err = setup.AddAll(ctx, editor, found, prune, choosePort)
	} else {
		added, err = setup.Add(ctx, editor, found.Entries, true, choosePort)
	}
	switch report := newAdditionReport(added, found, editor.DryRun, prune); {
	case err != nil:
	case format == "json":
		err = writeJSON(a.stdout, report)
	case editor.DryRun: // stdout is a kubeconfig
		if _, err = io.WriteString(a.stdout, setup.Preview(added)); q.All {
			fmt.Fprint(a.stderr, report.describe(true))
		} else {
			fmt.Fprint(a.stderr, report.describeDropped())
		}
	default:
		_, err = io.WriteString(a.stdout, report.describe(q.All))
	}
	return cmp.Or(err, failure)
}
