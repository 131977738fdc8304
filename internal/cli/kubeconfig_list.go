package cli

import (
	"cmp"
	"fmt"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/execentry"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig/setup"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
)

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
