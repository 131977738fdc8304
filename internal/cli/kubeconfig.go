package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/entry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig/setup"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
)

func (a *app) kubeconfigCommand() *cobra.Command {
	add := &cobra.Command{Use: "add", Short: "Look clusters up, and add them to a kubeconfig"}
	for _, provider := range entry.Clouds() {
		add.AddCommand(a.addCommand(provider))
	}

	cmd := &cobra.Command{Use: "kubeconfig", Short: "Sync, add, change, list, remove or convert a kubeconfig's entries"}
	cmd.AddCommand(a.syncCommand(), add, a.setCommand(), a.listContextsCommand(), a.removeContextsCommand(), a.convertCommand())
	return cmd
}

func addKubeconfigFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("kubeconfig", "", "read this `file`, not those in KUBECONFIG or ~/.kube/config")
}

// addEditFlags adds the flags of every command that edits a kubeconfig.
func (a *app) addEditFlags(cmd *cobra.Command) *kubeconfig.Editor {
	editor := &kubeconfig.Editor{Env: a.env}
	cmd.Flags().StringVar(&editor.Path, "kubeconfig", "", "edit this `file`, not those in KUBECONFIG or ~/.kube/config")
	cmd.Flags().BoolVar(&editor.DryRun, "dry-run", false, "show what would be written, and write nothing")
	return editor
}

func addCommandFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("command", "", "the `program` that entries run (default: this one, by name if it is on PATH)")
}

func describeNoCurrent(out *strings.Builder, example string) {
	fmt.Fprintf(out, "There is no current context. Choose one, as in: %s\n", oneline.Of(shellword.Join("kubectl", "config", "use-context", example)))
}

func describeIdentityChanges(out *strings.Builder, changes []setup.IdentityChange) {
	for _, c := range changes {
		fmt.Fprintf(out, "The context %q changes who it signs in as:\n  was: %s\n  now: %s\n", c.Context, oneline.Of(c.Before), oneline.Of(c.After))
	}
}

func describeWritten(out *strings.Builder, files []kubeconfig.Written) {
	for _, file := range files {
		fmt.Fprintf(out, "Wrote %s", oneline.Of(file.Path))
		if file.Backup != "" {
			fmt.Fprintf(out, " (backup: %s)", oneline.Of(file.Backup))
		}
		out.WriteString("\n")
	}
}

func (a *app) listContextsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the contexts, and how each signs in", Args: cobra.NoArgs}
	path, format := addKubeconfigFlag(cmd), addOutputFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		contexts, err := setup.List(*path, a.env)
		switch {
		case err != nil:
			return err
		case *format == "json":
			return writeJSON(a.stdout, struct {
				Contexts []setup.ListedContext `json:"contexts"`
			}{contexts})
		case len(contexts) == 0:
			_, err := fmt.Fprintf(a.stdout, "There are no contexts. To add some, see: %s kubeconfig add --help\n", execentry.Self)
			return err
		}
		table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "CURRENT\tNAME\tPLUGIN\tCLOUD\tBASTION\tIDENTITY")
		for _, c := range contexts {
			if c.Current {
				fmt.Fprint(table, "*")
			}
			for _, cell := range []string{c.Name, string(c.Plugin), c.Cloud, c.Bastion, c.Identity} {
				fmt.Fprint(table, "\t", oneline.Of(cmp.Or(cell, "-")))
			}
			fmt.Fprintln(table)
		}
		return table.Flush()
	}
	return cmd
}

func (a *app) completeContexts(cmd *cobra.Command, given []string, typed string) ([]string, cobra.ShellCompDirective) {
	names := slices.Sorted(maps.Keys(a.kubeconfigOf(cmd).Contexts))
	return matching(slices.DeleteFunc(names, func(name string) bool { return slices.Contains(given, name) }), typed)
}

func (a *app) removeContextsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "remove CONTEXT...",
		Short:             "Remove contexts, with the clusters and users that only they use",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: a.completeContexts,
	}
	editor, format := a.addEditFlags(cmd), addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		report, err := setup.Remove(cmd.Context(), *editor, names)
		if err != nil {
			return err
		}
		if *format == "json" {
			return writeJSON(a.stdout, report)
		}
		_, err = io.WriteString(a.stdout, describeRemoval(report))
		return err
	}
	return cmd
}

func describeRemoval(report setup.Removal) string {
	var out strings.Builder
	verb := "Removed"
	if report.DryRun {
		verb = "Would remove"
	}
	list := func(kind string, names []string) {
		for _, name := range names {
			fmt.Fprintf(&out, "%s the %s %q\n", verb, kind, name)
		}
	}
	list("context", report.Contexts)
	list("cluster", report.Clusters)
	list("user", report.Users)
	for _, name := range report.KeptUsers {
		fmt.Fprintf(&out, "The user %q stays, as it may hold the only copy of its credentials. To delete it, run: %s\n",
			name, oneline.Of(shellword.Join("kubectl", "config", "delete-user", name)))
	}
	if report.DryRun {
		return out.String() + "Nothing was written.\n"
	}
	describeWritten(&out, report.Files)
	if report.WasCurrent {
		describeNoCurrent(&out, "NAME")
	}
	return out.String()
}
