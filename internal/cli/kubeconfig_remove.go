package cli

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig/setup"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/shellword"
)

func (a *app) removeContextsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "remove CONTEXT...",
		Short: "Remove contexts, with the clusters and users that only they use",
		Args:  cobra.MinimumNArgs(1),
		ValidArgsFunction: func(cmd *cobra.Command, given []string, typed string) ([]string, cobra.ShellCompDirective) {
			names := slices.Sorted(maps.Keys(a.kubeconfigOf(cmd).Contexts))
			return matching(slices.DeleteFunc(names, func(name string) bool { return slices.Contains(given, name) }), typed)
		},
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
