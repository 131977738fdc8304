package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud/clouds"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/kubeconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/oneline"
)

func (a *app) kubeconfigCommand() *cobra.Command {
	add := &cobra.Command{Use: "add", Short: "Look clusters up, and add them to a kubeconfig"}
	for _, provider := range clouds.All() {
		add.AddCommand(a.addCommand(provider))
	}

	cmd := &cobra.Command{Use: "kubeconfig", Short: "Add clusters to a kubeconfig, or convert its entries"}
	cmd.AddCommand(add, a.convertCommand())
	return cmd
}

// editFlags are those of every command that edits a kubeconfig.
type editFlags struct {
	editor  kubeconfig.Editor
	command string
}

func (a *app) addEditFlags(cmd *cobra.Command) *editFlags {
	f := &editFlags{editor: kubeconfig.Editor{Env: a.env}}
	cmd.Flags().StringVar(&f.editor.Path, "kubeconfig", "", "edit this `file`, not those in KUBECONFIG or ~/.kube/config")
	cmd.Flags().BoolVar(&f.editor.DryRun, "dry-run", false, "show what would be written, and write nothing")
	cmd.Flags().StringVar(&f.command, "command", "", "the `program` that entries run (default: this one, by name if it is on PATH)")
	return f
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
